// What a front end hands to a kernel: views of its operands, and the means to run.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tensorad {

inline constexpr int kMaxOperands = 18;
inline constexpr int kMaxAxes = 10;
inline constexpr int kMaxOptions = 9;
inline constexpr int kMaxOrder = 2;

enum class Precision : uint8_t { kFloat32, kFloat64 };

// kValue computes f(x). With directions u (and v), kTangent computes f'(x)u (or f''(x)[u, v]).
// With a cotangent g (and a direction v), kBackward computes g.f'(x) (or g.f''(x)[v, .]).
enum class Mode : uint8_t { kValue, kTangent, kBackward };

// An operand as [batch, elements]. Strides count elements, and are 0 where it is broadcast; within
// a row the stride is 0 or 1.
// Without `data` every element is the constant: zero for an absent operand, or a host scalar.
struct View {
  void* data = nullptr;
  int64_t batch_stride = 0;
  int64_t stride = 0;
  double real_constant = 0;
  int64_t index_constant = 0;
  bool present = false;
};
using Views = std::array<View, kMaxOperands>;

// Thrown by a CPU driver that left its work unfinished, because Context::interrupted said so.
struct Interrupted {};

// Kernels never allocate, start threads or synchronise: the front end lends them these.
struct Context {
  using Task = void (*)(const void* closure, int64_t index);

  void* stream = nullptr;
  void* owner = nullptr;
  // Memory on the call's device that lasts until the launched work has finished.
  void* (*workspace)(void* owner, size_t bytes) = nullptr;
  void (*parallel_for)(int64_t tasks, Task task, const void* closure) = nullptr;
  // Optional, and called from any thread. Once it is true, it stays so.
  bool (*interrupted)(void* owner) = nullptr;

#ifndef __CUDACC_RTC__  // which has no exceptions
  // NOLINTBEGIN(bugprone-std-exception-baseclass): no handler of errors may take it for one
  void throw_if_interrupted() const {
    if (interrupted != nullptr && interrupted(owner)) throw Interrupted{};
  }
  // NOLINTEND(bugprone-std-exception-baseclass)
#endif

  template <class T>
  [[nodiscard]] T* allocate(int64_t count) const {
    if (count == 0) return nullptr;
    return static_cast<T*>(workspace(owner, static_cast<size_t>(count) * sizeof(T)));
  }

  // Calls body(index) for each index, on the lent threads.
  template <class Body>
  void run_tasks(int64_t tasks, const Body& body) const {
    const Task task = [](const void* closure, int64_t index) {
      (*static_cast<const Body*>(closure))(index);
    };
    if (tasks == 1) {
      task(&body, 0);
    } else if (tasks > 1) {
      parallel_for(tasks, task, &body);
    }
  }
};

struct Call {
  Context context;
  Mode mode = Mode::kValue;
  int order = 0;  // of the derivative that is computed
  Precision precision = Precision::kFloat64;
  int64_t batch = 1;
  std::array<int64_t, kMaxAxes> extent{};
  std::array<int64_t, kMaxOptions> options{};
  const char* text = nullptr;  // if the function takes one
  int64_t wanted = 0;          // bit i: the derivative by input i is needed

  // Where each input starts in a saved Jacobian, which holds those that are present and real.
  std::array<int64_t, kMaxOperands + 1> jacobian_offset{};

  Views inputs;
  Views saved;                              // by output position
  Views cotangents;                         // by output position
  std::array<Views, kMaxOrder> directions;  // by input position
  Views results;                            // contiguous; by input position in kBackward
};

}  // namespace tensorad
