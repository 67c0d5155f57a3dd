// Zero-coupon bonds over struct-of-arrays inputs: face * exp(-(rate + spread) * maturity).
// Each step moves one packet of every array, so the kernels run at the speed of memory.
#include "core/launch.h"
#include "kernels/bonds/operands.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

using namespace zero_bond;

template <class S>
struct Bond {
  Lanes<S> face;
  Lanes<S> maturity;
  Lanes<S> yield;

  [[nodiscard]] TENSORAD_INLINE Lanes<S> discount() const { return exp(-yield * maturity); }
};

template <class S>
struct BondPacket {
  Packet<S> face, maturity, rate, spread;

  TENSORAD_INLINE Bond<S> operator[](int i) const {
    return {face.part[i], maturity.part[i], rate.part[i] + spread.part[i]};
  }
};

template <class S>
struct Bonds {
  Source<S> face, maturity, rate, spread;

  explicit Bonds(const Call& call)
      : face(input_source<S>(call, kFace)),
        maturity(input_source<S>(call, kMaturity)),
        rate(input_source<S>(call, kRate)),
        spread(input_source<S>(call, kSpread)) {}

  [[nodiscard]] TENSORAD_INLINE BondPacket<S> load(int64_t row, int64_t first, int count) const {
    return {load_packet(face.row(row), first, count), load_packet(maturity.row(row), first, count),
            load_packet(rate.row(row), first, count), load_packet(spread.row(row), first, count)};
  }
};

Work work_of(const Call& call) { return {call.batch, call.extent[0], 1}; }

template <class S>
struct Price {
  Bonds<S> bonds;
  Sink<Element<S>> price;

  static void launch(const Call& call) {
    for_each<kPacketSize<S>>(call.context, work_of(call),
                             Price{Bonds<S>(call), result_sink<S>(call, 0)});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const BondPacket<S> packet = bonds.load(row, first, count);
    Packet<S> result;
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i)
      result.part[i] = packet[i].face * packet[i].discount();
    price.row(row).store_packet(first, count, result);
  }
};

// The total value, and the means of yield, t and t^2 weighted by it.
template <class S>
struct Portfolio {
  using Scalar = S;
  static constexpr int kSums = kMoments * kComponents<S>;

  Bonds<S> bonds;
  Sink<Element<S>> results[kMoments];

  static void launch(const Call& call) {
    Portfolio kernel{Bonds<S>(call), {}};
    for (int i = 0; i < kMoments; ++i) kernel.results[i] = result_sink<S>(call, i);
    sum_fixed<kPacketSize<S>>(call.context, work_of(call), kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count,
                                  Wide<S> (&sums)[kSums]) const {
    const BondPacket<S> packet = bonds.load(row, first, count);
    Lanes<S> of_packet[kMoments] = {};
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i) {
      const Bond<S> bond = packet[i];
      const Lanes<S> pv = bond.face * bond.discount();
      const Lanes<S> terms[kMoments] = {pv, pv * bond.yield, pv * bond.maturity,
                                        pv * bond.maturity * bond.maturity};
      const Conditions<S> present = first_lanes<S>(count - (i * kWidth<S>));
      TENSORAD_UNROLL
      for (int k = 0; k < kMoments; ++k) of_packet[k] += keep(present, terms[k]);
    }
    TENSORAD_UNROLL
    for (int i = 0; i < kSums; ++i) {
      sums[i] += convert<double>(component(of_packet[i / kComponents<S>], i % kComponents<S>));
    }
  }

  TENSORAD_INLINE void finish(int64_t row, const double* totals) const {
    const auto value = from_components<Double<S>>(totals);
    results[kValue].row(row).set(0, value);
    TENSORAD_UNROLL
    for (int k = 1; k < kMoments; ++k) {
      results[k].row(row).set(0, from_components<Double<S>>(totals + (k * kComponents<S>)) / value);
    }
  }
};

// The gradient of the sum of pv * w. For prices, w is each bond's cotangent. For a portfolio, a
// mean m of x with the cotangent g adds g (x - m) / value to the value's cotangent.
template <class S>
struct Backward {
  using N = Lanes<S>;
  using T = Element<S>;

  Bonds<S> bonds;
  Sink<T> d_face, d_maturity, d_rate, d_spread;
  Source<S> cotangents[kMoments] = {};
  Source<S> totals[kMoments] = {};
  bool has_means = false;

  static void launch(const Call& call) {
    Backward kernel{Bonds<S>(call), result_sink<S>(call, kFace), result_sink<S>(call, kMaturity),
                    result_sink<S>(call, kRate), result_sink<S>(call, kSpread)};
    for (int i = 0; i < kMoments; ++i) {
      kernel.cotangents[i] = fixed_source<S>(call.cotangents[i]);
      kernel.totals[i] = fixed_source<S>(call.saved[i]);
      kernel.has_means |= i != kValue && call.cotangents[i].present;
    }
    if constexpr (kDepth<S> > 0) {
      if (kernel.has_means) kernel.add_tangents_to_totals(call);
    }
    for_each<kPacketSize<S>>(call.context, work_of(call), kernel);
  }

  void add_tangents_to_totals(const Call& call) {
    T* tangents = call.context.allocate<T>(kMoments * call.batch);
    Portfolio<S> portfolio{bonds, {}};
    for (int i = 0; i < kMoments; ++i) {
      portfolio.results[i] = {tangents + i, kMoments};
      totals[i].tangent = {tangents + i, kMoments};
    }
    sum_fixed<kPacketSize<S>>(call.context, work_of(call), portfolio);
  }

  struct Weight {
    N value, by_yield, by_maturity;
  };

  [[nodiscard]] TENSORAD_INLINE Weight weight_of_means(int64_t row, const Bond<S>& bond) const {
    const N x[kMoments] = {N(), bond.yield, bond.maturity, bond.maturity * bond.maturity};
    Weight w{};
    TENSORAD_UNROLL
    for (int k = 1; k < kMoments; ++k) {
      const S g = cotangents[k].row(row)[0];
      if (!nonzero(g)) continue;  // the mean may be NaN
      const N slope = splat(g / totals[kValue].row(row)[0]);
      w.value += slope * (x[k] - splat(totals[k].row(row)[0]));
      if (k == kYield) w.by_yield = slope;
      if (k == kTime) w.by_maturity += slope;
      if (k == kTimeSquared) w.by_maturity += slope * bond.maturity * T(2);
    }
    return w;
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const BondPacket<S> packet = bonds.load(row, first, count);
    const Packet<S> g = load_packet(cotangents[kValue].row(row), first, count);
    Packet<S> by_face;
    Packet<S> by_maturity;
    Packet<S> by_yield;
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i) {
      const Bond<S> bond = packet[i];
      Weight w = has_means ? weight_of_means(row, bond) : Weight{};
      w.value += g.part[i];
      const N discount = bond.discount();
      const N pv = bond.face * discount;
      // A bond that is masked out of the loss gives zero, even if it holds NaN.
      const Conditions<S> live = nonzero(w.value) || nonzero(w.by_yield) || nonzero(w.by_maturity);
      by_face.part[i] = keep(live, w.value * discount);
      by_maturity.part[i] = keep(live, pv * (w.by_maturity - (w.value * bond.yield)));
      by_yield.part[i] = keep(live, pv * (w.by_yield - (w.value * bond.maturity)));
    }
    if (d_face) d_face.row(row).store_packet(first, count, by_face);
    if (d_maturity) d_maturity.row(row).store_packet(first, count, by_maturity);
    if (d_rate) d_rate.row(row).store_packet(first, count, by_yield);
    if (d_spread) d_spread.row(row).store_packet(first, count, by_yield);
  }
};

}  // namespace

void zero_coupon_price(const Call& call) { dispatch<Price, Backward>(call); }
void zero_coupon_portfolio(const Call& call) { dispatch<Portfolio, Backward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
