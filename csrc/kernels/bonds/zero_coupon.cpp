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

// The sums of pv, pv * yield, pv * t and pv * t^2.
template <class S>
struct Moments {
  using Scalar = S;
  static constexpr int kSums = kMoments;

  Bonds<S> bonds;
  Sink<Element<S>> moments[kMoments];

  static void launch(const Call& call) {
    Moments kernel{Bonds<S>(call), {}};
    for (int i = 0; i < kMoments; ++i) kernel.moments[i] = result_sink<S>(call, i);
    sum_fixed<kPacketSize<S>>(call.context, work_of(call), kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count,
                                  Wide<S> (&sums)[kSums]) const {
    const BondPacket<S> packet = bonds.load(row, first, count);
    Values<S> of_packet[kSums] = {};
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i) {
      const Bond<S> bond = packet[i];
      const Lanes<S> pv = bond.face * bond.discount();
      const Lanes<S> terms[kSums] = {pv, pv * bond.yield, pv * bond.maturity,
                                     pv * bond.maturity * bond.maturity};
      const Conditions<S> present = first_lanes<S>(count - (i * kWidth<S>));
      TENSORAD_UNROLL
      for (int k = 0; k < kSums; ++k) of_packet[k] += keep(present, highest(terms[k]));
    }
    TENSORAD_UNROLL
    for (int k = 0; k < kSums; ++k) sums[k] += convert<double>(of_packet[k]);
  }

  TENSORAD_INLINE void finish(int64_t row, const double (&totals)[kSums]) const {
    TENSORAD_UNROLL
    for (int k = 0; k < kSums; ++k) moments[k].row(row).set(0, totals[k]);
  }
};

// The gradient of the sum of pv * w, where w = g0 + g1 y + g2 t + g3 t^2 holds the cotangents.
// The price has g0 alone, one for each bond.
template <class S>
struct Backward {
  using N = Lanes<S>;

  Bonds<S> bonds;
  Source<S> cotangents[kMoments];
  bool weighted;
  Sink<Element<S>> d_face, d_maturity, d_rate, d_spread;

  static void launch(const Call& call) {
    Backward kernel{Bonds<S>(call),
                    {},
                    false,
                    result_sink<S>(call, kFace),
                    result_sink<S>(call, kMaturity),
                    result_sink<S>(call, kRate),
                    result_sink<S>(call, kSpread)};
    for (int i = 0; i < kMoments; ++i) {
      kernel.cotangents[i] = fixed_source<S>(call.cotangents[i]);
      kernel.weighted |= i != kValue && call.cotangents[i].present;
    }
    for_each<kPacketSize<S>>(call.context, work_of(call), kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const BondPacket<S> packet = bonds.load(row, first, count);
    const Packet<S> g0 = load_packet(cotangents[kValue].row(row), first, count);
    Packet<S> by_face;
    Packet<S> by_maturity;
    Packet<S> by_yield;
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i) {
      const Bond<S> bond = packet[i];
      const N discount = bond.discount();
      N w = g0.part[i];
      N w_by_yield{};
      N w_by_maturity{};
      if (weighted) {
        const N g2 = splat(cotangents[kTime].row(row)[0]);
        const N g3_t = splat(cotangents[kTimeSquared].row(row)[0]) * bond.maturity;
        w_by_yield = splat(cotangents[kYield].row(row)[0]);
        w_by_maturity = g2 + g3_t + g3_t;
        w += (w_by_yield * bond.yield) + ((g2 + g3_t) * bond.maturity);
      }
      const N pv = bond.face * discount;
      by_face.part[i] = w * discount;
      by_maturity.part[i] = pv * (w_by_maturity - (w * bond.yield));
      by_yield.part[i] = pv * (w_by_yield - (w * bond.maturity));
    }
    if (d_face) d_face.row(row).store_packet(first, count, by_face);
    if (d_maturity) d_maturity.row(row).store_packet(first, count, by_maturity);
    if (d_rate) d_rate.row(row).store_packet(first, count, by_yield);
    if (d_spread) d_spread.row(row).store_packet(first, count, by_yield);
  }
};

}  // namespace

void zero_coupon_price(const Call& call) { dispatch<Price, Backward>(call); }
void zero_coupon_moments(const Call& call) { dispatch<Moments, Backward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
