// The CPU's Code for roles.h. It takes a pack of paths through one instruction at a time.
#pragma once

#include "kernels/user_payoff/arithmetic.h"
#include "kernels/user_payoff/program.h"

namespace tensorad::TENSORAD_TARGET {

template <class N>
class Interpreter {
 public:
  static constexpr int kAssets = 0;
  static constexpr bool kIsBrief = false;

  Interpreter(const user_payoff::Pass* pass, N* registers) : pass_(pass), registers_(registers) {}

  template <user_payoff::Routine kRoutine, class Ports>
  void run(Ports& ports) const {
    execute(pass_->routines[kRoutine], pass_->constants.data(), registers_, ports);
  }

 private:
  template <class Function, class... Operands>
  static void compute(N& result, Function function, const Operands&... x) {
    if constexpr (kDepth<N> == 0) {
      by_pieces(result, function, x...);
    } else {
      result = function(x...);
    }
  }

  template <class Ports>
  TENSORAD_OUTLINE static void execute(const std::vector<user_payoff::Instruction>& routine,
                                       const double* constants, N* registers, Ports& ports) {
    using user_payoff::Operation;
    for (const auto& [operation, own, operands] : routine) {
      N& x = registers[own];
#define TENSORAD_OPERANDS_1 registers[operands[0]]
#define TENSORAD_OPERANDS_2 TENSORAD_OPERANDS_1, registers[operands[1]]
#define TENSORAD_OPERANDS_3 TENSORAD_OPERANDS_2, registers[operands[2]]
#define TENSORAD_COMPUTE(name, count)                                                             \
  case Operation::name:                                                                           \
    compute(                                                                                      \
        x,                                                                                        \
        []<class X>(const X& a, const auto&... rest) { return Arithmetic<X>::name(a, rest...); }, \
        TENSORAD_OPERANDS_##count);                                                               \
    break;
#define TENSORAD_READ(name, ...) \
  case Operation::name:          \
    x = ports.name(operands[0]); \
    break;
#define TENSORAD_WRITE(name, ...) \
  case Operation::name:           \
    ports.name(operands[0], x);   \
    break;
      switch (operation) {
        case Operation::constant:
          x = Arithmetic<N>::constant(constants[operands[0]]);
          break;
          TENSORAD_ARITHMETIC(TENSORAD_COMPUTE)
          TENSORAD_READS(TENSORAD_READ)
          TENSORAD_WRITES(TENSORAD_WRITE)
        default:
          __builtin_unreachable();
      }
    }
  }

  const user_payoff::Pass* pass_;
  N* registers_;
};

}  // namespace tensorad::TENSORAD_TARGET
