// Views and differentiable copies.
#include <numeric>

#include "engine/tape/moves.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::checked_axis;
using detail::Library;
using detail::Move;
using detail::recorded;
using detail::view_of;

// The backward pass itself sums a gradient over broadcast axes, and converts it.
constexpr auto kAsGiven = [](const Tensor& g) { return g; };

Tensor stepped(const Tensor& x, int axis, int64_t start, int64_t count, int64_t step) {
  Shape shape = x.shape();
  Shape strides = x.strides();
  shape[axis] = count;
  if (count > 1) strides[axis] *= step;
  return recorded(Move::kSlice, view_of(x, shape, strides, start * x.stride(axis)), x,
                  [whole = x.shape(), axis, start, step](const Tensor& g) {
                    return detail::embed(g, whole, axis, start, step);
                  });
}

// From the last, each new axis takes its elements from a run of old axes that walk as one.
std::optional<Shape> strides_in(const Tensor& x, const Shape& shape) {
  if (x.is_contiguous()) return detail::row_major_strides(shape);
  Shape strides = shape;
  int old = x.dim();
  int64_t left = 1;
  int64_t stride = 1;
  for (int axis = shape.rank(); axis-- > 0;) {
    while (left % shape[axis] != 0) {
      if (x.size(--old) == 1) continue;
      if (left == 1) stride = x.stride(old);
      if (x.stride(old) != stride * left) return std::nullopt;
      left *= x.size(old);
    }
    strides[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return strides;
}

Shape with_free_size(const Tensor& x, const Shape& given) {
  Shape shape = given;
  int64_t* free = std::ranges::find(shape, -1);
  if (free != shape.end()) *free = 1;
  const bool has_sizes = std::ranges::all_of(shape, [](int64_t size) { return size >= 0; });
  const int64_t count = has_sizes ? detail::checked_count(shape, Dtype::kBool, x.device()) : -1;
  if (free != shape.end() ? count <= 0 || x.numel() % count != 0 : count != x.numel()) {
    fail(Fault::kValue, "engine.Tensor.reshape: a tensor of shape ", x.shape(), " cannot take ",
         given);
  }
  if (free != shape.end()) *free = x.numel() / count;
  return shape;
}

}  // namespace

int detail::checked_axis(std::string_view label, int64_t axis, int rank) {
  rank = std::max(rank, 1);
  if (axis < -rank || axis >= rank)
    fail(Fault::kIndex, label, ": dim must be from ", -rank, " to ", rank - 1, ", but is ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Tensor detail::embed(const Tensor& x, const Shape& shape, int axis, int64_t start, int64_t step) {
  const int64_t count = x.size(axis);
  Tensor result = Library::empty(shape, x.dtype(), x.device());
  Library::fill(result, 0);
  copy_into(stepped(result, axis, start, count, step), x);
  return recorded(Move::kEmbed, std::move(result), x,
                  [=](const Tensor& g) { return stepped(g, axis, start, count, step); });
}

Tensor Tensor::slice(int64_t axis, const Slice& range) const {
  const int64_t length = size(axis);
  if (range.step == 0) fail(Fault::kValue, "engine.Tensor.slice: step must not be 0");
  const int64_t step = std::clamp(range.step, -length - 1, length + 1);
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + length;
  const auto place = [&](std::optional<int64_t> given, int64_t absent) {
    return given ? std::clamp(*given < 0 ? *given + length : *given, low, high) : absent;
  };
  const int64_t start = place(range.start, step > 0 ? low : high);
  const int64_t distance = (place(range.stop, step > 0 ? high : low) - start) * (step > 0 ? 1 : -1);
  const int64_t count = distance <= 0 ? 0 : ((distance - 1) / std::abs(step)) + 1;
  return stepped(*this, static_cast<int>(place_of(axis)), count > 0 ? start : 0, count, step);
}

Tensor Tensor::select(int64_t axis, int64_t index) const {
  const int64_t length = size(axis);
  if (index < -length || index >= length) {
    fail(Fault::kIndex, "engine.Tensor.select: index ", index, " is out of range for axis ", axis,
         " of shape ", shape());
  }
  const int64_t start = index < 0 ? index + length : index;
  return stepped(*this, static_cast<int>(place_of(axis)), start, 1, 1).squeeze(axis);
}

Tensor Tensor::permute(const Shape& axes) const {
  Shape sizes = shape();
  Shape steps = strides();
  Shape inverse = shape();
  int seen = 0;
  for (int i = 0; i < dim() && axes.rank() == dim(); ++i) {
    const int axis = checked_axis("engine.Tensor.permute", axes[i], dim());
    seen |= 1 << axis;
    sizes[i] = size(axis);
    steps[i] = stride(axis);
    inverse[axis] = i;
  }
  if (axes.rank() != dim() || seen != (1 << dim()) - 1) {
    fail(Fault::kValue, "engine.Tensor.permute: it must name each of ", dim(),
         " axes once, but got ", axes);
  }
  return recorded(Move::kPermute, view_of(*this, sizes, steps), *this,
                  [inverse](const Tensor& g) { return g.permute(inverse); });
}

Tensor Tensor::transpose(int64_t a, int64_t b) const {
  Shape axes = shape();
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[checked_axis("engine.Tensor.transpose", a, dim())],
            axes[checked_axis("engine.Tensor.transpose", b, dim())]);
  return permute(axes);
}

Tensor Tensor::reshape(const Shape& sizes) const {
  const Shape own = with_free_size(*this, sizes);
  const std::optional<Shape> steps = strides_in(*this, own);
  Tensor result = steps ? view_of(*this, own, *steps) : Library::copy(*this);
  if (!steps) Library::set_shape(result, own);
  return recorded(Move::kReshape, std::move(result), *this,
                  [before = shape()](const Tensor& g) { return g.reshape(before); });
}

Tensor Tensor::squeeze(int64_t axis) const {
  if (size(axis) != 1) {
    fail(Fault::kValue, "engine.Tensor.squeeze: axis ", axis,
         " must have size 1, but the shape is ", shape());
  }
  const auto place = static_cast<int>(place_of(axis));
  return reshape(shape().part(0, place).then(shape().part(place + 1)));
}

Tensor Tensor::unsqueeze(int64_t axis) const {
  const int place = checked_axis("engine.Tensor.unsqueeze", axis, dim() + 1);
  return reshape(shape().part(0, place).then({1}).then(shape().part(place)));
}

Tensor Tensor::expand(const Shape& sizes) const {
  Shape own = sizes;
  for (int back = 1; back <= std::min(dim(), own.rank()); ++back) {
    if (own[own.rank() - back] == -1) own[own.rank() - back] = size(-back);
  }
  const Shape steps = detail::broadcast_strides("engine.Tensor.expand", *this, own);
  return recorded(Move::kExpand, view_of(*this, own, steps), *this, kAsGiven);
}

Tensor Tensor::clone() const {
  return recorded(Move::kCopy, Library::copy(*this), *this, kAsGiven);
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::to(Dtype target) const {
  return target == dtype() ? *this
                           : recorded(Move::kCast, Library::cast(*this, target), *this, kAsGiven);
}

Tensor Tensor::to(Device target) const {
  if (target == device()) return *this;
  return recorded(Move::kTransfer, Library::converted(*this, shape(), dtype(), target), *this,
                  kAsGiven);
}

}  // namespace tensorad::engine
