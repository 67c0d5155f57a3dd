// The CPU's scans. A task takes whole rows, or a strip of columns.
#pragma once

#include "kernels/tensor/scan.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
TENSORAD_OUTLINE void scan_row(const Scan scan, int64_t row) {
  using T = Real<S>;
  const int64_t width = scan.lines.width;
  const int64_t chunks = divide_up(width, kChunk<S>);
  double sum = 0;
  if constexpr (std::same_as<S, T>) {
    const T* x = static_cast<const T*>(scan.input.data) + (row * width);
    T* sums = static_cast<T*>(scan.output.data) + (row * width);
    for (int64_t i = 0; i < width; ++i)
      sums[scan.placed(i, width)] = static_cast<T>(sum += x[scan.placed(i, width)]);
    return;
  }
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const int64_t first = scan.placed(chunk, chunks) * kChunk<S>;
    const auto count = static_cast<int>(smaller<int64_t>(kChunk<S>, width - first));
    Lanes<T> x = fetch<S, S>(scan.input, (row * width) + first, 1, count);
    for (int i = 0; i < count; ++i) {
      const auto place = static_cast<int>(scan.placed(i, count));
      set_lane(x, place, static_cast<T>(sum += lane(x, place)));
    }
    store<S, S>(scan.output, (row * width) + first, 1, count, &x);
  }
}

template <class S>
TENSORAD_OUTLINE void scan_strip(const Scan scan, int64_t outer, int64_t first) {
  using T = Real<S>;
  const auto [unused, width, inner] = scan.lines;
  const int64_t columns = smaller(inner - first, int64_t{kStripItems} * kChunk<S>);
  Wide<T> sums[kStripItems] = {};
  for (int64_t i = 0; i < width; ++i) {
    const int64_t start = (((outer * width) + scan.placed(i, width)) * inner) + first;
    for (int64_t column = 0; column < columns; column += kChunk<S>) {
      const auto count = static_cast<int>(smaller<int64_t>(kChunk<S>, columns - column));
      Wide<T>& sum = sums[column / kChunk<S>];
      sum += convert<double>(fetch<S, S>(scan.input, start + column, 1, count));
      const Lanes<T> rounded = convert<T>(sum);
      store<S, S>(scan.output, start + column, 1, count, &rounded);
    }
  }
}

template <class S>
void run_scan(const Context& context, const Scan& scan) {
  constexpr int64_t kStrip = int64_t{kStripItems} * kChunk<S>;
  const Lines& lines = scan.lines;
  const int64_t strips = divide_up(lines.inner, kStrip);
  const int64_t items = lines.outer * strips;
  const int64_t each = divide_up(kTaskElements, lines.width * smaller(lines.inner, kStrip));
  context.run_tasks(divide_up(items, each), [&](int64_t task) {
    for (int64_t item = task * each; item < smaller(items, (task + 1) * each); ++item) {
      if (lines.inner == 1) {
        scan_row<S>(scan, item);
      } else {
        scan_strip<S>(scan, item / strips, item % strips * kStrip);
      }
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
