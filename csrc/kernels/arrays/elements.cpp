// Ops on single elements of any dtype. A GPU thread owns an element, and a CPU step a run of them.
#include "core/launch.h"
#include "kernels/arrays/any_dtype.h"
#include "kernels/arrays/calls.h"
#include "kernels/tensor/space.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

using enum ElementOp;
constexpr int kRun = kTeamThreads > 1 ? 1 : 64;

// Sums and products wrap around.
TENSORAD_INLINE int64_t combined(ElementOp op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case kEqual:
      return int64_t{a == b};
    case kNotEqual:
      return int64_t{a != b};
    case kLess:
      return int64_t{a < b};
    case kLessEqual:
      return int64_t{a <= b};
    case kAnd:
      return int64_t{a != 0 && b != 0};
    case kOr:
      return int64_t{a != 0 || b != 0};
    case kAdd:
      return static_cast<int64_t>(x + y);
    case kSubtract:
      return static_cast<int64_t>(x - y);
    default:
      return static_cast<int64_t>(x * y);
  }
}

struct MapElements {
  ElementOp op;
  Port a, b, result;
  int64_t line_length, line_stride;
  Space<3> space;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t first, int count) const {
    space.walk(first, first + count,
               [&](const Cursor<3>& at) { visit(at.offset[0], at.offset[1], at.offset[2]); });
  }

 private:
  TENSORAD_INLINE void move(int64_t from, int64_t to) const {
    if (is_floating(a.dtype)) {
      write_real(result, to, read_real(a, from));
    } else {
      write_integer(result, to, read_integer(a, from));
    }
  }

  [[nodiscard]] TENSORAD_INLINE int64_t search(int64_t start, double level) const {
    int64_t low = 0;
    for (int64_t high = line_length - 1; low < high;) {
      const int64_t middle = low + ((high - low) / 2);
      if (read_real(a, start + (middle * line_stride)) <= level) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  TENSORAD_INLINE void visit(int64_t in_a, int64_t in_b, int64_t in_result) const {
    if (op == kCopy) {
      move(in_a, in_result);
    } else if (op == kSearch) {
      write_integer(result, in_result, search(in_a, read_real(b, in_b)));
    } else if (op > kSearch) {
      write_integer(result, in_result, combined(op, read_integer(a, in_a), read_integer(b, in_b)));
    } else if (const int64_t place = read_integer(b, in_b); place >= 0 && place < line_length) {
      const int64_t distance = place * line_stride;
      move(in_a + (op == kGather ? distance : 0), in_result + (op == kScatter ? distance : 0));
    } else if (op == kGather) {
      write_real(result, in_result, is_floating(result.dtype) ? kNaN<double> : 0);
    }
  }
};

}  // namespace

void map_elements(const ElementCall& call) {
  const auto& [a, b, result] = call.operands;
  const MapElements kernel{call.op,
                           a.port,
                           b.port,
                           result.port,
                           call.line_length,
                           call.line_stride,
                           {call.sizes, -1, call.operands.data(), 2}};
  if (kernel.space.items > 0) for_each<kRun>(call.context, {1, kernel.space.items, 1}, kernel);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
