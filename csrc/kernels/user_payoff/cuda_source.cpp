#include "kernels/user_payoff/cuda_source.h"

#include <bit>
#include <cstdint>
#include <locale>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <tuple>

namespace tensorad::user_payoff {
namespace {

// Up to this many instructions a step, a block of steps is unrolled.
constexpr size_t kBriefStep = 48;

void write_instruction(std::ostream& out, const Pass& pass, const Instruction& instruction) {
  const OperationRule& rule = rule_of(instruction.operation);
  const int first = instruction.operands[0];
  out << "      ";
  if (rule.form == Form::kWrite) {
    out << "ports." << rule.name << "(" << first << ", r" << instruction.own << ");\n";
    return;
  }
  out << "r" << instruction.own << " = " << (rule.form == Form::kRead ? "ports." : "A::")
      << rule.name << "(";
  if (rule.form == Form::kRead) out << first;
  if (rule.form == Form::kConstant)
    out << "__longlong_as_double(" << std::bit_cast<uint64_t>(pass.constants[first]) << "ULL)";
  for (int i = 0; i < rule.operands; ++i) out << (i > 0 ? ", r" : "r") << instruction.operands[i];
  out << ");\n";
}

void declare_registers(std::ostream& out, const Pass& pass, bool kept) {
  for (size_t number = 0; number < pass.is_kept.size(); ++number) {
    if (pass.is_kept[number] == kept) out << (kept ? "  N r" : "    N r") << number << ";\n";
  }
}

}  // namespace

std::string cuda_source(const Pass& pass, const LoopChoice& loop) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << std::boolalpha << "#include \"kernels/user_payoff/loops.h\"\n"
      << "namespace tensorad::cuda {\n"
      << "using S = " << loop.number << ";\n"
      << "struct Code {\n"
      << "  using N = Lanes<S>;\n"
      << "  using A = Arithmetic<N>;\n"
      << "  static constexpr int kAssets = " << loop.assets << ";\n"
      << "  static constexpr bool kIsBrief = "
      << (loop.number == "float" && pass.routines[kStep].size() <= kBriefStep) << ";\n";
  declare_registers(out, pass, true);
  out << "  TENSORAD_INLINE Code(const user_payoff::Pass*, N*) {}\n"
      << "  template <int kRoutine, class Ports>\n"
      << "  TENSORAD_INLINE void run(Ports& ports) {\n";
  declare_registers(out, pass, false);
  for (int routine = 0; routine < kRoutines; ++routine) {
    out << "    if constexpr (kRoutine == " << routine << ") {\n";
    for (const Instruction& each : pass.routines[routine]) write_instruction(out, pass, each);
    out << "    }\n";
  }
  out << "  }\n};\n"
      << "using Loop = UserLoop<S, " << loop.model << "<S>, Code, " << loop.has_gradients << ", "
      << loop.is_quick << ">;\n"
      << "static_assert(sizeof(Loop) == " << loop.bytes << ");\n"
      << "extern \"C\" __global__ void __launch_bounds__(driver::kThreads, "
         "driver::min_blocks<Loop>()) "
      << kKernelName << "(\n"
      << "    const __grid_constant__ Loop loop, const __grid_constant__ driver::TeamPlan plan) {\n"
      << "  driver::run_as_team<S>(loop, plan);\n"
      << "}\n}\n";
  return out.str();
}

const LoadedKernel& loaded_kernel(const Pass& pass, const LoopChoice& loop, int device) {
  // Each has a lock of its own, so that one compilation does not hold up other payoffs.
  struct Entry {
    std::mutex mutex;
    std::optional<LoadedKernel> kernel;
  };
  static std::mutex mutex;
  static std::map<std::tuple<const Pass*, LoopChoice, int>, Entry> known;
  std::unique_lock whole(mutex);
  Entry& entry = known[{&pass, loop, device}];
  whole.unlock();
  const std::scoped_lock own(entry.mutex);
  if (!entry.kernel) return entry.kernel.emplace(cuda_source(pass, loop), device);
  return *entry.kernel;
}

}  // namespace tensorad::user_payoff
