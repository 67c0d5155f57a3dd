// A curve's zero rate at given times. A lane owns one time.
#include "core/launch.h"
#include "kernels/bonds/curve_adjoint.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

template <class S>
Curves<S> curves_of(const Call& call) {
  return {call, curve::kKnots, curve::kQuotes, call.extent[curve::kKnotAxis],
          call.options[curve::kInterpolation]};
}

Work work_of(const Call& call) { return {call.batch, call.extent[curve::kTimeAxis], 8}; }

template <class S>
struct ZeroRate {
  Curves<S> curves;
  Source<S> times;
  Sink<Element<S>> rate;

  static void launch(const Call& call) {
    for_each<kWidth<S>>(call.context, work_of(call),
                        ZeroRate{curves_of<S>(call), input_source<S>(call, curve::kTimes),
                                 result_sink<S>(call, 0)});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    CurveCursor<S> cursor(curves.row(row), curves.knots(), curves.interpolation());
    rate.row(row).store(first, count, cursor.at(times.row(row).load(first, count)).rate);
  }
};

template <class S>
struct ZeroRateBackward {
  Curves<S> curves;
  Source<S> times;
  Source<S> cotangent;
  CurveGradients<Element<S>> gradients;
  Sink<Element<S>> d_times;

  static void launch(const Call& call) {
    const Curves<S> curves = curves_of<S>(call);
    const ZeroRateBackward kernel{
        curves,
        input_source<S>(call, curve::kTimes),
        fixed_source<S>(call.cotangents[0]),
        {result_sink<S>(call, curve::kKnots), result_sink<S>(call, curve::kQuotes), curves.knots()},
        result_sink<S>(call, curve::kTimes)};
    sum_binned<kWidth<S>>(call.context, work_of(call), kernel.gradients.bins(), kernel);
  }

  template <class Bins>
  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count, const Bins& bins) const {
    const Lanes<S> t = times.row(row).load(first, count);
    const Lanes<S> g = cotangent.row(row).load(first, count);
    const Conditions<S> live = first_lanes<S>(count) && nonzero(g);
    CurveCursor<S> cursor(curves.row(row), curves.knots(), curves.interpolation());
    CurveAdjoint<S, Bins> adjoint(cursor, gradients, bins, live, static_cast<bool>(d_times));
    const Lanes<S> by_time = adjoint.add(t, cursor.at(t), g, Lanes<S>());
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
