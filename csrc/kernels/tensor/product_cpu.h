// The CPU's side of product.h. A task owns a tile of the result. For each stretch of the depth it
// packs both factors, and sweeps a patch of sums that stays in registers over them.
#pragma once

#include <algorithm>

#include "kernels/tensor/product_small_cpu.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
class ProductTile {
  using T = Real<S>;
  using V = Lanes<T>;
  // Three quarters of the registers hold sums.
  static constexpr int kPatchRows = kRegisterBytes == 64 ? 12 : 6;
  static constexpr int kPatchColumns = 2 * kChunk<S>;
  static constexpr int kDepth = kStretch<T>;
  static constexpr int kPitch = kDepth + kChunk<S>;  // of a's rows, which so share no cache sets

 public:
  static constexpr int kHeight = 192;
  static constexpr int kBreadth = 512;

  // The buffers, in numbers.
  struct Layout {
    int64_t height, breadth, depth;

    explicit Layout(const Product& job)
        : height(divide_up(smaller<int64_t>(job.a.lines, kHeight), kPatchRows) * kPatchRows),
          breadth(divide_up(smaller<int64_t>(job.b.lines, kBreadth), kPatchColumns) *
                  kPatchColumns),
          depth(smaller<int64_t>(job.depth, kDepth)) {}

    [[nodiscard]] int64_t size() const { return (height * (breadth + kPitch)) + (breadth * depth); }
  };

  ProductTile(const Product& job, T* buffer)
      : job_(job),
        layout_(job),
        sums_(buffer),
        columns_(sums_ + (layout_.height * layout_.breadth)),
        rows_(columns_ + (layout_.breadth * layout_.depth)) {
    std::fill_n(columns_, layout_.size() - (columns_ - sums_), T(0));
  }

  void run(const Product::Corner& at) {
    const auto height = static_cast<int>(smaller<int64_t>(kHeight, job_.a.lines - at.row));
    const auto breadth = static_cast<int>(smaller<int64_t>(kBreadth, job_.b.lines - at.column));
    std::fill_n(sums_, layout_.height * layout_.breadth, T(0));
    for (int64_t first = 0; first < job_.depth; first += kDepth) {
      const auto depth = static_cast<int>(smaller<int64_t>(kDepth, job_.depth - first));
      pack(job_.a, start_of(job_.a, at.sample, at.row, first), height, depth, kPitch, 1,
           [&](int line) { return rows_ + (line * kPitch); });
      if (job_.normalises()) normalise(at.row, height, first, depth);
      pack(job_.b, start_of(job_.b, at.sample, at.column, first), breadth, depth, 1, kPatchColumns,
           [&](int line) { return panel(line) + (line % kPatchColumns); });
      for (int column = 0; column < breadth; column += kPatchColumns) {
        for (int row = 0; row < height; row += kPatchRows)
          add_patch(rows_ + (row * kPitch), panel(column), depth, sums_of(row, column));
      }
    }
    for (int row = 0; row < height; ++row) {
      for (int column = 0; column < breadth; column += kChunk<S>) {
        const Product::Corner own{at.sample, at.row + row, at.column + column};
        const int count = smaller(kChunk<S>, breadth - column);
        V sums = load(sums_of(row, column));
        job_.add_bias<S>(own, count, &sums);
        job_.activate<S>(&sums);
        if (job_.widens()) {
          store<T, T>(job_.result, job_.place(own), 1, count, &sums);
        } else {
          store<S, S>(job_.result, job_.place(own), 1, count, &sums);
        }
      }
    }
  }

 private:
  static int64_t start_of(const Factor& x, int64_t sample, int64_t line, int64_t first) {
    return (sample * x.batch_stride) + (line * x.line_stride) + (first * x.depth_stride);
  }

  // The packed columns of a patch, [depth, kPatchColumns].
  [[nodiscard]] T* panel(int column) const {
    return columns_ + (column / kPatchColumns * kPatchColumns * layout_.depth);
  }

  // The sums are in panels too.
  [[nodiscard]] T* sums_of(int row, int column) const {
    const int64_t first = column / kPatchColumns * layout_.height;
    return sums_ + ((first + row) * kPatchColumns) + (column % kPatchColumns);
  }

  [[gnu::always_inline]] static V load(const T* data) {
    V x;
    std::memcpy(&x.v, data, sizeof(x));
    return x;
  }

  // It reads along memory. target(line) is where a line starts, and the steps are the target's.
  template <class Target>
  static void pack(const Factor& x, int64_t start, int lines, int depth, int line_step,
                   int depth_step, Target target) {
    const auto move = [&, port = x.port](int line, int k, int64_t stride, int step, int left) {
      const int count = smaller(kChunk<S>, left);
      const V chunk = fetch<S, S>(port, start + start_of(x, 0, line, k), stride, count);
      store<T, T>({target(line)}, int64_t{k} * depth_step, step, count, &chunk);
    };
    if (x.runs_deep()) {
      for (int line = 0; line < lines; ++line) {
        for (int k = 0; k < depth; k += kChunk<S>)
          move(line, k, x.depth_stride, depth_step, depth - k);
      }
    } else {
      for (int k = 0; k < depth; ++k) {
        for (int line = 0; line < lines; line += kChunk<S>)
          move(line, k, x.line_stride, line_step, lines - line);
      }
    }
  }

  // The packed rows.
  void normalise(int64_t top, int height, int64_t first, int depth) {
    const auto norm = job_.norm.as<T>();
    for (int row = 0; row < height; ++row) {
      const V mean = norm.means[top + row];
      const V scale = norm.scales[top + row];
      for (int k = 0; k < depth; k += kChunk<S>) {
        T* place = rows_ + (row * kPitch) + k;
        const V x = normalised(load(place), mean, scale, load(norm.weights + first + k),
                               load(norm.biases + first + k));
        std::memcpy(place, &x.v, sizeof(x));
      }
    }
  }

  [[gnu::noinline, gnu::flatten]] static void add_patch(const T* rows, const T* columns, int depth,
                                                        T* sums) {
    V patch[kPatchRows][2];
    for (const T* end = rows + depth; rows < end; ++rows, columns += kPatchColumns) {
      const V left = load(columns);
      const V right = load(columns + kChunk<S>);
      unrolled<kPatchRows>([&]<int kRow> {
        const V factor = rows[int64_t{kRow} * kPitch];
        patch[kRow][0] += factor * left;
        patch[kRow][1] += factor * right;
      });
    }
    unrolled<2 * kPatchRows>([&]<int kI> {
      const V total = load(sums + (kI * kChunk<S>)) + patch[kI / 2][kI % 2];
      std::memcpy(sums + (kI * kChunk<S>), &total.v, sizeof(total));
    });
  }

  const Product& job_;
  Layout layout_;
  T* sums_;
  T* columns_;
  T* rows_;
};

template <class S>
void run_product(const Context& context, const Product& job) {
  using Tile = ProductTile<S>;
  constexpr int64_t kMostTeams = 64;
  constexpr int64_t kTaskProducts = 1 << 20;
  if constexpr (std::floating_point<S>) {
    if (SmallProduct<S>::suits(job)) {
      SmallProduct<S>(context, job).run();
      return;
    }
  }
  const typename Tile::Layout layout(job);
  const int64_t tiles = job.tiles(Tile::kHeight, Tile::kBreadth);
  const int64_t each = layout.height * layout.breadth * larger<int64_t>(job.depth, 1);
  const int64_t teams = smaller(divide_up(tiles, divide_up(kTaskProducts, each)), kMostTeams);
  auto* buffers = context.allocate<Real<S>>(teams * layout.size());
  context.run_tasks(teams, [&](int64_t team) {
    Tile tile(job, buffers + (team * layout.size()));
    for (int64_t number = team; number < tiles; number += teams)
      tile.run(job.corner(number, Tile::kHeight, Tile::kBreadth));
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
