// Lets the tiles of a line be scanned at once, in one pass: a block learns the sum before its tile
// from the blocks that own the earlier ones. Their totals are the leaves of a tree with 32 branches
// a node, and the last tile under a node writes that node. A tile adds its earlier siblings at each
// level, so the order of its sum is fixed, and no wait is longer than the tree is deep.
#pragma once

#include "kernels/tensor/functions.h"
#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

class Lookback {
 public:
  Lookback() = default;

  Lookback(const Context& context, int64_t lines, int64_t tiles) : tiles_(static_cast<int>(tiles)) {
    for (int64_t count = tiles; count > 1; count = divide_up(count, kWarpSize)) nodes_ += count;
    const int64_t words = 1 + (lines * nodes_);
    words_ = context.allocate<Word>(words);
    driver::check(cudaMemsetAsync(words_, 0xff, words * sizeof(Word),
                                  static_cast<cudaStream_t>(context.stream)));
  }

  // Numbers the blocks from 0 as they start, so none waits for one that has no room to run.
  [[nodiscard]] TENSORAD_INLINE int64_t next_block() const {
    __shared__ Word number[1];
    if (threadIdx.x == 0) number[0] = atomicAdd(words_, Word{1}) - kUnwritten;
    __syncthreads();
    return static_cast<int64_t>(number[0]);
  }

  // A whole warp calls it, with its tile's total. A node is one word, so it needs no fence. The
  // first levels are read all at once.
  [[nodiscard]] TENSORAD_INLINE double sum_before(int64_t line, int tile, double total) const {
    constexpr int kEarly = 3;
    Level level{words_ + 1 + (line * nodes_), tiles_, tile};
    level.publish(total);
    Word early[kEarly];
    Level ahead = level;
    unrolled<kEarly>([&]<int kK> {
      early[kK] = ahead.has_sibling() ? ahead.sibling() : kUnwritten;
      ahead = ahead.above();
    });
    double before = 0;
    bool is_last = true;
    const auto climb = [&](Word seen) {
      while (level.has_sibling() && seen == kUnwritten) seen = level.sibling();
      before += team_sum(level.has_sibling() ? __builtin_bit_cast(double, seen) : 0);
      is_last &= level.place() == kWarpSize - 1;
      level = level.above();
      if (is_last) level.publish(before + total);
    };
    unrolled<kEarly>([&]<int kK> { climb(early[kK]); });
    while (level.count > 1) climb(kUnwritten);
    return before;
  }

 private:
  using Word = unsigned long long;  // the type of CUDA's atomicAdd
  static constexpr Word kUnwritten = ~Word{0};

  // Lane i reads the ith child of the tile's parent.
  struct Level {
    volatile Word* nodes;
    int count, tile;

    [[nodiscard]] TENSORAD_INLINE int place() const { return tile % kWarpSize; }
    [[nodiscard]] TENSORAD_INLINE bool has_sibling() const { return team_rank(0) < place(); }
    [[nodiscard]] TENSORAD_INLINE Word sibling() const {
      return nodes[tile - place() + team_rank(0)];
    }
    [[nodiscard]] TENSORAD_INLINE Level above() const {
      return {nodes + count, (count + kWarpSize - 1) / kWarpSize, tile / kWarpSize};
    }

    // A NaN could have the bits of kUnwritten.
    TENSORAD_INLINE void publish(double x) const {
      constexpr Word kQuietNaN = Word{0x7ff8} << 48;
      if (team_rank(0) == 0 && count > 1)
        nodes[tile] = is_nan(x) ? kQuietNaN : __builtin_bit_cast(Word, x);
    }
  };

  int tiles_ = 0;  // of a line
  int64_t nodes_ = 0;
  Word* words_ = nullptr;  // the count of blocks, and then each line's levels
};

}  // namespace tensorad::cuda::tensor
