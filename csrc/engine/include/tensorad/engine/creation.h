// New tensors, and tensors on memory of your own.
#pragma once

#include <tensorad/engine/tensor.h>

#include <memory>
#include <ranges>

namespace tensorad::engine {

enum class Order : uint8_t { kRowMajor, kColumnMajor };

struct Options {
  Dtype dtype = Dtype::kFloat64;
  Device device{};
  bool requires_grad = false;
  Order order = Order::kRowMajor;
};

// The dtype and the device of x.
inline Options options_of(const Tensor& x) { return {x.dtype(), x.device()}; }

Tensor empty(const Shape& shape, const Options& options = {});
Tensor full(const Shape& shape, double value, const Options& options = {});
inline Tensor zeros(const Shape& shape, const Options& options = {}) {
  return full(shape, 0, options);
}
inline Tensor ones(const Shape& shape, const Options& options = {}) {
  return full(shape, 1, options);
}
inline Tensor scalar(double value, const Options& options = {}) { return full({}, value, options); }

inline Tensor empty_like(const Tensor& x) { return empty(x.shape(), options_of(x)); }
inline Tensor full_like(const Tensor& x, double value) {
  return full(x.shape(), value, options_of(x));
}
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

// Without `stop`, and with it.
Tensor arange(double start, double stop, double step = 1, const Options& options = {});
Tensor linspace(double start, double stop, int64_t count, const Options& options = {});
Tensor eye(int64_t rows, std::optional<int64_t> columns = {}, const Options& options = {});

// These three are differentiable. Diagonals above the main one are positive.
// A vector becomes a matrix's diagonal, and a matrix gives its diagonal.
Tensor diag(const Tensor& x, int64_t diagonal = 0);
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

// Memory that the engine does not own. Changes made to it from outside are not noticed.
struct Buffer {
  void* data = nullptr;  // the element at index 0
  Dtype dtype = Dtype::kFloat64;
  Shape shape{};
  std::optional<Shape> strides{};  // in elements, of any sign; row-major by default
  Device device{};
  std::shared_ptr<const void> owner{};  // kept as long as any view is
  bool is_read_only = false;
};

// Without a copy.
Tensor from_buffer(const Buffer& buffer);
// With one.
Tensor copy_of(const Buffer& buffer, const Options& options);

// A vector with a copy of the values. Without options, it has their dtype.
template <std::ranges::contiguous_range Values>
Tensor tensor(const Values& values,
              const Options& options = {dtype_for<std::ranges::range_value_t<Values>>()}) {
  using T = std::ranges::range_value_t<Values>;
  const Buffer buffer{const_cast<T*>(std::ranges::data(values)), dtype_for<T>(),
                      Shape{std::ranges::ssize(values)}};
  return copy_of(buffer, options);
}
inline Tensor tensor(std::initializer_list<double> values, const Options& options = {}) {
  return tensor(std::span(values.begin(), values.size()), options);
}

}  // namespace tensorad::engine
