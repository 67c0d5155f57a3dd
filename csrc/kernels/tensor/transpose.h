// A copy whose source is contiguous along another axis than its result. It goes by square tiles, so
// that both sides move whole cache lines.
#pragma once

#include "kernels/tensor/map.h"

namespace tensorad::TENSORAD_TARGET::tensor {

inline constexpr int kTile = 64;

// Rows are contiguous in the result, and columns in the source.
template <class S>
struct Transposition {
  const S* source;
  S* result;
  int64_t rows, columns;
  int64_t column_stride, row_stride;  // in the source, and in the result
  Space<2> batch;

  struct Tile {
    const S* source;
    S* result;
    int rows, columns;
  };

  [[nodiscard]] int64_t tiles() const {
    return batch.items * divide_up(rows, kTile) * divide_up(columns, kTile);
  }

  [[nodiscard]] TENSORAD_INLINE Tile tile(int64_t number) const {
    const int64_t column = number % divide_up(columns, kTile) * kTile;
    number /= divide_up(columns, kTile);
    const int64_t row = number % divide_up(rows, kTile) * kTile;
    const Cursor<2> at = batch.at(number / divide_up(rows, kTile));
    return {source + at.offset[0] + (column * column_stride) + row,
            result + at.offset[1] + (row * row_stride) + column,
            static_cast<int>(smaller<int64_t>(kTile, rows - row)),
            static_cast<int>(smaller<int64_t>(kTile, columns - column))};
  }
};

#ifdef __CUDACC__
// A block owns a tile. The padding puts a column's elements in different banks.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    transpose_kernel(const __grid_constant__ Transposition<S> job) {
  constexpr int kLines = kBlockThreads / kTile;
  __shared__ S held[kTile][kTile + (sizeof(S) == 2 ? 2 : 1)];
  const auto tile = job.tile(blockIdx.x);
  const int along = threadIdx.x % kTile;
  const int first = threadIdx.x / kTile;
  S fetched[kTile / kLines] = {};
  TENSORAD_UNROLL
  for (int i = 0; i < kTile / kLines; ++i) {
    const int column = first + (i * kLines);
    if (column < tile.columns && along < tile.rows)
      fetched[i] = tile.source[(column * job.column_stride) + along];
  }
  TENSORAD_UNROLL
  for (int i = 0; i < kTile / kLines; ++i) held[first + (i * kLines)][along] = fetched[i];
  __syncthreads();
  TENSORAD_UNROLL
  for (int i = 0; i < kTile / kLines; ++i) {
    const int row = first + (i * kLines);
    if (row < tile.rows && along < tile.columns)
      tile.result[(row * job.row_stride) + along] = held[along][row];
  }
}

template <class S>
void run_transposition(const Context& context, const Transposition<S>& job) {
  launch_blocks(context, transpose_kernel<S>, job.tiles(), kBlockThreads, job);
}
#else
// Through a buffer: lines whose stride is a power of two would evict each other from the cache.
template <class S>
void run_transposition(const Context& context, const Transposition<S>& job) {
  constexpr int64_t kTaskTiles = kTaskElements / kTile / kTile;
  context.run_tasks(divide_up(job.tiles(), kTaskTiles), [&](int64_t task) {
    S held[kTile][kTile];
    const int64_t end = smaller(job.tiles(), (task + 1) * kTaskTiles);
    for (int64_t number = task * kTaskTiles; number < end; ++number) {
      const auto tile = job.tile(number);
      for (int column = 0; column < tile.columns; ++column)
        std::memcpy(held[column], tile.source + (column * job.column_stride),
                    tile.rows * sizeof(S));
      for (int row = 0; row < tile.rows; ++row) {
        S* line = tile.result + (row * job.row_stride);
        for (int column = 0; column < tile.columns; ++column) line[column] = held[column][row];
      }
    }
  });
}
#endif

// False if tiles do not suit the call, which is then left undone.
template <class S>
bool copy_by_tiles(const TensorCall& call) {
  constexpr int kLeastSide = 8;
  const auto operands = operands_of<1, 1>(call);
  Space<2> rest(call.sizes, -1, operands.data(), 1);
  int axis = 1;
  while (axis < rest.rank && rest.strides[axis][0] != 1) ++axis;
  if (axis == rest.rank || rest.strides[0][0] <= 1 || rest.items == 0 ||
      smaller(rest.sizes[0], rest.sizes[axis]) < kLeastSide) {
    return false;
  }
  Transposition<S> job{static_cast<const S*>(operands[0].port.data),
                       static_cast<S*>(operands[1].port.data),
                       rest.sizes[axis],
                       rest.sizes[0],
                       rest.strides[0][0],
                       rest.strides[axis][1],
                       rest};
  job.batch.sizes[0] = job.batch.sizes[axis] = 1;
  job.batch.take_steps_of(1);
  run_transposition(call.context, job);
  return true;
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
