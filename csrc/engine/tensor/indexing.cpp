// Floating elements are looked up by the embedding's ops, whose gradient has a fixed order.
#include <tensorad/engine/creation.h>
#include <tensorad/engine/indexing.h>
#include <tensorad/engine/ops.h>

#include "engine/tape/calls.h"
#include "engine/tape/moves.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::checked_axis;
using detail::Library;
using detail::Move;

constexpr Attributes kWithoutPadding{.padding = -1};

Shape with_size(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

// The lines along the axis, as [lines, length, 1].
Tensor as_table(const Tensor& x, int axis) {
  return x.transpose(axis, -1).reshape({with_size(x.shape(), axis, 1).product(), x.size(axis), 1});
}

Tensor sum_at_places(const Tensor& g, int axis, const Tensor& places, const Shape& shape) {
  Shape moved = shape;
  std::swap(moved[axis], moved[moved.rank() - 1]);
  return detail::call(detail::tensor_op<"_embedding_backward">(),
                      {as_table(g, axis), as_table(places, axis).squeeze(-1)}, kWithoutPadding,
                      detail::letters("l", {shape[axis]}))[0]
      .reshape(moved)
      .transpose(axis, -1);
}

// As int64 on x's device, counted from the start.
Tensor checked_places(const char* label, const Tensor& x, int axis, const Tensor& indices) {
  const Tensor wide = detail::as_int64(label, indices);
  const int64_t length = x.size(axis);
  if (indices.device().is_cpu() || !is_floating(x.dtype()) || length == 0) {
    for (const int64_t index : wide.to_vector<int64_t>()) {
      if (index >= -length && index < length) continue;
      fail(Fault::kIndex, label, ": index ", index, " is out of range for axis ", axis,
           " of shape ", x.shape());
    }
  }
  return (wide + (lt(wide, 0) * length)).to(x.device());
}

class CatNode final : public detail::Node {
 public:
  CatNode(int axis, std::vector<int64_t>&& bounds) noexcept
      : axis_(axis), bounds_(std::move(bounds)) {}

  [[nodiscard]] std::string_view name() const override {
    return detail::kMoveNames[static_cast<int>(Move::kCat)];
  }
  void run(const detail::Step& step) override {
    for (size_t i = 0; i < edges.size(); ++i) {
      if (step.needs(i))
        step.gradients[i] = step.given[0].slice(axis_, {bounds_[i], bounds_[i + 1]});
    }
  }

 private:
  int axis_;
  std::vector<int64_t> bounds_;
};

}  // namespace

Tensor detail::as_int64(const char* label, const Tensor& indices) {
  if (indices.dtype() != Dtype::kInt64 && indices.dtype() != Dtype::kInt32)
    fail(Fault::kType, label, ": indices must be int64 or int32, but are ",
         name_of(indices.dtype()));
  return indices.to(Dtype::kInt64);
}

Tensor detail::gather_unchecked(const Tensor& x, int axis, const Tensor& places) {
  Tensor result = Library::empty(places.shape(), x.dtype(), x.device());
  const Tensor starts =
      view_of(x, with_size(x.shape(), axis, std::min<int64_t>(x.size(axis), 1)), x.strides());
  map_elements(ElementOp::kGather, places.shape(), starts, places, result, x.size(axis),
               x.stride(axis));
  const auto gradient = [axis, shape = x.shape()](const Tensor& g, const Tensor& saved) {
    return sum_at_places(g, axis, saved, shape);
  };
  return recorded(Move::kGather, std::move(result), x, gradient, places);
}

Tensor detail::scatter(const Tensor& x, int axis, const Tensor& places, const Shape& shape) {
  Tensor result = zeros(shape, options_of(x));
  map_elements(ElementOp::kScatter, places.shape(), x, places, result.slice(axis, {0, 1}),
               shape[axis], result.stride(axis));
  const auto gradient = [axis](const Tensor& g, const Tensor& saved) {
    return gather_unchecked(g, axis, saved);
  };
  return recorded(Move::kScatter, std::move(result), x, gradient, places);
}

Tensor cat(const Tensors& parts, int64_t dim) {
  if (parts.empty() || parts[0].dim() == 0)
    fail(Fault::kValue, "engine.cat: it takes one or more tensors that have an axis");
  const Tensor& first = parts[0];
  const int axis = checked_axis("engine.cat", dim, first.dim());
  std::vector<int64_t> bounds{0};
  for (const Tensor& x : parts) {
    if (x.dim() != first.dim() || with_size(x.shape(), axis, first.size(axis)) != first.shape() ||
        x.dtype() != first.dtype() || x.device() != first.device()) {
      fail(Fault::kValue, "engine.cat: parts may differ only along axis ", axis, ", but part 0 is ",
           name_of(first.dtype()), " of shape ", first.shape(), " on ", first.device(),
           " and part ", bounds.size() - 1, " is ", name_of(x.dtype()), " of shape ", x.shape(),
           " on ", x.device());
    }
    bounds.push_back(bounds.back() + x.size(axis));
    detail::checked_count({bounds.back()}, x.dtype(), x.device());
  }
  Tensor result = empty(with_size(first.shape(), axis, bounds.back()), options_of(first));
  for (size_t i = 0; i < parts.size(); ++i)
    detail::copy_into(result.slice(axis, {bounds[i], bounds[i + 1]}), parts[i]);
  if (std::ranges::none_of(parts, detail::is_recorded)) return result;
  const auto node = detail::Node::make<CatNode>(parts.size(), 0, 1, axis, std::move(bounds));
  for (size_t i = 0; i < parts.size(); ++i) node->edges[i].connect(parts[i]);
  node->adopt(result, 0);
  return result;
}

Tensor stack(const Tensors& parts, int64_t dim) {
  if (parts.empty()) fail(Fault::kValue, "engine.stack: it takes one or more tensors");
  const int axis = checked_axis("engine.stack", dim, parts[0].dim() + 1);
  Tensors layers;
  for (const Tensor& x : parts) {
    if (x.shape() != parts[0].shape()) {
      fail(Fault::kValue, "engine.stack: parts must have one shape, but have ", parts[0].shape(),
           " and ", x.shape());
    }
    layers.push_back(x.unsqueeze(axis));
  }
  return cat(layers, axis);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& indices) {
  const int axis = checked_axis("engine.index_select", dim, x.dim());
  const Tensor places = checked_places("engine.index_select", x, axis, indices);
  const Shape before = x.shape().part(0, axis);
  const Shape after = x.shape().part(axis + 1);
  const Tensor table = x.reshape({before.product(), x.size(axis), after.product()});
  const Tensor lines = places.reshape({1, places.numel()}).expand({before.product(), -1});
  const Tensor found =
      is_floating(x.dtype())
          ? detail::call(detail::tensor_op<"_embedding">(), {table, lines}, kWithoutPadding)[0]
          : detail::gather_unchecked(table, 1,
                                     lines.unsqueeze(2).expand({-1, -1, after.product()}));
  return found.reshape(before.then(places.shape()).then(after));
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& indices) {
  const int axis = checked_axis("engine.gather", dim, x.dim());
  if (indices.dim() != x.dim() || with_size(indices.shape(), axis, x.size(axis)) != x.shape()) {
    fail(Fault::kValue, "engine.gather: the shapes may differ only along axis ", axis, ", but are ",
         x.shape(), " and ", indices.shape());
  }
  return detail::gather_unchecked(x, axis, checked_places("engine.gather", x, axis, indices));
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  if (mask.dtype() != Dtype::kBool)
    fail(Fault::kType, "engine.masked_select: the mask must be bool, but is ",
         name_of(mask.dtype()));
  const Shape shape = broadcast(x.shape(), mask.shape());
  std::vector<int64_t> places;
  for (int64_t place = 0; const int32_t is_set : mask.expand(shape).to_vector<int32_t>()) {
    if (is_set != 0) places.push_back(place);
    ++place;
  }
  return index_select(x.expand(shape).reshape({shape.product()}), 0, tensor(places));
}

}  // namespace tensorad::engine
