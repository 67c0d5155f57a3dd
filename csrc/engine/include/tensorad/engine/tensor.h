// A strided view of shared storage. A copy of a Tensor is another handle to the same one.
#pragma once

#include <tensorad/dtype.h>
#include <tensorad/engine/counted.h>
#include <tensorad/engine/device.h>
#include <tensorad/engine/shape.h>

#include <concepts>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tensorad::engine {

using tensorad::Dtype;
using tensorad::Error;
using tensorad::Fault;

template <class T>
constexpr Dtype dtype_for() {
  if constexpr (std::same_as<T, float>) return Dtype::kFloat32;
  if constexpr (std::same_as<T, double>) return Dtype::kFloat64;
  if constexpr (std::same_as<T, int32_t>) return Dtype::kInt32;
  if constexpr (std::same_as<T, int64_t>) return Dtype::kInt64;
  static_assert(std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int32_t> ||
                    std::same_as<T, int64_t> || std::same_as<T, bool>,
                "an element is a float, a double, an int32_t, an int64_t or a bool");
  return Dtype::kBool;
}

// As Python's start:stop:step. Negative places count from the end, and a negative step goes back.
struct Slice {
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  int64_t step = 1;
};

namespace detail {

struct TensorState : Counted {
  Dtype dtype = Dtype::kFloat64;
  bool requires_grad = false;
  bool is_contiguous = true;
  bool has_negative_stride = false;
  Device device;
  int output = 0;  // of the node
  int64_t numel = 0;
  std::byte* data = nullptr;  // the element at index 0
  Shape shape, strides;
  Ref<Storage> storage;
  Ref<Node> node;  // that made it
  Ref<TensorState> grad;
  const void* wrapper = nullptr;  // for a language binding, which alone touches it
};

[[noreturn]] void refuse_undefined();

}  // namespace detail

struct Numeric;

class Tensor {
 public:
  Tensor() = default;  // undefined: it stands for an absent argument or gradient
  explicit Tensor(detail::Ref<detail::TensorState> state) : state_(std::move(state)) {}

  [[nodiscard]] bool defined() const { return static_cast<bool>(state_); }
  [[nodiscard]] const Shape& shape() const { return state().shape; }
  [[nodiscard]] const Shape& strides() const { return state().strides; }  // in elements
  [[nodiscard]] int dim() const { return shape().rank(); }
  [[nodiscard]] int64_t size(int64_t axis) const { return shape()[place_of(axis)]; }
  [[nodiscard]] int64_t stride(int64_t axis) const { return strides()[place_of(axis)]; }
  [[nodiscard]] int64_t numel() const { return state().numel; }
  [[nodiscard]] Dtype dtype() const { return state().dtype; }
  [[nodiscard]] Device device() const { return state().device; }
  [[nodiscard]] bool is_contiguous() const { return state().is_contiguous; }  // and row-major

  // Views. They share the storage, keep it alive, and are differentiable.
  [[nodiscard]] Tensor slice(int64_t axis, const Slice& range) const;
  [[nodiscard]] Tensor select(int64_t axis, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  [[nodiscard]] Tensor permute(const Shape& axes) const;
  [[nodiscard]] Tensor transpose(int64_t a = -2, int64_t b = -1) const;
  // One size may be -1. It copies only if no strides can give that shape.
  [[nodiscard]] Tensor reshape(const Shape& sizes) const;
  [[nodiscard]] Tensor squeeze(int64_t axis) const;
  [[nodiscard]] Tensor unsqueeze(int64_t axis) const;
  [[nodiscard]] Tensor expand(const Shape& sizes) const;  // -1 keeps a size

  // Differentiable copies. All but clone give the tensor itself if it already suits.
  [[nodiscard]] Tensor clone() const;
  [[nodiscard]] Tensor contiguous() const;
  [[nodiscard]] Tensor to(Dtype target) const;
  [[nodiscard]] Tensor to(Device target) const;

  // These wait for the device, and convert to T.
  template <class T = double>
  [[nodiscard]] T item() const {
    T value{};
    read_into(&value, dtype_for<T>(), 1);
    return value;
  }
  template <class T = double>
  [[nodiscard]] std::vector<T> to_vector() const {
    static_assert(!std::same_as<T, bool>, "read bools as int32_t");
    std::vector<T> values(numel());
    read_into(values.data(), dtype_for<T>(), numel());
    return values;
  }

  // The element at index 0, in the device's memory, for work on the current stream.
  [[nodiscard]] const void* data() const;
  // The same, and it counts as a change. The rule for writes in place holds.
  [[nodiscard]] void* mutable_data() const;

  // Writes in place are not recorded. So outside NoGrad, neither side may require a gradient.
  // NOLINTBEGIN(modernize-use-nodiscard): they are called for their effect
  const Tensor& copy_(const Numeric& source) const;  // it broadcasts, converts and transfers
  const Tensor& add_(const Numeric& other, double alpha = 1) const;
  const Tensor& mul_(const Numeric& other) const;

  [[nodiscard]] bool requires_grad() const { return state().requires_grad; }
  [[nodiscard]] bool is_leaf() const { return !state().node; }
  const Tensor& requires_grad_(bool is_required = true) const;  // of a floating leaf
  // NOLINTEND(modernize-use-nodiscard)
  [[nodiscard]] Tensor detach() const;  // a view without history
  [[nodiscard]] Tensor grad() const;    // undefined until a backward pass reaches this leaf
  void set_grad(const Tensor& gradient) const;

  // Adds to the grad of each leaf that this depends on; if it throws, to none. One element needs no
  // `gradient`. Saved tensors are freed on the way, unless the graph is retained.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;

  // For the engine's own use.
  [[nodiscard]] detail::TensorState& state() const {
    if (!state_) detail::refuse_undefined();
    return *state_;
  }
  [[nodiscard]] const detail::Ref<detail::TensorState>& reference() const { return state_; }

 private:
  [[nodiscard]] int64_t place_of(int64_t axis) const {
    if (axis < -dim() || axis >= dim())
      fail(Fault::kIndex, "engine: a tensor of shape ", shape(), " has no axis ", axis);
    return axis < 0 ? axis + dim() : axis;
  }
  void read_into(void* values, Dtype as, int64_t count) const;

  detail::Ref<detail::TensorState> state_;
};

using Tensors = std::vector<Tensor>;
using NamedTensors = std::map<std::string, Tensor>;

// An argument that is a tensor or a number. A number takes the dtype of the tensors beside it.
struct Numeric {
  Tensor tensor;
  double number = 0;        // if there is no tensor
  bool is_integer = false;  // by its type; a bool is one too
  bool is_bool = false;

  Numeric() = default;
  Numeric(Tensor given) : tensor(std::move(given)) {
    if (!tensor.defined()) detail::refuse_undefined();
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  Numeric(T given)
      : number(static_cast<double>(given)),
        is_integer(std::is_integral_v<T>),
        is_bool(std::same_as<T, bool>) {
    if constexpr (std::is_integral_v<T> && sizeof(T) == 8) {
      if (static_cast<long double>(given) != number)
        fail(Fault::kValue, "engine: float64 cannot hold ", given, "; pass it as a tensor");
    }
  }
};

// The first and last few elements along each axis, the dtype and the device.
std::ostream& operator<<(std::ostream& out, const Tensor& x);

}  // namespace tensorad::engine
