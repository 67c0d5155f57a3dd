// Walks down two kPackets operands together, one row of kWarpSize elements at a time.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

struct RowRun {
  int64_t position;  // of the first lane's element in the first row
  int rows;
  int level_rows;  // up to here, each row of `b` after its second repeats the one before
};

// Calls visit(position, a[position], b[position]) for each row. A whole team must take part.
template <class S, class Visit>
TENSORAD_INLINE void stream_rows(const Source<S>& a, const Source<S>& b, RowRun run, Visit visit) {
  Lanes<S> from_b{};
  for (int row = 0; row < run.rows; ++row, run.position += kWarpSize) {
    if (kDepth<S> > 0 || row < 2 || row >= run.level_rows) from_b = b.load_dense(run.position);
    visit(run.position, a.load_dense(run.position), from_b);
  }
}

#ifdef __CUDACC__
namespace ring {

// Each warp has a ring of stages in shared memory. A stage holds the same rows of both operands,
// and each thread copies one packet of each.
inline constexpr int kStages = 4;
inline constexpr int kOperandBytes = 16 * kWarpSize;
inline constexpr int kStageBytes = 2 * kOperandBytes;

TENSORAD_INLINE unsigned own_start() {
  __shared__ alignas(16) char rings[driver::kWarps][kStages * kStageBytes];
  return static_cast<unsigned>(__cvta_generic_to_shared(rings[threadIdx.x / kWarpSize]));
}

TENSORAD_INLINE void copy(unsigned target, const char* source, bool wanted) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.u32 wanted, %2, 0;"
      "  @wanted cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(target),
      "l"(source), "r"(static_cast<unsigned>(wanted)));
}

TENSORAD_INLINE void commit() { asm volatile("cp.async.commit_group;"); }

// Afterwards the oldest stage has arrived, and no thread still reads the one before it.
TENSORAD_INLINE void advance() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
  team_sync();
}

template <class T>
TENSORAD_INLINE T read(unsigned address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}

// Keeps a value in registers. The compiler would rather work it out again on every pass.
TENSORAD_INLINE void pin(unsigned& x) { asm volatile("" : "+r"(x)); }
TENSORAD_INLINE void pin(const char*& x) { asm volatile("" : "+l"(x)); }

}  // namespace ring

// Loading ahead into registers does not work here: any other load in `visit` can share a scoreboard
// with those, and then waits for them.
template <Plain T, class Visit>
TENSORAD_INLINE void stream_rows(const Source<T>& a, const Source<T>& b, RowRun run, Visit visit) {
  constexpr int kRowBytes = kWarpSize * sizeof(T);
  constexpr int kRows = ring::kOperandBytes / kRowBytes;  // in a stage
  constexpr int kAhead = (ring::kStages - 1) * kRows;
  const int rank = team_rank(0);
  unsigned start = ring::own_start();
  const int64_t own_packet = run.position + (rank * (kPacketSize<T> - 1));
  const auto* next_a = reinterpret_cast<const char*>(a.data + own_packet);
  const auto* next_b = reinterpret_cast<const char*>(b.data + own_packet);
  ring::pin(start);
  ring::pin(next_a);
  ring::pin(next_b);
  const auto stage = [&](unsigned row) {
    return start + (row % (ring::kStages * kRows) * (ring::kStageBytes / kRows));
  };
  const auto b_changes = [&](int row) { return (row == 0) | (row + kRows > run.level_rows); };
  const auto fetch = [&](int row) {
    const unsigned target = stage(row) + (16 * rank);
    const bool exists = row < run.rows - (16 * rank / kRowBytes);
    ring::copy(target, next_a, exists);
    ring::copy(target + ring::kOperandBytes, next_b, exists & b_changes(row));
    ring::commit();
    next_a += ring::kOperandBytes;
    next_b += ring::kOperandBytes;
  };

  team_sync();  // an earlier walk may still be reading the ring
  TENSORAD_UNROLL
  for (int row = 0; row < kAhead; row += kRows) fetch(row);
  T from_b = 0;
#pragma unroll 1
  for (int row = 0; row < run.rows; row += kRows) {
    ring::advance();
    fetch(row + kAhead);
    unsigned address = stage(row) + (rank * sizeof(T));
    unsigned end = address + (smaller(run.rows - row, kRows) * kRowBytes);
    ring::pin(end);
    const bool reads_b = b_changes(row);
#pragma unroll 1
    do {
      if (reads_b) from_b = ring::read<T>(address + ring::kOperandBytes);
      visit(run.position, ring::read<T>(address), from_b);
      run.position += kWarpSize;
      address += kRowBytes;
    } while (address != end);
  }
}
#endif

}  // namespace tensorad::TENSORAD_TARGET
