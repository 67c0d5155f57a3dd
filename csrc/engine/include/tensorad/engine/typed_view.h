// A tensor's elements for loops of your own, with the type, the rank and any sizes in its type.
#pragma once

#include <tensorad/engine/tensor.h>

#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define TENSORAD_ANYWHERE __host__ __device__
#else
#define TENSORAD_ANYWHERE
#endif

namespace tensorad::engine {

inline constexpr int64_t kAnySize = -1;

// It is a pointer, sizes and strides, so it can be a CUDA kernel's argument; the tensor must
// outlive it. Unless T is const, making one counts as a write in place.
template <class T, int64_t... kSizes>
class TypedView {
 public:
  static constexpr int kRank = sizeof...(kSizes);
  static_assert(kRank <= kMaxRank && ((kSizes >= kAnySize) && ...));

  // It throws unless the tensor has this dtype and these sizes, and is on that device.
  explicit TypedView(const Tensor& x, Device device = {}) {
    constexpr Dtype kDtype = dtype_for<std::remove_const_t<T>>();
    const Shape sizes{kSizes...};
    bool fits = x.dtype() == kDtype && x.device() == device && x.dim() == kRank;
    for (int axis = 0; fits && axis < kRank; ++axis) {
      fits = sizes[axis] == kAnySize || sizes[axis] == x.size(axis);
      sizes_[axis] = x.size(axis);
      strides_[axis] = x.stride(axis);
    }
    if (!fits) {
      fail(Fault::kType, "engine.TypedView: it takes ", name_of(kDtype), " of shape ", sizes,
           " on ", device, ", but got ", name_of(x.dtype()), " of shape ", x.shape(), " on ",
           x.device());
    }
    if constexpr (std::is_const_v<T>) {
      data_ = static_cast<T*>(x.data());
    } else {
      data_ = static_cast<T*>(x.mutable_data());
    }
  }

  // From a view that is known to fit.
  template <class U, int64_t... kOthers>
    requires(std::is_same_v<T, U> || std::is_same_v<T, const U>) && (sizeof...(kOthers) == kRank) &&
            ((kSizes == kAnySize || kSizes == kOthers) && ...)
  TypedView(const TypedView<U, kOthers...>& other) : data_(other.data_) {
    std::copy_n(other.sizes_, kRank, sizes_);
    std::copy_n(other.strides_, kRank, strides_);
  }

  template <int kAxis>
    requires(kAxis >= 0 && kAxis < kRank)
  [[nodiscard]] TENSORAD_ANYWHERE constexpr int64_t size() const {
    constexpr int64_t kKnown[] = {kSizes...};
    return kKnown[kAxis] == kAnySize ? sizes_[kAxis] : kKnown[kAxis];
  }

  // The indices are not checked.
  template <std::integral... Index>
    requires(sizeof...(Index) == kRank)
  TENSORAD_ANYWHERE T& operator()(Index... index) const {
    [[maybe_unused]] const int64_t* stride = strides_;
    int64_t offset = 0;
    ((offset += static_cast<int64_t>(index) * *stride++), ...);
    return data_[offset];
  }

  // These are checked at compile time, so every size must be static.
  template <int64_t... kIndex>
    requires(sizeof...(kIndex) == kRank) && ((kIndex >= 0 && kIndex < kSizes) && ...)
  [[nodiscard]] TENSORAD_ANYWHERE T& at() const {
    return (*this)(kIndex...);
  }

 private:
  template <class U, int64_t... kOthers>
  friend class TypedView;

  T* data_ = nullptr;
  int64_t sizes_[kRank + 1] = {};  // an array cannot be empty
  int64_t strides_[kRank + 1] = {};
};

}  // namespace tensorad::engine

#undef TENSORAD_ANYWHERE
