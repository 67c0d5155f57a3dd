// Reference counts that live in the object. They are for the engine's own use.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace tensorad::engine::detail {

struct Counted {
  std::atomic<int32_t> references{1};
};

// Each counted type has one, in the library.
template <class T>
void destroy(Counted* object) noexcept;

struct Storage;
struct TensorState;
class Node;
template <>
void destroy<Storage>(Counted* object) noexcept;
template <>
void destroy<TensorState>(Counted* object) noexcept;
template <>
void destroy<Node>(Counted* object) noexcept;

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDelete): it does not follow the count
template <class T>
class Ref {
 public:
  Ref() = default;
  // It takes over the reference that a new object starts with.
  explicit Ref(Counted* object) : object_(object) {}
  static Ref to(Counted* object) {
    if (object != nullptr) object->references.fetch_add(1, std::memory_order_relaxed);
    return Ref(object);
  }

  Ref(const Ref& other) : Ref(to(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ == nullptr) return;
    if (is_sole() || object_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
      destroy<T>(object_);
  }

  explicit operator bool() const { return object_ != nullptr; }
  [[nodiscard]] T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  [[nodiscard]] bool is_sole() const {
    return object_->references.load(std::memory_order_acquire) == 1;
  }

 private:
  Counted* object_ = nullptr;
};
// NOLINTEND(clang-analyzer-cplusplus.NewDelete)

}  // namespace tensorad::engine::detail
