// Tensors on memory that the engine does not own.
#include <tensorad/engine/dlpack.h>

#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

// DLPack's codes are 0 for integers, 2 for IEEE floats, 4 for bfloat and 6 for bools.
constexpr std::array<int, kDtypes> kCodes{2, 4, 2, 2, 0, 6, 0};

}  // namespace

Tensor from_buffer(const Buffer& buffer) {
  const int64_t count = detail::checked_count(buffer.shape, buffer.dtype, buffer.device);
  const Shape strides = buffer.strides.value_or(detail::row_major_strides(buffer.shape));
  if (strides.rank() != buffer.shape.rank()) {
    fail(Fault::kValue, "engine.from_buffer: the shape is ", buffer.shape, " but the strides are ",
         strides);
  }
  if (count == 0) return detail::Library::empty(buffer.shape, buffer.dtype, buffer.device);
  if (buffer.data == nullptr ||
      reinterpret_cast<uintptr_t>(buffer.data) % size_of(buffer.dtype) != 0) {
    fail(Fault::kValue, "engine.from_buffer: data must be aligned for ", name_of(buffer.dtype),
         " and not null, but is ", buffer.data);
  }
  return detail::on_storage(
      detail::foreign_storage(buffer.device, buffer.owner, buffer.is_read_only), buffer.data,
      buffer.dtype, buffer.shape, strides);
}

Tensor copy_of(const Buffer& buffer, const Options& options) {
  Tensor result = empty(buffer.shape, options);
  detail::copy_into(result, from_buffer(buffer));
  // The caller may free the buffer on return.
  if (!buffer.device.is_cpu() && !buffer.owner) Stream::current(buffer.device).synchronize();
  return result;
}

bool is_read_only(const Tensor& x) { return x.state().storage->is_read_only; }

DlpackType dlpack_type(Dtype dtype) {
  return {kCodes[static_cast<int>(dtype)], 8 * size_of(dtype), 1};
}

Dtype dtype_from_dlpack(DlpackType type) {
  for (int i = 0; i < kDtypes; ++i) {
    if (dlpack_type(static_cast<Dtype>(i)) == type) return static_cast<Dtype>(i);
  }
  fail(Fault::kType,
       "engine: elements must be floating, int32, int64 or bool, but have DLPack's code ",
       type.code, " and ", type.bits, " bits");
}

// 1 is the CPU, 3 its pinned memory, 2 a GPU and 13 managed memory.
Device device_from_dlpack(int type, int index) {
  if (type == 1 || type == 3) return Device::cpu();
  if (type == 2 || type == 13) return Device::cuda(index);
  fail(Fault::kDevice, "engine: the device must be the CPU or CUDA, but has DLPack's type ", type);
}

}  // namespace tensorad::engine
