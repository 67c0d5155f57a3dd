// The kernels that a front end needs if it has no tensor library of its own: moves of elements of
// any dtype, arithmetic on integers, sequences, random draws and optimisers' updates.
#pragma once

#include <span>

#include "kernels/tensor/declare.h"

namespace tensorad {

enum class ElementOp : uint8_t {
  kCopy,     // a, in the result's dtype
  kGather,   // a, at place b along its line; NaN or 0 if there is no such place
  kScatter,  // a goes to place b along the result's line; no place may come twice
  kSearch,   // how many along a's line, which rises, are at most b; less than its length
  // These take integers or bools.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kAnd,
  kOr,
  kAdd,
  kSubtract,
  kMultiply,
};

// Every operand has any strides, negative ones too. An input without data is its constant.
struct ElementCall {
  Context context;
  ElementOp op = ElementOp::kCopy;
  ByAxis sizes{1, 1, 1, 1, 1, 1, 1, 1};
  std::array<Array, 3> operands;  // a, b and the result
  int64_t line_length = 0, line_stride = 0;
};

// With the parameters (a, b): a + i b; from a up to b; of mean a and deviation b; of rate a.
enum class Series : uint8_t { kSequence, kUniform, kNormal, kExponential, kIntegers };

// A random element depends on its place, the seed, the draw and the epoch alone.
struct GenerateCall {
  Context context;
  Series series = Series::kSequence;
  Port result;
  int64_t count = 0;
  double a = 0, b = 0;
  int64_t lowest = 0;  // of the integers
  uint64_t range = 0;
  uint64_t seed = 0;
  uint64_t draw = 0;
  const int64_t* epoch = nullptr;  // on the device; 0 if it is absent
};

// One parameter. All are contiguous, and the moments are float32 for halves.
struct Updated {
  void* weights;
  const void* gradient;
  void* first_moment;   // SGD has it only with momentum
  void* second_moment;  // SGD has none
  double* progress;     // AdamW's: the count of steps, and the two corrections of bias
  int64_t count;
};
inline constexpr int kProgressEntries = 3;

struct UpdateRule {
  bool is_adamw = false;
  bool is_nesterov = false;
  double first_decay = 0;  // SGD's momentum
  double second_decay = 0;
  double epsilon = 0;
  double weight_decay = 0;
  const double* rate = nullptr;  // on the device, so that a captured graph sees it change
};

struct UpdateCall {
  Context context;
  Dtype dtype = Dtype::kFloat32;
  UpdateRule rule;
  std::span<const Updated> parameters;
};

TENSORAD_KERNELS_OF(map_elements, ElementCall);
TENSORAD_KERNELS_OF(generate, GenerateCall);
TENSORAD_KERNELS_OF(update_parameters, UpdateCall);

}  // namespace tensorad
