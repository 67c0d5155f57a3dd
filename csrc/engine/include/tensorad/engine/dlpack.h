// DLPack, without copies. Managed is the DLManagedTensor or DLManagedTensorVersioned of your own
// dlpack.h. Nothing here orders streams.
#pragma once

#include <tensorad/engine/creation.h>

namespace tensorad::engine {

struct DlpackType {
  int code, bits, lanes;
  friend bool operator==(DlpackType, DlpackType) = default;
};
DlpackType dlpack_type(Dtype dtype);
Dtype dtype_from_dlpack(DlpackType type);
constexpr int dlpack_device_type(Device device) { return device.is_cpu() ? 1 : 2; }
Device device_from_dlpack(int type, int index);
// Whether it is on a read-only buffer.
bool is_read_only(const Tensor& x);

// The deleter runs when the last view is gone, or at once if this throws.
template <class Managed>
Tensor from_dlpack(Managed* managed) {
  if (managed == nullptr) fail(Fault::kValue, "engine.from_dlpack: the tensor is null");
  Buffer buffer;
  buffer.owner = std::shared_ptr<Managed>(managed, [](Managed* own) {
    if (own->deleter != nullptr) own->deleter(own);
  });
  if constexpr (requires { managed->flags; }) {
    if (managed->version.major != 1) {
      fail(Fault::kUnsupported, "engine.from_dlpack: it reads version 1, but got version ",
           managed->version.major);
    }
    buffer.is_read_only = (managed->flags & 1) != 0;
  }
  const auto& given = managed->dl_tensor;
  const auto rank = static_cast<size_t>(given.ndim);
  buffer.data = static_cast<char*>(given.data) + given.byte_offset;
  buffer.dtype = dtype_from_dlpack({given.dtype.code, given.dtype.bits, given.dtype.lanes});
  buffer.shape = Shape(std::span<const int64_t>(given.shape, rank));
  if (given.strides != nullptr)
    buffer.strides = Shape(std::span<const int64_t>(given.strides, rank));
  buffer.device = device_from_dlpack(given.device.device_type, given.device.device_id);
  return from_buffer(buffer);
}

// It keeps the storage alive until its deleter is called. The history stays behind.
template <class Managed>
Managed* to_dlpack(const Tensor& x) {
  struct Export {
    Managed managed;
    Tensor view;
  };
  auto own = std::make_unique<Export>(Export{{}, x.detach()});
  if constexpr (requires { own->managed.flags; }) {
    own->managed.version.major = 1;
    own->managed.flags = is_read_only(x) ? 1 : 0;
  }
  auto& given = own->managed.dl_tensor;
  const DlpackType type = dlpack_type(x.dtype());
  given.data = const_cast<void*>(x.data());
  given.device.device_type = decltype(given.device.device_type)(dlpack_device_type(x.device()));
  given.device.device_id = std::max(x.device().index, 0);
  given.ndim = x.dim();
  given.dtype = {static_cast<uint8_t>(type.code), static_cast<uint8_t>(type.bits), 1};
  given.shape = own->view.state().shape.begin();
  given.strides = own->view.state().strides.begin();
  own->managed.manager_ctx = own.get();
  own->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
  return &own.release()->managed;
}

}  // namespace tensorad::engine
