// The Cholesky factor of the symmetrised correlations, with each row times its asset's volatility.
// All of it is NaN unless the matrix is positive definite with a unit diagonal, and no volatility
// is negative. The arithmetic is float64.
#include "kernels/montecarlo/multi_gbm.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

template <class S>
struct Correlations {
  Source<S> vols, correlations;
  int count;

  explicit Correlations(const Call& call)
      : vols(input_source<S>(call, loadings::kVol)),
        correlations(input_source<S>(call, loadings::kCorrelation)),
        count(static_cast<int>(call.extent[0])) {}

  // Fills the triangle `factor`, and calls emit(element, loading) for each of its entries. If X is
  // one level deeper than S, it is the derivative by `seeded`, which counts through the matrix and
  // then the volatilities. Returns whether the inputs are good.
  template <class X, class Emit>
  TENSORAD_INLINE bool factorise(int64_t row, [[maybe_unused]] int seeded, X* factor,
                                 Emit emit) const {
    const auto read = [&](const Source<S>& source, int index, [[maybe_unused]] int first) -> X {
      if constexpr (kDepth<X> == kDepth<S>) {
        return source.row(row)[index];
      } else {
        return X::variable(source.row(row)[index], first + index == seeded ? 0 : -1);
      }
    };
    bool good = true;
    for (int a = 0; a < count; ++a) {
      const X vol = read(vols, a, count * count);
      good = good && primal(vol) >= 0 && is_finite(primal(vol)) &&
             abs(primal(read(correlations, (a * count) + a, 0)) - 1) <= 0.05;
      for (int b = 0; b <= a; ++b) {
        X rest = b == a ? X(1.0)
                        : (read(correlations, (a * count) + b, 0) +
                           read(correlations, (b * count) + a, 0)) *
                              0.5;
        for (int k = 0; k < b; ++k) rest -= factor[triangle(a, k)] * factor[triangle(b, k)];
        good = good && (b < a || primal(rest) > 1e-14);
        factor[triangle(a, b)] = b == a ? sqrt(rest) : rest / factor[triangle(b, b)];
        emit((a * count) + b, factor[triangle(a, b)] * vol);
      }
    }
    return good;
  }
};

// A lane owns a matrix.
template <class S>
struct Loadings {
  using X = Double<S>;
  Correlations<S> inputs;
  Sink<Element<S>> result;
  X* factors;

  static void launch(const Call& call) {
    const Correlations<S> inputs(call);
    const int size = triangle(inputs.count);
    for_each<1>(
        call.context, {call.batch, 1, size},
        Loadings{inputs, result_sink<S>(call, 0), call.context.allocate<X>(call.batch * size)});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t /*first*/, int /*count*/) const {
    const auto fill = [&](double value) {
      for (int i = 0; i < inputs.count * inputs.count; ++i) result.row(row).set(i, value);
    };
    fill(0);
    const auto write = [&](int element, const X& loading) {
      result.row(row).set(element, loading);
    };
    if (!inputs.factorise(row, -1, factors + (row * triangle(inputs.count)), write))
      fill(kNaN<double>);
  }
};

// A lane owns an input, and carries its tangent through the whole factorisation.
template <class S>
struct LoadingsBackward {
  using T = Element<S>;
  using X = Dual<Double<S>>;
  Correlations<S> inputs;
  Source<T> cotangent;
  Sink<T> d_vols, d_correlations;
  X* factors;

  static void launch(const Call& call) {
    const Correlations<S> inputs(call);
    const int64_t items = int64_t{inputs.count} * (inputs.count + 1);
    const int size = triangle(inputs.count);
    for_each<1>(call.context, {call.batch, items, size},
                LoadingsBackward{inputs, Source<T>::of(call.cotangents[0]),
                                 result_sink<S>(call, loadings::kVol),
                                 result_sink<S>(call, loadings::kCorrelation),
                                 call.context.allocate<X>(call.batch * items * size)});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t item, int /*count*/) const {
    const int square = inputs.count * inputs.count;
    const Sink<T>& sink = item < square ? d_correlations : d_vols;
    if (!sink) return;
    double total = 0;
    bool asked = false;
    X* factor = factors + (((row * (square + inputs.count)) + item) * triangle(inputs.count));
    const bool good =
        inputs.factorise(row, static_cast<int>(item), factor, [&](int element, const X& loading) {
          const double g = cotangent.row(row)[element];
          asked = asked || g != 0;
          if (g != 0) total += g * highest(loading);
        });
    sink.row(row).set(item < square ? item : item - square,
                      select(good || !asked, total, kNaN<double>));
  }
};

}  // namespace

void mc_loadings(const Call& call) { dispatch<Loadings, LoadingsBackward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
