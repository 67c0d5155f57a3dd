// The rules of the row programs. A first gradient is one fused op; all else runs a program's parts.
#pragma once

#include "rules/tensor/rule.h"

namespace tensorad::tensor_rules {

// The Row of row_programs.h that is every row at once.
template <class F, class P>
class AllRows {
 public:
  using V = Symbol<F>;

  static Outputs<F> run(const Record<F>& call) {
    AllRows rows(call);
    P::run(rows);
    return rows.outputs_;
  }

  template <int kI>
  [[nodiscard]] V own() const {
    return widened(call_, kI, P::kInputs[kI].absent);
  }
  template <int kI>
  [[nodiscard]] auto input() const {
    return series_of(own<kI>());
  }
  template <int kI>
  [[nodiscard]] auto column() const {
    return input<kI>();
  }
  template <class Series>
  static auto hold(const Series& series) {
    return series_of(series(0));
  }

  template <class Series>
  [[nodiscard]] V sum(const Series& series) const {
    return sum_over<F>(whole(series(0)), axes());
  }

  template <class... Series>
  [[nodiscard]] auto sums(const Series&... series) const {
    return std::array{sum(series)...};
  }

  static V exp(const V& x) { return V::template apply<formulas::Exp>({x}); }

  template <class Series>
  [[nodiscard]] V max(const Series& series) const {
    static const TensorOp& extreme = find_tensor_op("_extreme");
    if (width().is(0)) return {};
    return F::call(extreme, {whole(series(0))}, {.axes = axes()})[0];
  }

  [[nodiscard]] V width() const { return count_of(call_, axes(), like_); }
  [[nodiscard]] V parameter() const { return call_.attributes.parameter; }
  [[nodiscard]] V counts() const {
    return {F::differs(call_.inputs[P::kTarget], call_.attributes.mode), 0, like_};
  }

  [[nodiscard]] auto is_target() const {
    const int axis = call_.only_axis();
    return series_of({F::is_position(call_.inputs[P::kTarget], call_.size(axis), axis), 0, like_});
  }

  template <int kI>
  [[nodiscard]] V picked() const {
    const auto at_target = [&](const V& x) {
      return sum(series_of(portable::keep(is_target()(0), x)));
    };
    const V hits = at_target(1.0);
    // A factor, so that a bad target spoils the derivatives too.
    return at_target(own<kI>()) *
           select(counts() && hits == V(), V(portable::kNaN<double>), V(1.0));
  }

  template <int kK, class Series>
  void write(const Series& series) {
    if (computes(kK)) outputs_[kK] = F::cast(whole(series(0)), dtype_);
  }

  template <int kK, class Series>
  void add_up(const Series& series) {
    const int64_t others = ((int64_t{1} << call_.rank()) - 1) & ~axes();
    if (computes(kK)) outputs_[kK] = F::cast(sum_over<F>(whole(series(0)), others), dtype_);
  }

  template <int kK>
  void give(const V& x) {
    outputs_[kK] = x.tensor;
  }

 private:
  static constexpr int kFirstWhole = P::kInputs[0].extent == Extent::kWhole ? 0 : 1;

  explicit AllRows(const Record<F>& call)
      : call_(call), like_(own<kFirstWhole>().tensor), dtype_(F::dtype(call.inputs[kFirstWhole])) {}

  static auto series_of(V x) {
    return [x = std::move(x)](int /*at*/) { return x; };
  }

  [[nodiscard]] int64_t axes() const { return call_.attributes.axes; }
  [[nodiscard]] bool computes(int output) const {
    return call_.op->computes(call_.attributes, output);
  }
  [[nodiscard]] typename F::Tensor whole(const V& x) const {
    return F::expand(x.as_tensor(like_), call_.shape);
  }

  const Record<F>& call_;
  typename F::Tensor like_;
  Dtype dtype_;
  Outputs<F> outputs_;
};

template <class F, class P>
struct RowRule {
  // The softmaxes have their gradient from their result, and the others from their inputs.
  static constexpr bool kReadsResult = P::kInputs.size() == 1;
  static constexpr bool kIsNorm = std::same_as<P, formulas::LayerNorm>;

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    Attributes attributes = call.attributes;
    attributes.wanted = needed;
    const Inputs<F> inputs{g[0], kReadsResult ? call.outputs[0] : call.inputs[0], call.inputs[1],
                           call.inputs[2]};
    const Outputs<F> found = F::call(op_of<P, kBackward>(), inputs, attributes);
    return {found[0], call.fitted(1, found[1]), call.fitted(2, found[2])};
  }

  static Rule<F> rule() {
    constexpr int kSavedInputs = kIsNorm ? 3 : 7;
    return {always < kReadsResult ? kFirstOutput : kSavedInputs >, vjp, nullptr, AllRows<F, P>::run,
            kIsNorm ? 7 : 1};
  }
};

}  // namespace tensorad::tensor_rules
