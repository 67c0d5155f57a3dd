// A book with the face held of each bond, under a set of scenario curves.
#pragma once

#include "kernels/bonds/book.h"

namespace tensorad::TENSORAD_TARGET {

inline constexpr double kPerFace = 0.01;  // prices are per 100

template <class S>
struct Positions {
  Book<S> book;
  Source<S> spreads;
  Source<S> holdings;
  int64_t scenarios;

  explicit Positions(const Call& call)
      : book(call),
        spreads(input_source<S>(call, book::kQuote)),
        holdings(input_source<S>(call, book::kHoldings)),
        scenarios(call.extent[book::kScenarioAxis]) {}
};

// What one step of a kernel has read of them.
template <class S>
struct HeldBonds {
  Bonds<S> bonds;
  Lanes<S> spread;
  Lanes<S> units;      // of 100 face
  Conditions<S> held;  // a bond that is not held counts for nothing, even if it is bad

  TENSORAD_INLINE HeldBonds(const Positions<S>& positions, int64_t row, int64_t first)
      : bonds(positions.book.bonds(row, first)),
        spread(bonds.gather(positions.spreads.row(row))),
        units(bonds.gather(positions.holdings.row(row)) * Element<S>(kPerFace)),
        held(nonzero(units) || !bonds.valid) {
    units *= one_or_nan<S>(is_finite(primal(units)));
  }

  // That of a bad bond that is not held is 0, so that the mask spoils no shared parameter.
  [[nodiscard]] TENSORAD_INLINE Lanes<S> holding_gradient(const Lanes<S>& price) const {
    return keep(held || is_finite(primal(price)), price * Element<S>(kPerFace));
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<S> sound() const {
    return is_finite(primal(spread)) && bonds.valid;
  }
};

}  // namespace tensorad::TENSORAD_TARGET
