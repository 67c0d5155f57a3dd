// Making and freeing a tensor's record, and the arithmetic of shapes.
#include <new>

#include "engine/memory/host_cache.h"
#include "engine/tape/node.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace detail {
namespace {

constexpr HostClass kRecord(sizeof(TensorState));

}  // namespace

template <>
void destroy<TensorState>(Counted* object) noexcept {
  static_cast<TensorState*>(object)->~TensorState();
  give_back(object, kRecord);
}

void refuse_undefined() { fail(Fault::kType, "engine: a tensor is needed, but it is undefined"); }

Shape row_major_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

int64_t checked_count(const Shape& shape, Dtype dtype, Device device) {
  if (shape.rank() > kMaxRank) {
    fail(Fault::kValue, "engine: a tensor may have ", kMaxRank, " axes, but one has ",
         shape.rank());
  }
  double bytes = size_of(dtype);  // without the empty axes, so that no stride overflows either
  for (const int64_t size : shape) {
    if (size < 0) fail(Fault::kValue, "engine: sizes must not be negative, but are ", shape);
    bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (bytes > 0x1p60) refuse_memory(device, bytes);
  return shape.product();
}

Shape broadcast_strides(const char* label, const Tensor& x, const Shape& shape) {
  Shape strides = shape;
  const int missing = shape.rank() - x.dim();
  bool fits = missing >= 0;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    const int64_t own = axis < missing ? 1 : x.size(axis - missing);
    fits = own == 1 || own == shape[axis];
    strides[axis] = own == 1 ? 0 : x.stride(axis - missing);
  }
  if (!fits)
    fail(Fault::kValue, label, ": the shape ", x.shape(), " does not broadcast to ", shape);
  return strides;
}

Tensor on_storage(Ref<Storage> storage, void* data, Dtype dtype, const Shape& shape,
                  const Shape& strides) {
  int64_t count = 1;
  bool is_contiguous = true;
  bool has_negative_stride = false;
  for (int axis = shape.rank(); axis-- > 0; count *= shape[axis]) {
    if (shape[axis] == 1) continue;
    is_contiguous = is_contiguous && strides[axis] == count;
    has_negative_stride = has_negative_stride || strides[axis] < 0;
  }
  void* record = take_host(kRecord);
  const Device device = storage->device;
  return Tensor(Ref<TensorState>(new (record) TensorState{{},
                                                          dtype,
                                                          false,
                                                          is_contiguous || count == 0,
                                                          has_negative_stride && count > 0,
                                                          device,
                                                          0,
                                                          count,
                                                          static_cast<std::byte*>(data),
                                                          shape,
                                                          strides,
                                                          std::move(storage)}));
}

Tensor view_of(const Tensor& base, const Shape& shape, const Shape& strides, int64_t offset) {
  const TensorState& own = base.state();
  const bool is_empty = checked_count(shape, own.dtype, own.device) == 0;
  return on_storage(own.storage, is_empty ? own.data : own.data + (offset * size_of(own.dtype)),
                    own.dtype, shape, is_empty ? row_major_strides(shape) : strides);
}

// An empty tensor has a block too: to a kernel, an operand without data is an absent one.
Tensor Library::empty(const Shape& shape, Dtype dtype, Device device) {
  Ref<Storage> storage =
      allocate_storage(device, checked_count(shape, dtype, device) * size_of(dtype));
  void* data = storage->block.data;
  return on_storage(std::move(storage), data, dtype, shape, row_major_strides(shape));
}

}  // namespace detail

Shape broadcast(const Shape& a, const Shape& b) {
  Shape whole = a.size() > b.size() ? a : b;
  const Shape& other = a.size() > b.size() ? b : a;
  for (size_t i = 0; i < other.size(); ++i) {
    int64_t& size = whole[whole.size() - other.size() + i];
    if (size == 1) size = other[i];
    if (other[i] != 1 && other[i] != size)
      fail(Fault::kValue, "engine: the shapes ", a, " and ", b, " do not broadcast");
  }
  return whole;
}

}  // namespace tensorad::engine
