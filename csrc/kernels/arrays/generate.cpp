// Sequences and random draws. A lane owns an element, and has a Philox block to itself.
#include <cmath>
#include <cstring>

#include "core/launch.h"
#include "core/philox.h"
#include "kernels/arrays/any_dtype.h"
#include "kernels/arrays/calls.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

constexpr int kLanes = kWidth<double>;

// Never 0 or 1.
TENSORAD_INLINE double open_unit(uint64_t bits) {
  return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
}

struct Generate {
  GenerateCall call;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t first, int count) const {
    if (call.series == Series::kSequence) {
      for (int64_t i = first; i < first + count; ++i) put_in_sequence(i);
      return;
    }
    // The place has 48 bits of the counter, the draw 48 and the epoch 32.
    Word<double> words[4][kLanes];
    for (int i = 0; i < kLanes; ++i) {
      const uint64_t place = first + i;
      words[0][i] = static_cast<uint32_t>(place);
      words[1][i] = static_cast<uint32_t>((place >> 32) | (call.draw >> 32 << 16));
      words[2][i] = static_cast<uint32_t>(call.draw);
      words[3][i] = call.epoch == nullptr ? 0 : static_cast<uint32_t>(*call.epoch);
    }
    PhiloxBlock<Words<double>> block;
    std::memcpy(static_cast<void*>(&block), words, sizeof(words));
    block = Philox<false>(call.seed)(block);
    std::memcpy(words, &block, sizeof(words));
    for (int i = 0; i < count; ++i) {
      put_draw(first + i, words[0][i] | (uint64_t{words[1][i]} << 32),
               words[2][i] | (uint64_t{words[3][i]} << 32));
    }
  }

 private:
  TENSORAD_INLINE void put_in_sequence(int64_t i) const {
    if (is_floating(call.result.dtype)) {
      write_real(call.result, i, call.a + (static_cast<double>(i) * call.b));
    } else {
      write_integer(call.result, i, truncated(call.a) + (i * truncated(call.b)));
    }
  }

  TENSORAD_INLINE void put_draw(int64_t i, uint64_t high, uint64_t low) const {
    const double u = open_unit(high);
    if (call.series == Series::kUniform) {
      write_real(call.result, i, call.a + ((call.b - call.a) * u));
      // Rounding may reach the top, which is not in the range.
      if (read_real(call.result, i) >= call.b) write_real(call.result, i, call.a);
    } else if (call.series == Series::kNormal) {
      const double radius = std::sqrt(-2 * std::log(u));
      write_real(call.result, i, call.a + (call.b * radius * std::cos(2 * kPi * open_unit(low))));
    } else if (call.series == Series::kExponential) {
      write_real(call.result, i, -std::log(u) / call.a);
    } else {
      // The range times a fraction of 128 bits, so that the bias is below 2^-64.
      const __uint128_t range = call.range;
      const auto above = static_cast<uint64_t>(((range * high) + ((range * low) >> 64)) >> 64);
      write_integer(call.result, i, static_cast<int64_t>(call.lowest + above));
    }
  }
};

}  // namespace

void generate(const GenerateCall& call) {
  if (call.count > 0) for_each<kLanes>(call.context, {1, call.count, 4}, Generate{call});
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
