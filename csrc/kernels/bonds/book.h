// Reading a book in the sliced layout of operands.h. A lane owns one bond, so a warp, or a few
// SIMD registers, own a slice and read each of its rows as one contiguous run.
#pragma once

#include "core/stream.h"
#include "kernels/bonds/operands.h"

namespace tensorad::TENSORAD_TARGET {

// The bonds that one step of a kernel owns.
template <class S>
struct Bonds {
  using N = Lanes<S>;

  Source<S> times;
  Source<S> amounts;
  int64_t begin;  // the first lane's first flow
  int rows;
  int level_rows;
  int64_t index[kWidth<S>];  // in the caller's order; -1 in a lane without a bond
  bool valid;                // false if the slice's offsets fall or overrun, or an index is bad

  [[nodiscard]] TENSORAD_INLINE Conditions<S> present() const {
    return from_lanes<Element<S>>([&](int i) { return index[i] >= 0; }) != Values<S>();
  }

  // Reads a per-bond operand.
  template <class X>
  [[nodiscard]] TENSORAD_INLINE auto gather(const Source<X>& source) const {
    using Scalar = std::conditional_t<kDepth<X> == 0, Element<S>, X>;
    return from_lanes<Scalar>([&](int i) { return index[i] >= 0 ? source[index[i]] : X(); });
  }

  // Writes a per-bond result, if it was asked for.
  template <class T, class X>
  TENSORAD_INLINE void scatter(const Sink<T>& sink, int64_t row, const X& x) const {
    if (!sink) return;
    for (int i = 0; i < kWidth<S>; ++i) {
      if (index[i] >= 0) sink.row(row).set(index[i], lane(x, i));
    }
  }

  [[nodiscard]] TENSORAD_INLINE N last_time() const {
    return rows > 0 ? times.load_dense(begin + (int64_t{rows - 1} * book::kSliceWidth)) : N();
  }

  // Calls visit(position, time, amount) for each row. A whole team must take part.
  template <class Visit>
  TENSORAD_INLINE void for_each_flow(Visit visit) const {
    static_assert(book::kSliceWidth == kWarpSize);
    stream_rows(times, amounts, {begin, rows, level_rows}, visit);
  }

  // Calls visit(position, time) for each row. The GPU loads several rows before it uses the first.
  template <class Visit>
  TENSORAD_INLINE void for_each_time(Visit visit) const {
    constexpr int kAhead = kTeamThreads > 1 ? 4 : 1;
    const auto position = [&](int row) { return begin + (int64_t{row} * book::kSliceWidth); };
    for (int row = 0; row < rows; row += kAhead) {
      N t[kAhead];
      TENSORAD_UNROLL
      for (int i = 0; i < kAhead; ++i)
        t[i] = times.load_dense(position(smaller(row + i, rows - 1)));
      TENSORAD_UNROLL
      for (int i = 0; i < kAhead; ++i) {
        if (row + i < rows) visit(position(row + i), t[i]);
      }
    }
  }
};

template <class S>
struct Book {
  Source<S> times;
  Source<S> amounts;
  Source<int64_t> slices;
  Source<int64_t> order;
  int64_t rows;
  int64_t size;

  explicit Book(const Call& call)
      : times(input_source<S>(call, book::kTimes)),
        amounts(input_source<S>(call, book::kAmounts)),
        slices(Source<int64_t>::of(call.inputs[book::kSlices])),
        order(Source<int64_t>::of(call.inputs[book::kOrder])),
        rows(call.extent[book::kFlowAxis] / book::kSliceWidth),
        size(call.extent[book::kBondAxis]) {}

  [[nodiscard]] Work work(const Call& call) const {
    const int64_t lanes = divide_up(size, book::kSliceWidth) * book::kSliceWidth;
    return {call.batch, lanes, 8 + (4 * rows * book::kSliceWidth / larger<int64_t>(lanes, 1))};
  }

  // The bonds from lane `first` on. Bad indices, which only the GPU meets here, are never followed.
  [[nodiscard]] TENSORAD_INLINE Bonds<S> bonds(int64_t row, int64_t first) const {
    const int64_t slice = first / book::kSliceWidth;
    const int64_t column = first % book::kSliceWidth;
    const int64_t* bounds = slices.row(row).data + (2 * slice);
    const int64_t first_row = bounds[0];
    const int64_t level_end = bounds[1];
    const int64_t end_row = bounds[2];
    const bool valid = first_row >= 0 && first_row <= level_end && level_end <= end_row &&
                       end_row <= rows && end_row - first_row <= book::kMaxRows;
    Bonds<S> bonds{times.row(row),
                   amounts.row(row),
                   ((valid ? first_row : 0) * book::kSliceWidth) + column,
                   valid ? static_cast<int>(end_row - first_row) : 0,
                   valid ? static_cast<int>(level_end - first_row) : 0,
                   {},
                   valid};
    for (int i = 0; i < kWidth<S>; ++i) {
      const int64_t index = first + i < size ? order.row(row)[first + i] : -1;
      bonds.index[i] = index >= 0 && index < size ? index : -1;
      bonds.valid = bonds.valid && (bonds.index[i] >= 0 || first + i >= size);
    }
    return bonds;
  }
};

// A result that is written through the book's indices.
template <class T>
Sink<T> scattered_result(const Call& call, int position) {
  const auto sink = Sink<T>::of(call.results[position]);
  poison(call.context, sink, call.batch);
  return sink;
}

}  // namespace tensorad::TENSORAD_TARGET
