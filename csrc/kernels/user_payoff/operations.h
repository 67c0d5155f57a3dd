// The instructions of a user's payoff. Each is named as its function in arithmetic.h or ports.h.
#pragma once

#include <cstdint>

// X(name, operands): sets a register from that many others.
#define TENSORAD_ARITHMETIC(X) \
  X(copy, 1)                   \
  X(negate, 1)                 \
  X(magnitude, 1)              \
  X(inverse, 1)                \
  X(exponential, 1)            \
  X(logarithm, 1)              \
  X(log_one_plus, 1)           \
  X(root, 1)                   \
  X(sigmoid, 1)                \
  X(tanh, 1)                   \
  X(softplus, 1)               \
  X(add, 2)                    \
  X(subtract, 2)               \
  X(multiply, 2)               \
  X(scale, 2)                  \
  X(divide, 2)                 \
  X(power, 2)                  \
  X(log_add_exp, 2)            \
  X(minimum, 2)                \
  X(maximum, 2)                \
  X(less, 2)                   \
  X(less_equal, 2)             \
  X(equal, 2)                  \
  X(multiply_add, 3)           \
  X(where, 3)

// X(name, space, needs a date): sets a register to the port at an index in that space.
#define TENSORAD_READS(X)       \
  X(term, kTerms, false)        \
  X(schedule, kSchedules, true) \
  X(spot, kAssets, false)       \
  X(time, kSingle, true)        \
  X(discount, kSingle, false)   \
  X(restore, kTape, true)       \
  X(count, kSingle, false)      \
  X(share, kSingle, false)      \
  X(walk, kSingle, false)

// The same, to hand a register to a port.
#define TENSORAD_WRITES(X)         \
  X(pay, kSingle, false)           \
  X(save, kTape, true)             \
  X(by_term, kTerms, false)        \
  X(by_schedule, kSchedules, true) \
  X(by_log_spot, kAssets, false)   \
  X(by_time, kSingle, true)        \
  X(by_interest, kSingle, false)   \
  X(by_maturity, kSingle, false)   \
  X(by_mean, kSingle, false)       \
  X(by_deviation, kSingle, false)

namespace tensorad::user_payoff {

#define TENSORAD_NAME(name, ...) name,
enum class Operation : uint8_t {
  constant,
  TENSORAD_ARITHMETIC(TENSORAD_NAME) TENSORAD_READS(TENSORAD_NAME) TENSORAD_WRITES(TENSORAD_NAME)
};
#undef TENSORAD_NAME

enum Space : uint8_t { kSingle, kAssets, kTerms, kSchedules, kTape, kSpaces };

// In the order that a path runs them. kStep and kStepBack run on each date.
enum Routine : uint8_t { kStart, kStep, kFinish, kStepBack, kStartBack, kRoutines };

struct Pass;

}  // namespace tensorad::user_payoff
