// A CPU product that is too small to repay packing `a`, which is read where it lies. One thread
// packs up to two registers' width of `b`, and goes down the result a patch at a time.
#pragma once

#include "kernels/tensor/product.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Every CPU product adds the depth in stretches of this length, so its size does not change a sum.
template <class T>
inline constexpr int kStretch = 1024 / sizeof(T);

template <class T>
class SmallProduct {
  using V = Lanes<T>;
  static constexpr int kRows = kRegisterBytes == 64 ? 8 : 4;
  static constexpr int64_t kLanes = kChunk<T>;

 public:
  static bool suits(const Product& job) {
    constexpr double kMostProducts = 1 << 20;
    const auto padded = static_cast<double>(job.batch * job.a.lines * (job.b.lines + kLanes));
    return !job.normalises() && job.depth > 0 && job.depth <= 16 * kStretch<T> &&
           padded * static_cast<double>(job.depth) <= kMostProducts;
  }

  SmallProduct(const Context& context, const Product& job)
      : job_(job), panel_(context.allocate<T>(2 * kLanes * job.depth)) {}

  void run() const {
    for (int64_t sample = 0; sample < job_.batch; ++sample) {
      for (int64_t column = 0; column < job_.b.lines; column += 2 * kLanes) {
        const auto width = static_cast<int>(smaller<int64_t>(2 * kLanes, job_.b.lines - column));
        if (width > kLanes) {
          run_columns<2>({sample, 0, column}, width);
        } else {
          run_columns<1>({sample, 0, column}, width);
        }
      }
    }
  }

 private:
  template <int kAcross>
  using Patch = V[kRows][kAcross];

  template <int kAcross>
  [[gnu::noinline, gnu::flatten]] void run_columns(const Product::Corner top, int width) const {
    const Product job = job_;  // which no store can change
    V bias[kAcross];
    unrolled<kAcross>([&]<int kI> {
      const int count = smaller<int>(kLanes, width - (kI * kLanes));
      pack(top.sample, top.column + (kI * kLanes), count, panel_ + (kI * kLanes), kAcross * kLanes);
      job.add_bias<T>({top.sample, 0, top.column + (kI * kLanes)}, count, bias + kI);
    });
    T* result = static_cast<T*>(job.result.data) + job.place(top);
    for (int64_t row = 0; row < job.a.lines; row += kRows) {
      Patch<kAcross> sums;
      find_patch<kAcross>(top.sample, row, sums);
      // With constant indices throughout, the sums stay in registers.
      unrolled<kRows>([&]<int kRow> {
        if (row + kRow >= job.a.lines) return;
        unrolled<kAcross>([&]<int kI> {
          V total = sums[kRow][kI] + bias[kI];
          job.activate<T>(&total);
          store_first(result + (kI * kLanes), smaller<int>(kLanes, width - (kI * kLanes)), total);
        });
        result += job.b.lines;
      });
    }
  }

  void pack(int64_t sample, int64_t column, int count, T* target, int pitch) const {
    const Factor b = job_.b;
    const T* source =
        static_cast<const T*>(b.port.data) + (sample * b.batch_stride) + (column * b.line_stride);
    for (int64_t k = job_.depth; k > 0; --k, source += b.depth_stride, target += pitch) {
      const V line = b.line_stride == 1 ? load_first(source, count) : V(0);
      std::memcpy(target, &line.v, sizeof(line));
      for (int i = 0; b.line_stride != 1 && i < count; ++i) target[i] = source[i * b.line_stride];
    }
  }

  // Rows beyond the last repeat it.
  template <int kAcross>
  [[gnu::always_inline, gnu::flatten]] void find_patch(int64_t sample, int64_t row,
                                                       Patch<kAcross>& sums) const {
    const Factor& a = job_.a;
    const T* lines[kRows];
    unrolled<kRows>([&]<int kRow> {
      lines[kRow] = static_cast<const T*>(a.port.data) + (sample * a.batch_stride) +
                    (smaller(row + kRow, a.lines - 1) * a.line_stride);
    });
    const T* columns = panel_;
    const int64_t step = a.depth_stride;
    for (int64_t left = job_.depth, offset = 0; left > 0; left -= kStretch<T>) {
      Patch<kAcross> patch;
      for (auto k = smaller<int64_t>(left, kStretch<T>); k > 0; --k, offset += step) {
        unrolled<kAcross>([&]<int kI> {
          V column;
          std::memcpy(&column.v, columns, sizeof(column));
          columns += kLanes;
          unrolled<kRows>([&]<int kRow> { patch[kRow][kI] += V(lines[kRow][offset]) * column; });
        });
      }
      unrolled<kRows * kAcross>(
          [&]<int kI> { sums[kI / kAcross][kI % kAcross] += patch[kI / kAcross][kI % kAcross]; });
    }
  }

  const Product& job_;
  T* panel_;  // [depth, columns]
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
