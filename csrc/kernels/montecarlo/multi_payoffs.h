// The built-in payoff roles of multi_path.h: a price, and `simulate`.
#pragma once

#include "kernels/montecarlo/multi_path.h"
#include "kernels/montecarlo/recorder.h"

namespace tensorad::TENSORAD_TARGET {

// A path's spots, as both roles read them.
template <class S, bool kFew>
class AssetSpots {
 public:
  using N = Lanes<S>;
  using T = Element<S>;

  TENSORAD_INLINE AssetSpots(const Place<S, MultiGbm<S>>& place, N* log_spots, N* by_log_spots)
      : terms_(place.terms()),
        count_(place.setup.model.count),
        assets_(place.setup.model.assets + (place.contract * count_)),
        log_spots_(log_spots),
        by_log_spots_(by_log_spots) {}

 protected:
  template <class Body>
  TENSORAD_INLINE void each(Body body) const {
    for_each_below<kMostAssets<kFew>, kFew>(count_, body);
  }

  [[nodiscard]] TENSORAD_INLINE N spot(int a) const {
    return exp(log_spots_[a]) * (is_finite(terms_.reference) ? assets_[a].reference : T(kNaN<T>));
  }

  const ContractTerms<S>& terms_;
  int count_;
  const typename MultiGbm<S>::Asset* assets_;
  N* log_spots_;
  N* by_log_spots_;
};

template <class S, bool kFew>
struct MultiRecorder {
  using N = Lanes<S>;
  using V = Values<S>;
  static constexpr bool kAverages = false;
  static constexpr bool kReadsDates = true;
  static constexpr int kAssets = 0;

  PathArray<S> spots;

  explicit MultiRecorder(const Call& call) : spots(call, mc::kSpotPaths) {}

  class Path : AssetSpots<S, kFew> {
   public:
    TENSORAD_INLINE Path(const MultiRecorder& recorder, const Place<S, MultiGbm<S>>& place,
                         N* log_spots, N* by_log_spots)
        : AssetSpots<S, kFew>(place, log_spots, by_log_spots), spots_(recorder.spots.own(place)) {}

    TENSORAD_INLINE static Conditions<S> runs(int /*step*/) { return true; }
    TENSORAD_INLINE static N by_interest() { return N(); }
    [[nodiscard]] TENSORAD_INLINE V cotangents_seen() const { return seen_; }
    TENSORAD_INLINE void start() const { reach(0, N()); }
    TENSORAD_INLINE void pull_back_start() { pull_back(0, N()); }

    TENSORAD_INLINE void reach(int point, const N& /*interest*/) const {
      if (!spots_.all.result) return;
      this->each([&](int a) { spots_.write((int64_t{point} * this->count_) + a, this->spot(a)); });
    }

    template <bool kGradient>
    TENSORAD_INLINE static V settle(const N& /*interest*/, const V& /*weight*/) {
      return V();
    }

    TENSORAD_INLINE void pull_back(int point, const N& /*interest*/) {
      this->each([&](int a) {
        const V g = spots_.read((int64_t{point} * this->count_) + a);
        this->by_log_spots_[a] += keep(g != V(), this->spot(a) * g);
        seen_ += abs(g);
      });
    }

   private:
    typename PathArray<S>::Own spots_;
    V seen_{};
  };
};

template <class T, bool kFew>
struct MultiPayoff {
  using V = Lanes<T>;
  static constexpr int kFirstOfPayoff = MultiGbm<T>::kLastInput + 1;
  static constexpr bool kAverages = true;
  static constexpr bool kReadsDates = false;
  static constexpr int kAssets = 0;

  Source<int32_t> exercise;
  MultiRules<T> rules;
  bool early;

  explicit MultiPayoff(const Call& call)
      : exercise(Source<int32_t>::of(call.inputs[kFirstOfPayoff + mc::kExercise])),
        rules(call),
        early(call.inputs[kFirstOfPayoff + mc::kExercise].present) {}

  class Path : AssetSpots<T, kFew> {
   public:
    TENSORAD_INLINE Path(const MultiPayoff& payoff, const Place<T, MultiGbm<T>>& place,
                         V* log_spots, V* by_log_spots)
        : AssetSpots<T, kFew>(place, log_spots, by_log_spots),
          rules_(payoff.rules),
          setup_(place.setup),
          team_(place.team),
          steps_paid_(static_cast<T>(setup_.parameters.steps)) {
      if (!payoff.early) return;
      steps_paid_ = from_lanes<T>([&](int i) {
        const int64_t path = place.sampler.path(i, place.mirror);
        const int date = path < 0 ? 0 : payoff.exercise.row(place.contract)[path];
        return date >= 0 && date < setup_.parameters.dates
                   ? static_cast<T>((date + 1) * setup_.parameters.substeps)
                   : T(kNaN<T>);
      });
    }

    [[nodiscard]] TENSORAD_INLINE Conditions<T> runs(int step) const {
      return V(static_cast<T>(step)) < steps_paid_;
    }
    [[nodiscard]] TENSORAD_INLINE V by_interest() const { return -cash_; }
    TENSORAD_INLINE static V cotangents_seen() { return V(); }
    TENSORAD_INLINE static void start() {}
    TENSORAD_INLINE static void reach(int /*point*/, const V& /*interest*/) {}
    TENSORAD_INLINE static void pull_back(int /*point*/, const V& /*interest*/) {}
    TENSORAD_INLINE static void pull_back_start() {}

    template <bool kGradient>
    TENSORAD_INLINE V settle(const V& interest, const V& weight) {
      V* const spots = this->log_spots_;  // nothing reads their logarithms again
      const bool basket = rules_.is_basket();
      V underlying{};
      V leader{};
      this->each([&](int a) {
        spots[a] = this->spot(a);
        if (basket) {
          underlying += spots[a] * this->assets_[a].weight;
        } else {
          rules_.compete(a, spots[a], underlying, leader);
        }
      });
      const V gain = rules_.gain(underlying, this->terms_.strike);
      const V scale =
          keep(weight != V(), exp(-interest) * weight * one_or_nan<T>(is_finite(steps_paid_)));
      if constexpr (kGradient) {
        const V slope = keep(gain != V(), scale * rules_.sign);
        setup_.add_entry(team_, kFirstOfPayoff + mc::kStrike, -slope);
        this->each([&](int a) {
          const V by_weight = spots[a] * slope;
          if (basket) setup_.add_entry(team_, kFirstOfPayoff + mc::kWeights, by_weight, a);
          this->by_log_spots_[a] = basket ? by_weight * this->assets_[a].weight
                                          : keep(leader == V(static_cast<T>(a)), by_weight);
        });
      }
      cash_ = keep(weight != V(), gain * scale);
      return cash_;
    }

   private:
    const MultiRules<T>& rules_;
    const Setup<T, MultiGbm<T>>& setup_;
    const Team& team_;
    V steps_paid_;  // how many steps come before the payment
    V cash_{};
  };
};

}  // namespace tensorad::TENSORAD_TARGET
