// The reductions that are more than a sum. Each reads its input once.
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

struct OfOneInput {
  static constexpr int kInputs = 1;
  static constexpr int kOutputs = 0;
  static constexpr Role role(int /*i*/) { return Role::kData; }
};

// The largest of sign * x, and its index. NaN beats every number, and the first of equals wins.
template <class T>
struct Extreme : OfOneInput {
  using V = Lanes<T>;
  using Total = Totals<2>;
  static constexpr int kResults = 2;

  struct Lane {
    V best{};
    V count = T(-1);
  };

  T sign;

  TENSORAD_INLINE void add(Lane& state, const V* in, V* /*out*/, Conditions<T> live,
                           T count) const {
    const V x = in[0] * sign;
    const Conditions<T> wins =
        live && (state.count < V() || !(x <= state.best || is_nan(state.best)));
    state = {select(wins, x, state.best), select(wins, V(count), state.count)};
  }

  TENSORAD_INLINE static Total empty() { return {{-kInfinity<double>, kInfinity<double>}}; }

  template <class Place>
  TENSORAD_INLINE static Total close(const Lane& state, int i, Place place) {
    const auto count = static_cast<int64_t>(lane(state.count, i));
    return count < 0 ? empty() : Total{{lane(state.best, i), static_cast<double>(place(count))}};
  }

  TENSORAD_INLINE static Total merge(const Total& a, const Total& b) {
    const bool are_equal = a.of[0] == b.of[0] || (is_nan(a.of[0]) && is_nan(b.of[0]));
    const bool first_wins = are_equal ? a.of[1] < b.of[1] : a.of[0] > b.of[0] || is_nan(a.of[0]);
    return first_wins ? a : b;
  }

  TENSORAD_INLINE void finish(const Total& total, double* results) const {
    results[0] = total.of[0] * sign;
    results[1] = total.of[1];
  }
};

// The variance or its root, and the mean. A lane sums distances from its first element, so a large
// mean cancels nothing. Totals are a count, a mean and the squared distances from it.
template <class T>
struct Moments : OfOneInput {
  using V = Lanes<T>;
  using Total = Totals<3>;
  static constexpr int kResults = 2;

  struct Lane {
    V origin{}, count{};
    Wide<T> sum{}, squares{};
  };

  double correction;
  bool takes_root;

  TENSORAD_INLINE static void add(Lane& state, const V* in, V* /*out*/, Conditions<T> live,
                                  T /*count*/) {
    state.origin = select(state.count == V(), in[0], state.origin);
    state.count += keep(live, V(T(1)));
    const Wide<T> distance = convert<double>(keep(live, in[0] - state.origin));
    state.sum += distance;
    state.squares += distance * distance;
  }

  TENSORAD_INLINE static Total empty() { return {}; }

  template <class Place>
  TENSORAD_INLINE static Total close(const Lane& state, int i, Place /*place*/) {
    const double count = lane(state.count, i);
    if (count == 0) return empty();
    const double shift = lane(state.sum, i) / count;
    return {{count, lane(state.origin, i) + shift,
             lane(state.squares, i) - (shift * lane(state.sum, i))}};
  }

  TENSORAD_INLINE static Total merge(const Total& a, const Total& b) {
    if (a.of[0] == 0 || b.of[0] == 0) return a.of[0] == 0 ? b : a;
    const double count = a.of[0] + b.of[0];
    const double gap = b.of[1] - a.of[1];
    const double shift = gap * (b.of[0] / count);
    return {{count, a.of[1] + shift, a.of[2] + b.of[2] + (gap * shift * a.of[0])}};
  }

  TENSORAD_INLINE void finish(const Total& total, double* results) const {
    const double variance = rectified(total.of[2]) / larger(total.of[0] - correction, 0.0);
    results[0] = takes_root ? sqrt(variance) : variance;
    results[1] = total.of[0] > 0 ? total.of[1] : kNaN<double>;
  }
};

// The largest element so far, and the sum of the exponentials of the distances below it.
template <class T>
struct LogSumExp : OfOneInput {
  using V = Lanes<T>;
  using Total = Totals<2>;
  static constexpr int kResults = 1;

  struct Lane {
    V top = -kInfinity<T>;
    Wide<T> sum{};
  };

  // Equal infinities are no distance apart.
  template <class X>
  TENSORAD_INLINE static X ratio(const X& a, const X& b) {
    return exp(-abs(keep(a != b, a - b)));
  }

  TENSORAD_INLINE static void add(Lane& state, const V* in, V* /*out*/, Conditions<T> live,
                                  T /*count*/) {
    const Conditions<T> rises = live && in[0] > state.top;
    const V lesser = keep(live, ratio(in[0], state.top));
    state.sum = (state.sum * convert<double>(select(rises, lesser, V(T(1))))) +
                convert<double>(select(rises, V(T(1)), lesser));
    state.top = select(rises, in[0], state.top);
  }

  TENSORAD_INLINE static Total empty() { return {{-kInfinity<double>, 0}}; }

  template <class Place>
  TENSORAD_INLINE static Total close(const Lane& state, int i, Place /*place*/) {
    return {{lane(state.top, i), lane(state.sum, i)}};
  }

  TENSORAD_INLINE static Total merge(const Total& a, const Total& b) {
    const double lesser = ratio(static_cast<T>(a.of[0]), static_cast<T>(b.of[0]));
    return a.of[0] > b.of[0] ? Total{{a.of[0], a.of[1] + (b.of[1] * lesser)}}
                             : Total{{b.of[0], b.of[1] + (a.of[1] * lesser)}};
  }

  TENSORAD_INLINE static void finish(const Total& total, double* results) {
    results[0] = total.of[0] + log(total.of[1]);
  }
};

// Squares are taken in float64, where those of float32 neither overflow nor vanish.
template <class T>
struct Norm : OfOneInput, Summing<T, 1> {
  using V = Lanes<T>;

  double order;

  TENSORAD_INLINE void add(typename Summing<T, 1>::Lane& state, const V* in, V* /*out*/,
                           Conditions<T> live, T /*count*/) const {
    if (order == 2) {
      const Wide<T> x = convert<double>(keep(live, in[0]));
      state.sums[0].add(x * x);
    } else {
      state.add(0, live, power(abs(in[0]), V(static_cast<T>(order))));
    }
  }

  TENSORAD_INLINE void finish(const Totals<1>& total, double* results) const {
    results[0] = power(total.of[0], 1 / order);
  }
};

template <class Make>
void run(const TensorCall& call, Make make) {
  with_storage(call.dtype, [&]<class S> {
    reduce<S>(call, call.attributes.axes, operands_of<1, 2>(call).data(), make(Real<S>()));
  });
}

}  // namespace

void reduce_extreme(const TensorCall& call) {
  run(call, [&]<class T>(T) { return Extreme<T>{{}, T(call.attributes.mode == 0 ? 1 : -1)}; });
}

void reduce_moments(const TensorCall& call) {
  run(call, [&]<class T>(T) {
    return Moments<T>{{}, call.attributes.correction, call.attributes.mode != 0};
  });
}

void reduce_logsumexp(const TensorCall& call) {
  run(call, []<class T>(T) { return LogSumExp<T>{}; });
}

void reduce_norm(const TensorCall& call) {
  run(call, [&]<class T>(T) { return Norm<T>{{}, {}, call.attributes.parameter}; });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
