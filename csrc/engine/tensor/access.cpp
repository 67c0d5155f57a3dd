// Reading a tensor's elements, and writing them in place.
#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/ops.h>

#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::Library;

// The first byte, and the one after the last.
std::pair<const std::byte*, const std::byte*> extent_of(const Tensor& x) {
  int64_t low = 0;
  int64_t high = 1;
  for (int axis = 0; axis < x.dim(); ++axis)
    (x.stride(axis) < 0 ? low : high) += x.stride(axis) * (x.size(axis) - 1);
  return {x.state().data + (low * size_of(x.dtype())),
          x.state().data + (high * size_of(x.dtype()))};
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.device() != b.device() || a.numel() == 0 || b.numel() == 0) return false;
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  return std::less()(a_begin, b_end) && std::less()(b_begin, a_end);
}

// In order of stride, each axis must step over all of those before it.
bool may_repeat_elements(const Tensor& x) {
  if (x.is_contiguous()) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (x.size(axis) > 1) axes.emplace_back(std::abs(x.stride(axis)), x.size(axis));
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return true;
    reach += stride * (size - 1);
  }
  return false;
}

void check_write(const char* label, const Tensor& target, const Tensor& source) {
  if (is_recording() && (target.requires_grad() || (source.defined() && source.requires_grad()))) {
    fail(Fault::kUnsupported, label, ": a write in place is not recorded, but the ",
         target.requires_grad() ? "target" : "source",
         " requires a gradient; write under NoGrad, or detach it");
  }
  if (may_repeat_elements(target)) {
    fail(Fault::kValue, label, ": the target's elements share memory, with shape ", target.shape(),
         " and strides ", target.strides());
  }
  if (source.defined()) detail::broadcast_strides(label, source, target.shape());
}

// x = formula(x, other), in one pass where the layouts allow it.
template <class OutOfPlace>
void update(const char* label, const TensorOp& formula, const Tensor& x, const Numeric& other,
            double parameter, OutOfPlace out_of_place) {
  const Tensor& y = other.tensor;
  check_write(label, x, y);
  if (x.is_contiguous() && is_floating(x.dtype()) &&
      (!y.defined() || (y.dtype() == x.dtype() && y.device() == x.device() &&
                        !y.state().has_negative_stride && !may_overlap(x, y)))) {
    x.state().storage->note_write();
    detail::map_into(formula, x, x, other, parameter);
    return;
  }
  const Tensor result = out_of_place();
  detail::check_receives(label, x.dtype(), result.dtype());
  x.copy_(result);
}

}  // namespace

void detail::check_receives(const char* label, Dtype target, Dtype result) {
  const auto kind = [](Dtype own) { return std::pair(is_floating(own), own != Dtype::kBool); };
  if (kind(result) <= kind(target)) return;
  fail(Fault::kType, label, ": the result is ", name_of(result), ", but the target is ",
       name_of(target));
}

const void* Tensor::data() const { return Library::data(*this); }

void* Tensor::mutable_data() const {
  check_write("engine.Tensor.mutable_data", *this, {});
  state().storage->note_write();
  return state().data;
}

void Tensor::read_into(void* values, Dtype as, int64_t count) const {
  if (numel() != count)
    fail(Fault::kValue, "engine.Tensor.item: it takes one element, but the shape is ", shape());
  if (count > 0) detail::copy_into(from_buffer({values, as, shape()}), *this);
}

const Tensor& Tensor::copy_(const Numeric& source) const {
  const Tensor& given = source.tensor;
  check_write("engine.Tensor.copy_", *this, given);
  if (!given.defined()) detail::check_holds("engine.Tensor.copy_", "value", source.number, dtype());
  const Tensor apart = given.defined() && may_overlap(*this, given) ? Library::copy(given) : given;
  state().storage->note_write();
  if (apart.defined()) {
    detail::copy_into(*this, apart);
  } else {
    Library::fill(*this, source.number);
  }
  return *this;
}

const Tensor& Tensor::add_(const Numeric& other, double alpha) const {
  static const TensorOp& formula = find_tensor_op("_add");
  update("engine.Tensor.add_", formula, *this, other, alpha,
         [&] { return add(*this, other, alpha); });
  return *this;
}

const Tensor& Tensor::mul_(const Numeric& other) const {
  static const TensorOp& formula = find_tensor_op("_mul");
  update("engine.Tensor.mul_", formula, *this, other, 0, [&] { return mul(*this, other); });
  return *this;
}

}  // namespace tensorad::engine
