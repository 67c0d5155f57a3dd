// A curve's zero rate at given times. A lane owns one time.
#include "core/launch.h"
#include "kernels/bonds/curve.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

template <class S>
struct Lookups {
  CurveSource<S> curves;
  Source<S> times;
  int64_t count;

  explicit Lookups(const Call& call)
      : curves(call, curve::kKnots, curve::kQuotes, call.extent[curve::kKnotAxis],
               call.options[curve::kInterpolation]),
        times(input_source<S>(call, curve::kTimes)),
        count(call.extent[curve::kTimeAxis]) {}

  [[nodiscard]] Work work(const Call& call) const { return {call.batch, whole_warps(count), 8}; }

  // Work is padded to whole warps, so this is zero or less past the last time.
  [[nodiscard]] TENSORAD_INLINE int lanes_from(int64_t first) const {
    return static_cast<int>(smaller<int64_t>(kWidth<S>, count - first));
  }
};

template <class S>
struct ZeroRate {
  Lookups<S> lookups;
  Sink<Element<S>> rate;

  static void launch(const Call& call) {
    const Lookups<S> lookups(call);
    for_each<kWidth<S>>(call.context, lookups.work(call),
                        ZeroRate{lookups, result_sink<S>(call, 0)});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*padded*/) const {
    const auto curve = lookups.curves.row(row);
    const Lanes<S> validity = one_or_nan<S>(curve.template valid<S>());
    const int count = lookups.lanes_from(first);
    if (count <= 0) return;
    CurveCursor<S> cursor(curve);
    const Lanes<S> t = lookups.times.row(row).load(first, count);
    rate.row(row).store(first, count, cursor.at(t).rate * validity);
  }
};

template <class S>
struct ZeroRateBackward {
  Lookups<S> lookups;
  Source<S> cotangent;
  CurveGradients<Element<S>> gradients;
  Sink<Element<S>> d_times;

  static void launch(const Call& call) {
    const Lookups<S> lookups(call);
    const ZeroRateBackward kernel{
        lookups,
        fixed_source<S>(call.cotangents[0]),
        {result_sink<S>(call, curve::kKnots), result_sink<S>(call, curve::kQuotes),
         lookups.curves.curves.count},
        result_sink<S>(call, curve::kTimes)};
    sum_binned<kWidth<S>>(call.context, lookups.work(call), kernel.gradients.bins(), kernel);
  }

  template <class Bins>
  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*padded*/,
                                  const Bins& bins) const {
    const auto curve = lookups.curves.row(row);
    const Lanes<S> validity = one_or_nan<S>(curve.template valid<S>());
    const int count = lookups.lanes_from(first);
    if (count <= 0) return;
    const Lanes<S> g = cotangent.row(row).load(first, count);
    const Conditions<S> live = first_lanes<S>(count) && nonzero(g);
    CurveCursor<S> cursor(curve);
    CurveAdjoint<S, Bins> adjoint(cursor, gradients, bins, live, static_cast<bool>(d_times));
    const auto point = cursor.at(lookups.times.row(row).load(first, count));
    const Lanes<S> by_time = adjoint.add(point, g * validity, Lanes<S>());
    adjoint.finish();
    if (d_times) d_times.row(row).store(first, count, keep(live, by_time));
  }

  TENSORAD_INLINE void finish(int64_t row, int bin, double total) const {
    gradients.finish(row, bin, total);
  }
};

}  // namespace

void curve_zero_rate(const Call& call) { dispatch<ZeroRate, ZeroRateBackward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
