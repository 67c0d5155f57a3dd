#include <numeric>

#include "engine/pricing/book.h"
#include "kernels/bonds/operands.h"

namespace tensorad::engine::detail {

using book::kSliceWidth;

Layout::Layout(const std::vector<int64_t>& counts) : order(counts.size()), slices{0} {
  // Bonds are sorted within windows: little padding, and results are scattered only locally.
  constexpr int64_t kWindow = 8192;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t bond) { return std::tuple(bond / kWindow, -counts[bond], bond); });
  for (size_t lane = 0; lane < order.size(); lane += kSliceWidth)
    slices.push_back(slices.back() + counts[order[lane]]);
}

int64_t Layout::slots() const { return slices.back() * kSliceWidth; }

void Layout::for_each_slot(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
  for (int64_t lane = 0; lane < std::ssize(order); ++lane) {
    const int64_t first = slices[lane / kSliceWidth];
    for (int64_t row = first; row < slices[(lane / kSliceWidth) + 1]; ++row)
      visit((row * kSliceWidth) + (lane % kSliceWidth), order[lane], row - first);
  }
}

Tensor Layout::bounds(const std::vector<double>& amounts, Device device) const {
  const auto repeats = [&](int64_t row) {
    const double* own = amounts.data() + (row * kSliceWidth);
    return std::equal(own, own + kSliceWidth, own - kSliceWidth);
  };
  std::vector<int64_t> all;
  for (size_t slice = 0; slice + 1 < slices.size(); ++slice) {
    int64_t row = amounts.empty() ? slices[slice] : std::min(slices[slice] + 2, slices[slice + 1]);
    while (!amounts.empty() && row < slices[slice + 1] && repeats(row)) ++row;
    all.insert(all.end(), {slices[slice], row});
  }
  all.push_back(slices.back());
  return tensor(all, {Dtype::kInt64, device});
}

}  // namespace tensorad::engine::detail
