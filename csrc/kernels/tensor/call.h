// What a front end hands to a tensor kernel: strided arrays of one rank, and the op's attributes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/call.h"
#include "core/dtype.h"

namespace tensorad {

inline constexpr int kMaxRank = 8;
inline constexpr int kMaxInputs = 8;
inline constexpr int kMaxOutputs = 4;

// What an operand holds: the op's dtype, the dtype that the op computes in, bools or indices.
enum class Role : uint8_t { kData, kStatistic, kFlag, kIndex };

constexpr Dtype dtype_of(Role role, Dtype data) {
  if (role == Role::kFlag) return Dtype::kBool;
  if (role == Role::kIndex) return Dtype::kInt64;
  return role == Role::kData || data == Dtype::kFloat64 ? data : Dtype::kFloat32;
}

// Which of the call's axes an operand of a row program has.
enum class Extent : uint8_t { kWhole, kPerRow, kPerColumn };

// An input without `data` is its constant everywhere. An output without it was not asked for.
struct Port {
  void* data = nullptr;
  double constant = 0;
  Dtype dtype = Dtype::kFloat32;
};

// Axes count from the last, here and in every mask. A stride is 0 along an axis of size 1.
using ByAxis = std::array<int64_t, kMaxRank>;
struct Array {
  Port port;
  ByAxis strides{};
};

// The axes of a shaped op's call are these letters, and each operand has some of them: batch,
// groups, filters (o), channels, an input's length, the outputs along it (m), taps (k), and the
// last three again down an image (h, n, j). Ops of other kinds say what they mean by them.
inline constexpr std::string_view kLetters = "bgoclmkhnj";

// An op takes those that its row in the table names.
struct Attributes {
  int64_t axes = 0;    // a mask
  int64_t mode = 0;    // an op's own choice
  int64_t wanted = 0;  // a mask of the outputs
  int64_t summed = 0;  // for each output in turn, kMaxRank bits: the axes that it is summed over
  double parameter = 0;
  double correction = 0;  // taken from the count that a mean divides by
  double limit = 0;       // the top of a range that starts at the parameter
  int64_t stride = 0, padding = 0, dilation = 0;
  std::array<int64_t, 3> down{};               // those three, down an image
  std::array<double, kMaxInputs> constants{};  // stand for absent inputs

  [[nodiscard]] bool wants(int output) const { return (wanted >> output & 1) != 0; }
  [[nodiscard]] int64_t summed_axes(int output) const {
    return summed >> (kMaxRank * output) & ((1 << kMaxRank) - 1);
  }
};

// Where a GPU may round float32 factors to 11 bits, for the tensor cores.
struct Tf32 {
  bool in_products = false, in_convolutions = false;
};

struct TensorCall {
  Context context;
  int formula = 0;  // its place in the kernel's list
  Dtype dtype = Dtype::kFloat32;
  Attributes attributes;
  ByAxis sizes{1, 1, 1, 1, 1, 1, 1, 1};  // that the inputs broadcast to
  std::array<Array, kMaxInputs> inputs;
  std::array<Array, kMaxOutputs> outputs;          // contiguous
  std::array<int64_t, kLetters.size()> letters{};  // a shaped op has these in place of `sizes`
  Tf32 allows_tf32;

  [[nodiscard]] int64_t size(char letter) const { return letters[kLetters.find(letter)]; }
  int64_t& size(char letter) { return letters[kLetters.find(letter)]; }

  [[nodiscard]] int64_t count(int64_t axes = -1) const {
    int64_t product = 1;
    for (int axis = 0; axis < kMaxRank; ++axis)
      product *= (axes >> axis & 1) != 0 ? sizes[axis] : 1;
    return product;
  }
};

// A contiguous call as [outer, width, inner], around its one axis.
struct Lines {
  int64_t outer, width, inner;

  explicit Lines(const TensorCall& call)
      : outer(call.count(-2 * call.attributes.axes)),
        width(call.count(call.attributes.axes)),
        inner(call.count(call.attributes.axes - 1)) {}
};

template <class... Members>
struct List {
  static constexpr int kSize = sizeof...(Members);

  // Calls visit.operator()<Member>(place) for each.
  template <class Visit>
  static void each(Visit visit) {
    int place = 0;
    (visit.template operator()<Members>(place++), ...);
  }
};

using TensorKernel = void(const TensorCall&);

}  // namespace tensorad
