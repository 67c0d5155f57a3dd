// The one description of a function, from which schemas, checks, shapes and rules are derived.
//
// Each operand is [*batch, *core]. The core axes are named and must agree between operands; the
// batch axes broadcast, and every result has them all. That is what gives scenarios and vmap.
#pragma once

#include <cstdint>
#include <vector>

#include "core/call.h"
#include "core/kernel_set.h"

namespace tensorad {

enum class Kind : uint8_t { kReal, kInt64, kInt32, kFloat64 };  // only kReal has derivatives

enum Trait : uint8_t {
  kOptional = 1 << 0,    // may be absent, which means zero
  kBroadcasts = 1 << 1,  // its core axis may have length 1, or be missing
  kDense = 1 << 2,       // kernels need its core axes in memory, and not expanded
  kSaved = 1 << 3,       // an output that the derivative kernels read
  kAuxiliary = 1 << 4,   // a real operand that is not differentiated
  kPackets = 1 << 5,     // kernels need each batch entry to start on a 16-byte boundary
};

struct Operand {
  const char* name;
  std::vector<int> axes{};
  int traits = 0;
  Kind kind = Kind::kReal;
  // An input that the function only ever adds to this earlier one. They share one gradient tensor,
  // as the two sides of a sum do in PyTorch.
  int added_to = -1;

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool differentiable() const { return kind == Kind::kReal && !is(kAuxiliary); }
};

// `owner` and `unit` word a mismatch: "price has 4 rows but the book has 5 bonds".
struct Axis {
  const char* owner;
  const char* unit;
  int64_t fixed_extent = -1;
  // Or the extent of the axis `follows`, or an option, plus `extra`, rounded up to a multiple.
  int follows = -1;
  int option = -1;
  int64_t extra = 0;
  int64_t multiple = 1;
  bool is_jacobian = false;  // it has an entry for each element of each differentiable input
};

struct Option {
  const char* name;
  int64_t min;
  int64_t max;
};

struct Signature {
  const char* name;   // of the raw op
  const char* label;  // that starts its error messages
  const KernelSet* kernels;
  std::vector<Axis> axes{};  // with none, the function is pointwise and extent[0] splits the batch
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  std::vector<Option> options{};
  const char* text = nullptr;  // the name of a string argument, if there is one
  int order = kMaxOrder;       // higher derivatives raise; at 0 there are no derivative ops
  // The value kernel itself computes and saves the derivatives by the inputs in Call::wanted.
  // Otherwise tangents, and in any case second derivatives, come from float64 kernels on dual
  // numbers.
  bool saves_jacobian = false;
  bool reads_jacobian_offsets = false;  // those of Call, which are otherwise left at zero
  // Rules that shapes alone cannot state. Operands may be read only if `on_host`.
  void (*check)(const char* label, const Call& call, bool on_host) = nullptr;
};

}  // namespace tensorad
