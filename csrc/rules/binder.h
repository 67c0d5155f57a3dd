// From a pricing op's tensors to the views of its Call.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/dtype.h"
#include "rules/library.h"
#include "rules/shapes.h"

namespace tensorad {

// It keeps alive the copies that it had to make.
template <class L>
class Binder {
 public:
  using Tensor = typename L::Tensor;

  Binder(const Op& op, const Arguments<Tensor>& arguments, const Shapes<int64_t>& shapes,
         Dtype dtype, bool on_host)
      : shapes_(shapes),
        dtype_(dtype),
        on_host_(on_host),
        pointwise_(op.function->axes.empty()),
        outer_rank_(std::ssize(shapes.batch())) {
    if (!pointwise_) return;
    // A pointwise op runs as one flat row if it can, and otherwise row by row of its last axis.
    const bool flat = std::ranges::all_of(op.tensors, [&](const Slot& slot) {
      const Tensor& tensor = arguments[slot];
      return !tensor.defined() || merged_stride(tensor, shapes.batch(), 0, outer_rank_);
    });
    outer_rank_ = flat ? 0 : outer_rank_ - 1;
  }

  void describe(Call& call) const {
    const Sizes batch = shapes_.batch();
    call.batch = product(batch.first(outer_rank_));
    for (int axis = 0; axis < kMaxAxes; ++axis) call.extent[axis] = shapes_.extent(axis);
    if (pointwise_) call.extent[0] = product(batch.subspan(outer_rank_));
  }

  // A view of the tensor, or of a copy if its dtype or strides do not suit the kernels.
  View bind(Tensor tensor, const Operand& operand) {
    if (!tensor.defined()) return {};
    if (tensor.numel() == 0) return {.present = true};
    if (operand.kind == Kind::kReal && L::dtype(tensor) != dtype_)
      tensor = keep(L::cast(tensor, dtype_));
    if (!on_host_ && is_host_scalar(tensor)) return constant(tensor);

    const std::vector<int64_t> full = shapes_.of(operand);
    std::optional<View> view = view_of(tensor, full, operand);
    if (!view && (!tensor.is_contiguous() || operand.is(kPackets)))  // a copy is aligned too
      view = view_of(keep(L::copy(tensor)), full, operand);
    if (!view) view = view_of(keep(L::dense(tensor, full)), full, operand);
    return view.value_or(View{});  // only an empty batch leaves it unset, and that is not launched
  }

 private:
  using Sizes = std::span<const int64_t>;

  static int64_t product(Sizes sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
  }

  // The one stride that walks dimensions [begin, end) of a tensor, broadcast to `full`, in
  // row-major order. Dimensions are numbered as in `full`; the tensor has the last ones.
  static std::optional<int64_t> merged_stride(const Tensor& tensor, Sizes full, int64_t begin,
                                              int64_t end) {
    const int64_t missing = std::ssize(full) - tensor.dim();
    int64_t stride = 0;
    int64_t span = 1;
    for (int64_t dim = end - 1; dim >= begin; --dim) {
      if (full[dim] == 1) continue;
      const bool broadcast = dim < missing || tensor.size(dim - missing) == 1;
      const int64_t own = broadcast ? 0 : tensor.stride(dim - missing);
      if (span == 1) stride = own;
      if (own < 0 || own != stride * span) return std::nullopt;
      span *= full[dim];
    }
    return stride;
  }

  [[nodiscard]] std::optional<View> view_of(const Tensor& tensor, Sizes full,
                                            const Operand& operand) const {
    const auto batch_stride = merged_stride(tensor, full, 0, outer_rank_);
    const auto stride = merged_stride(tensor, full, outer_rank_, std::ssize(full));
    if (!batch_stride || !stride) return std::nullopt;
    const bool may_repeat = !operand.is(kDense) || product(full.subspan(outer_rank_)) == 1;
    if (*stride != 1 && (*stride != 0 || !may_repeat)) return std::nullopt;
    void* data = L::data(tensor);
    const auto addresses = reinterpret_cast<uintptr_t>(data) | (*batch_stride * size_of(dtype_));
    if (operand.is(kPackets) && addresses % 16 != 0) return std::nullopt;
    return View{data, *batch_stride, *stride, 0, 0, true};
  }

  static View constant(const Tensor& scalar) {
    View view{.present = true};
    const void* data = L::data(scalar);
    if (L::dtype(scalar) == Dtype::kInt64) {
      view.index_constant = *static_cast<const int64_t*>(data);
    } else if (L::dtype(scalar) == Dtype::kInt32) {
      view.index_constant = *static_cast<const int32_t*>(data);
    } else if (L::dtype(scalar) == Dtype::kFloat32) {
      view.real_constant = *static_cast<const float*>(data);
    } else {
      view.real_constant = *static_cast<const double*>(data);
    }
    return view;
  }

  Tensor keep(Tensor tensor) { return kept_.emplace_back(std::move(tensor)); }

  const Shapes<int64_t>& shapes_;
  Dtype dtype_;
  bool on_host_;
  bool pointwise_;
  int64_t outer_rank_;  // the leading dimensions that make a Call's rows
  std::vector<Tensor> kept_;
};

}  // namespace tensorad
