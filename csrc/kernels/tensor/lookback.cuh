// Lets the tiles of a line be scanned at once, in one pass: a warp learns the sum before its tile
// from the warps that own the earlier ones. Their totals are the leaves of a tree with 32 branches
// a node, and the last tile under a node writes that node. A tile adds its earlier siblings at each
// level, so the order of its sum is fixed, and no wait is longer than the tree is deep.
#pragma once

#include "kernels/tensor/functions.h"
#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

class Lookback {
 public:
  Lookback() = default;

  Lookback(const Context& context, int64_t lines, int64_t tiles) : tiles_(tiles) {
    for (int64_t count = tiles; count > 1; count = divide_up(count, kWarpSize)) nodes_ += count;
    const int64_t words = 1 + (lines * nodes_);
    words_ = context.allocate<Word>(words);
    driver::check(cudaMemsetAsync(words_, 0xff, words * sizeof(Word),
                                  static_cast<cudaStream_t>(context.stream)));
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool is_used() const { return words_ != nullptr; }

  // Numbers the blocks from 0 as they start, so none waits for one that has no room to run.
  [[nodiscard]] TENSORAD_INLINE int64_t next_block() const {
    __shared__ Word number[1];
    if (threadIdx.x == 0) number[0] = atomicAdd(words_, Word{1}) - kUnwritten;
    __syncthreads();
    return static_cast<int64_t>(number[0]);
  }

  // A whole warp calls it, with its tile's total. A node is one word, so it needs no fence.
  [[nodiscard]] TENSORAD_INLINE double sum_before(int64_t line, int64_t tile, double total) const {
    volatile Word* level = words_ + 1 + (line * nodes_);
    double before = 0;
    bool is_last = true;
    for (int64_t count = tiles_; count > 1; count = divide_up(count, kWarpSize)) {
      const int place = static_cast<int>(tile % kWarpSize);
      if (is_last && team_rank(0) == 0) level[tile] = word_of(before + total);
      const double sibling = team_rank(0) < place ? awaited(level[tile - place + team_rank(0)]) : 0;
      before += team_sum(sibling);
      is_last &= place == kWarpSize - 1;
      level += count;
      tile /= kWarpSize;
    }
    return before;
  }

 private:
  using Word = unsigned long long;  // the type of CUDA's atomicAdd
  static constexpr Word kUnwritten = ~Word{0};

  // A NaN could have the bits of kUnwritten.
  TENSORAD_INLINE static Word word_of(double x) {
    constexpr Word kQuietNaN = Word{0x7ff8} << 48;
    return is_nan(x) ? kQuietNaN : __builtin_bit_cast(Word, x);
  }

  TENSORAD_INLINE static double awaited(const volatile Word& node) {
    Word word = node;
    for (; word == kUnwritten; word = node) __nanosleep(32);
    return __builtin_bit_cast(double, word);
  }

  int64_t tiles_ = 0, nodes_ = 0;  // of a line
  Word* words_ = nullptr;          // the count of blocks, and then each line's levels
};

}  // namespace tensorad::cuda::tensor
