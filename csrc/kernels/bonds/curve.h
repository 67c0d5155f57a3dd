// Interpolation on a zero curve, and its adjoint.
//
// Both interpolations have the form z(t) = z0 + blend * (z1 - z0) between knots T0 and T1. With
// w = (t - T0) / (T1 - T0), blend is w for linear_zero, and w T1 / t for log_discount.
#pragma once

#include "core/access.h"
#include "kernels/bonds/operands.h"

namespace tensorad::TENSORAD_TARGET {

// `Times` and `Rates` are anything that gives a scalar for a knot's index.
template <class Times, class Rates = Times>
struct Curve {
  Times times;
  Rates rates;
  int count;
  Interpolation interpolation;

  // Whether the knots are finite and rise from zero (from above zero for log_discount).
  // The whole team must call this together.
  template <class S>
  [[nodiscard]] TENSORAD_INLINE bool valid() const {
    constexpr int kMembers = kTeamSize<S> / kWidth<S>;
    bool rising = true;
    for (int k = team_rank(0); k < count; k += kMembers) {
      const auto time = primal(times[k]);
      const bool may_be_zero = k == 0 && interpolation == kLinearZero;
      const auto before = k == 0 ? 0 : primal(times[k - 1]);
      rising = rising && is_finite(time) && (time > before || (may_be_zero && time == 0));
    }
    return team_all(rising);
  }
};

// The curves of a call, one for each batch row.
template <class S>
struct CurveSource {
  Curve<Source<S>> curves;

  CurveSource(const Call& call, int knots, int rates, int64_t count, int64_t interpolation)
      : curves{input_source<S>(call, knots), input_source<S>(call, rates), static_cast<int>(count),
               static_cast<Interpolation>(interpolation)} {}

  [[nodiscard]] TENSORAD_INLINE Curve<Source<S>> row(int64_t row) const {
    return {curves.times.row(row), curves.rates.row(row), curves.count, curves.interpolation};
  }
};

template <class N>
struct CurvePoint {
  N rate;
  N blend;
  N position;  // w
  N stretch;   // blend / w
};

// Reads a curve at one time after another. Each lane keeps its last segment, since a bond's next
// flow is usually in the same one or the next. A flat end is a segment of its own, with w = 0.
template <class S, class CurveType = Curve<Source<S>>>
class CurveCursor {
 public:
  using N = Lanes<S>;
  using T = Element<S>;

  TENSORAD_INLINE explicit CurveCursor(const CurveType& curve) : curve_(curve) {}

  // Calls leave(lane) before a lane moves to another segment.
  template <class Leave>
  TENSORAD_INLINE CurvePoint<N> at(const N& t, Leave leave) {
    const Values<S> time = primal(t);
    const Conditions<S> inside = time >= from_ && time < until_;
    if (!all(inside)) {
      for (int i = 0; i < kWidth<S>; ++i) {
        if (lane(inside, i)) continue;
        leave(i);
        move(i, lane(time, i));
      }
    }
    const N position = (t - start_) * inverse_width_;
    CurvePoint<N> point{N(), position, position, N(T(1))};
    if (curve_.interpolation == kLogDiscount) {
      point.stretch = keep(sloped(), end_ / t);
      point.blend = position * point.stretch;
    }
    point.rate = rate_ + (point.blend * rise_);
    return point;
  }

  TENSORAD_INLINE CurvePoint<N> at(const N& t) {
    return at(t, [](int /*lane*/) {});
  }

  // The knots on either side of a lane's last time. They are the same on a flat end.
  [[nodiscard]] TENSORAD_INLINE int lower(int i) const { return larger(segment_[i], 0); }
  [[nodiscard]] TENSORAD_INLINE int upper(int i) const {
    return smaller(segment_[i] + 1, curve_.count - 1);
  }

  // The derivative of the rate by the blend.
  [[nodiscard]] TENSORAD_INLINE const N& rise() const { return rise_; }

  struct BlendSlopes {
    N by_time, by_lower, by_upper;
  };

  // The derivatives of the last point's blend by t, T0 and T1.
  [[nodiscard]] TENSORAD_INLINE BlendSlopes blend_slopes(const CurvePoint<N>& point) const {
    const N slope = point.stretch * inverse_width_;
    BlendSlopes slopes{slope, (point.position - T(1)) * slope, -point.position * slope};
    if (curve_.interpolation == kLogDiscount) {
      const N blend_over_end = keep(sloped(), point.blend / end_);
      slopes.by_time -= blend_over_end * point.stretch;
      slopes.by_upper += blend_over_end;
    }
    return slopes;
  }

 private:
  [[nodiscard]] TENSORAD_INLINE Conditions<S> sloped() const {
    return primal(inverse_width_) != Values<S>();
  }

  [[nodiscard]] TENSORAD_INLINE T knot(int k) const { return primal(curve_.times[k]); }

  // The last knot at or before `time`, or -1. The search first tries `guess`.
  [[nodiscard]] TENSORAD_INLINE int search(T time, int guess) const {
    int low = -1;
    int high = curve_.count;
    for (int probe = guess, tries = 0; high - low > 1; ++tries) {
      if (knot(probe) <= time) {
        low = probe;
      } else {
        high = probe;
      }
      probe = tries == 0 && low == guess ? guess + 1 : (low + high) >> 1;
    }
    return low;
  }

  TENSORAD_INLINE void move(int i, T time) {
    const int last = curve_.count - 1;
    // log_discount continues its last segment instead of going flat.
    const int final_segment = curve_.interpolation == kLogDiscount ? last - 1 : last;
    const int segment = smaller(search(time, upper(i)), final_segment);
    segment_[i] = segment;
    const S start = curve_.times[lower(i)];
    const S end = curve_.times[upper(i)];
    const S rate = curve_.rates[lower(i)];
    set_lane(from_, i, segment < 0 ? -kInfinity<T> : primal(start));
    set_lane(until_, i, segment == final_segment ? kInfinity<T> : primal(end));
    set_lane(start_, i, start);
    set_lane(end_, i, end);
    set_lane(inverse_width_, i, lower(i) == upper(i) ? S() : S(T(1)) / (end - start));
    set_lane(rate_, i, rate);
    set_lane(rise_, i, S(curve_.rates[upper(i)]) - rate);
  }

  CurveType curve_;
  int segment_[kWidth<S>] = {};
  Values<S> from_ = kInfinity<T>;  // the segment holds the times in [from_, until_)
  Values<S> until_ = kInfinity<T>;
  N start_{}, end_{}, inverse_width_{}, rate_{}, rise_{};
};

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
  TENSORAD_INLINE N add(const CurvePoint<N>& point, const N& d_rate, const N& d_blend) {
    const N d_upper = d_rate * point.blend;
    rates_.add(d_rate - d_upper, d_upper);
    if (!by_time_ && !gradients_.d_knots) return N();
    const auto slopes = cursor_.blend_slopes(point);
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
  const CurveGradients<Element<S>>& gradients_;
  const Bins& bins_;
  Conditions<S> live_;
  bool by_time_;
  SegmentSums<S> rates_, knots_;
};

// 1 for a valid row and NaN for a bad one. As a factor it marks the value and every derivative.
template <class S>
TENSORAD_INLINE Lanes<S> one_or_nan(bool valid) {
  return Values<S>(valid ? Element<S>(1) : kNaN<Element<S>>);
}

}  // namespace tensorad::TENSORAD_TARGET
