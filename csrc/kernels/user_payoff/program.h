// A user's payoff as the kernels take it: routines of instructions on registers, with no branches.
//
// Its text is words and numbers apart by white space. A pass's name starts that pass, and a
// routine's name that routine. An instruction is its name, and then
//   constant     the register and its value
//   arithmetic   the register to set, and those of the operands
//   a port       the register to set or to hand over, and the index
// tensorad_torch/mc/_user/lowering.py writes it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/user_payoff/operations.h"

namespace tensorad::user_payoff {

enum class Form : uint8_t { kConstant, kArithmetic, kRead, kWrite };

struct OperationRule {
  std::string_view name;
  Form form;
  int operands = 0;
  Space space = kSingle;
  bool needs_date = false;
};

const OperationRule& rule_of(Operation operation);

struct Instruction {
  Operation operation;
  uint16_t own;
  std::array<uint16_t, 3> operands;  // or else first the index of a port or of a constant
};

struct Pass {
  std::array<std::vector<Instruction>, kRoutines> routines;
  std::vector<double> constants;
  std::vector<bool> is_kept;  // for each register, whether a routine reads what another left in it
  int taped = 0;              // numbers saved on each date

  [[nodiscard]] bool exists() const { return !routines[kFinish].empty(); }
};

// The value alone; with gradients from a sweep back; where that is quicker, with tangents that go
// forward, for even_steps.h; and for the CPU, with a sweep back that has costly results on its
// tape.
enum PassKind : uint8_t { kValue, kReverse, kTangent, kTaped, kPassKinds };

struct Program {
  std::array<Pass, kPassKinds> passes;
  std::array<int64_t, kSpaces> count{};  // one more than the highest index of each space
};

// Checks the text, once; the result lasts as long as the process. No checked program reads a
// register before it is set.
const Program& read_program(std::string_view text);

}  // namespace tensorad::user_payoff
