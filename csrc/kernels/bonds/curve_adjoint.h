// Takes cotangents on interpolated rates back to a curve's knots.
#pragma once

#include "kernels/bonds/curve.h"

namespace tensorad::TENSORAD_TARGET {

// Terms for the two knots of each lane's segment, gathered until the lane leaves it.
template <class S>
class SegmentSums {
 public:
  TENSORAD_INLINE void add(const Lanes<S>& lower, const Lanes<S>& upper) {
    lower_ += convert<double>(highest(lower));
    upper_ += convert<double>(highest(upper));
  }

  // Hands lane i's sums to emit(knot, sum), and clears them.
  template <class Cursor, class Emit>
  TENSORAD_INLINE void flush(int i, const Cursor& cursor, Emit emit) {
    emit(cursor.lower(i), lane(lower_, i));
    emit(cursor.upper(i), lane(upper_, i));
    set_lane(lower_, i, 0.0);
    set_lane(upper_, i, 0.0);
  }

 private:
  Wide<S> lower_{}, upper_{};
};

// Where a curve's gradients go. Bin k is zero rate k, and bin count + k is knot time k.
template <class T>
struct CurveGradients {
  Sink<T> d_knots;
  Sink<T> d_rates;
  int count;

  [[nodiscard]] int bins() const {
    if (d_knots) return 2 * count;
    return d_rates ? count : 0;
  }

  TENSORAD_INLINE void finish(int64_t row, int bin, double total) const {
    if (bin >= count) {
      d_knots.row(row).set(bin - count, total);
    } else if (d_rates) {
      d_rates.row(row).set(bin, total);
    }
  }
};

// Takes cotangents on a cursor's points back to the knots. Lanes that are not `live` add nothing.
template <class S, class Bins>
class CurveAdjoint {
 public:
  using N = Lanes<S>;

  TENSORAD_INLINE CurveAdjoint(const CurveCursor<S>& cursor,
                               const CurveGradients<Element<S>>& gradients, const Bins& bins,
                               Conditions<S> live, bool by_time)
      : cursor_(cursor), gradients_(gradients), bins_(bins), live_(live), by_time_(by_time) {}

  // Adds the cotangents on the last point's rate and blend, and returns their effect on its time.
  TENSORAD_INLINE N add(const N& t, const CurvePoint<N>& point, const N& d_rate, const N& d_blend) {
    const N d_upper = d_rate * point.blend;
    rates_.add(d_rate - d_upper, d_upper);
    if (!by_time_ && !gradients_.d_knots) return N();
    const BlendSlopes<N> slopes = cursor_.slopes(t, point.blend);
    const N total = d_blend + (d_rate * cursor_.rise());
    knots_.add(total * slopes.by_lower, total * slopes.by_upper);
    return total * slopes.by_time;
  }

  TENSORAD_INLINE void leave(int i) {
    if (!lane(live_, i)) return;
    if (gradients_.d_rates) {
      rates_.flush(i, cursor_, [&](int knot, double sum) { bins_.add(knot, sum); });
    }
    if (gradients_.d_knots) {
      knots_.flush(i, cursor_,
                   [&](int knot, double sum) { bins_.add(gradients_.count + knot, sum); });
    }
  }

  TENSORAD_INLINE void finish() {
    for (int i = 0; i < kWidth<S>; ++i) leave(i);
  }

 private:
  const CurveCursor<S>& cursor_;
  CurveGradients<Element<S>> gradients_;
  const Bins& bins_;
  Conditions<S> live_;
  bool by_time_;
  SegmentSums<S> rates_, knots_;
};

}  // namespace tensorad::TENSORAD_TARGET
