// Bond prices from a spread over a curve, and from a yield.
#include "kernels/bonds/book_adjoint.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

template <template <class> class Discounting>
struct Pricer {
  template <class S>
  struct Value {
    QuotedBook<S, Discounting> operands;
    Sink<Element<S>> price;

    static void launch(const Call& call) {
      const Value kernel{QuotedBook<S, Discounting>(call), scattered_result<Element<S>>(call, 0)};
      for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel);
    }

    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
      QuotedBonds<S, Discounting> own(operands, row, first);
      own.bonds.scatter(price, row, own.value(own.quote).value - own.accrued);
    }
  };

  template <class S>
  struct Backward : BookBackward<S, Discounting> {
    using Base = BookBackward<S, Discounting>;
    Source<S> cotangent;

    static void launch(const Call& call) {
      Base::run(call, Backward{Base(call), fixed_source<S>(call.cotangents[0])});
    }

    template <class Bins>
    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                    const Bins& bins) const {
      QuotedBonds<S, Discounting> own(this->operands, row, first);
      const Lanes<S> g = own.bonds.gather(cotangent.row(row));
      const Lanes<S> d_quote =
          this->gradients.sweep(row, own, own.quote, BondWeight<Lanes<S>>{g}, nonzero(g), bins);
      own.bonds.scatter(this->gradients.d_quotes, row, d_quote);
      own.bonds.scatter(this->gradients.d_accrued, row, -g);
    }
  };

  static void run(const Call& call) { dispatch<Value, Backward>(call); }
};

}  // namespace

void bond_price(const Call& call) { dispatch_on_curve<Pricer>(call); }
void bond_price_from_yield(const Call& call) { Pricer<YieldDiscounting>::run(call); }

}  // namespace tensorad::TENSORAD_TARGET
