// The engine as the tensor library that rules/library.h asks for, and what else is done to tensors
// behind the tape's back.
#pragma once

#include <tensorad/engine/tensor.h>

#include <exception>
#include <optional>

#include "core/interrupt_watch.h"
#include "engine/memory/storage.h"
#include "kernels/arrays/calls.h"
#include "rules/library.h"

namespace tensorad::engine::detail {

// A new handle to the storage of `base`. `offset` is in elements.
Tensor view_of(const Tensor& base, const Shape& shape, const Shape& strides, int64_t offset = 0);
Tensor on_storage(Ref<Storage> storage, void* data, Dtype dtype, const Shape& shape,
                  const Shape& strides);
Shape row_major_strides(const Shape& shape);
// It throws for sizes that no tensor can have.
int64_t checked_count(const Shape& shape, Dtype dtype, Device device);
// It throws if the dtype is of integers, and the value is not one of them.
void check_holds(const char* label, const char* name, double value, Dtype dtype);
// It throws if a write in place would narrow floats to integers, or either to bools.
void check_receives(const char* label, Dtype target, Dtype result);
// It throws unless the indices are int64 or int32.
Tensor as_int64(const char* label, const Tensor& indices);
// The strides of x when it is broadcast to that shape.
Shape broadcast_strides(const char* label, const Tensor& x, const Shape& shape);

// The source broadcasts to the target, and may have another dtype or device. They do not overlap.
void copy_into(const Tensor& target, const Tensor& source);
// Runs map_elements over `shape`, to which the operands broadcast. One on another device is 0-d.
void map_elements(ElementOp op, const Shape& shape, const Numeric& a, const Numeric& b,
                  const Tensor& result, int64_t line_length = 0, int64_t line_stride = 0);
// A formula of up to two inputs, into a contiguous result that may be one of them.
void map_into(const TensorOp& formula, const Tensor& result, const Tensor& a, const Numeric& b,
              double parameter);

struct Library {
  using Tensor = engine::Tensor;
  using Device = engine::Device;
  using Size = int64_t;
  using Shape = engine::Shape;

  static Device host() { return {}; }
  static const Shape& sizes(const Tensor& x) { return x.shape(); }
  static bool is_one(Size size) { return size == 1; }
  static bool expect_equal(Size a, Size b) { return a == b; }
  static bool expect_not_negative(Size size) { return size >= 0; }
  static int64_t concrete(Size size) { return size; }

  static std::optional<Dtype> dtype(const Tensor& x) { return x.dtype(); }
  static const char* dtype_name(const Tensor& x) { return name_of(x.dtype()); }
  static void* data(const Tensor& x) {
    x.state().storage->note_read();
    return x.state().data;
  }
  static double number(const Tensor& x) { return x.item(); }

  static Tensor empty(const Shape& shape, Dtype dtype, Device device);
  static Tensor empty(const std::vector<int64_t>& sizes, Dtype dtype, Device device) {
    return empty(Shape(sizes), dtype, device);
  }
  static void set_shape(const Tensor& x, const Shape& shape) {
    x.state().shape = shape;
    x.state().strides = row_major_strides(shape);
  }

  // NOLINTBEGIN(misc-no-recursion): a transfer first makes its source dense, on its own device
  static Tensor converted(const Tensor& x, const Shape& shape, Dtype dtype, Device device) {
    Tensor result = empty(shape, dtype, device);
    copy_into(result, x);
    return result;
  }
  static Tensor cast(const Tensor& x, Dtype to) { return converted(x, x.shape(), to, x.device()); }
  static Tensor copy(const Tensor& x) { return cast(x, x.dtype()); }
  static Tensor dense(const Tensor& x, const Shape& shape) {
    return x.is_contiguous() && x.shape() == shape ? x : converted(x, shape, x.dtype(), x.device());
  }
  // NOLINTEND(misc-no-recursion)
  static Tensor dense(const Tensor& x, const std::vector<int64_t>& sizes) {
    return dense(x, Shape(sizes));
  }
  static void fill(const Tensor& x, double number);

  class Launch {
   public:
    explicit Launch(Device device) : device_(device), guard_(device) {}

    Context context(bool is_interruptible = false);
    [[noreturn]] void throw_interruption() const { std::rethrow_exception(interruption_); }
    static Tf32 tf32();

   private:
    bool check_throws();

    Device device_;
    gpu::Guard guard_;
    Ref<Storage> first_;  // most kernels take no more
    std::vector<Ref<Storage>> workspace_;
    std::optional<InterruptWatch> watch_;
    std::exception_ptr interruption_;
  };
};

// Runs one of the kernels of kernels/arrays.
template <class Call>
void launch(const KernelSetOf<void(const Call&)>& kernels, Device device, Call call) {
  Library::Launch own(device);
  call.context = own.context();
  kernel_for(kernels, device)(call);
}

}  // namespace tensorad::engine::detail
