#include "kernels/user_payoff/program.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <string>

#include "core/error.h"

namespace tensorad::user_payoff {
namespace {

#define TENSORAD_ARITHMETIC_RULE(name, operands) {#name, Form::kArithmetic, operands},
#define TENSORAD_READ_RULE(name, space, needs_date) {#name, Form::kRead, 0, space, needs_date},
#define TENSORAD_WRITE_RULE(name, space, needs_date) {#name, Form::kWrite, 0, space, needs_date},
constexpr OperationRule kRules[] = {{"constant", Form::kConstant},
                                    TENSORAD_ARITHMETIC(TENSORAD_ARITHMETIC_RULE)
                                        TENSORAD_READS(TENSORAD_READ_RULE)
                                            TENSORAD_WRITES(TENSORAD_WRITE_RULE)};
constexpr std::array<std::string_view, kPassKinds> kPassNames{"value", "reverse", "tangent",
                                                              "taped"};
constexpr std::array<std::string_view, kRoutines> kRoutineNames{"start", "step", "finish",
                                                                "step_back", "start_back"};
constexpr size_t kMaxConstants = 1 << 16;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Fault::kValue, "mc.price: the payoff's program is damaged: ", parts...);
}

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  Program read() {
    for (std::string_view word = next(); !word.empty(); word = next()) {
      if (const auto* name = std::ranges::find(kPassNames, word); name != kPassNames.end()) {
        pass_ = &program_.passes[name - kPassNames.begin()];
      } else if (name = std::ranges::find(kRoutineNames, word); name != kRoutineNames.end()) {
        routine_ = static_cast<Routine>(name - kRoutineNames.begin());
      } else {
        read_instruction(word);
      }
    }
    if (!program_.passes[kValue].exists() || !program_.passes[kReverse].exists())
      refuse("it needs a value pass and a reverse pass");
    if (program_.count[kSingle] > 1) refuse("a port without indices has one above 0");
    return program_;
  }

 private:
  std::string_view next() {
    constexpr std::string_view kSpace = " \n";
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpace), rest_.size()));
    const std::string_view word = rest_.substr(0, rest_.find_first_of(kSpace));
    rest_.remove_prefix(word.size());
    return word;
  }

  template <class Number>
  Number number() {
    const std::string_view word = next();
    Number value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size())
      refuse("'", word.substr(0, 40), "' is not a number in range");
    return value;
  }

  void read_instruction(std::string_view name) {
    const auto* rule = std::ranges::find(kRules, name, &OperationRule::name);
    if (rule == std::end(kRules)) refuse("'", name.substr(0, 40), "' is no instruction");
    if (rule->needs_date && routine_ != kStep && routine_ != kStepBack)
      refuse(name, " needs a date, and ", kRoutineNames[routine_], " has none");
    Instruction instruction{static_cast<Operation>(rule - kRules), number<uint16_t>(), {}};
    if (instruction.operation == Operation::by_schedule && pass_ == &program_.passes[kValue])
      refuse("the value pass has no bins for by_schedule");
    for (int i = 0; i < rule->operands; ++i) instruction.operands[i] = number<uint16_t>();
    if (rule->form == Form::kConstant) {
      if (pass_->constants.size() == kMaxConstants) refuse("it has too many constants");
      instruction.operands[0] = static_cast<uint16_t>(pass_->constants.size());
      pass_->constants.push_back(number<double>());
    } else if (rule->form != Form::kArithmetic) {
      const int index = instruction.operands[0] = number<uint16_t>();
      program_.count[rule->space] = std::max<int64_t>(program_.count[rule->space], index + 1);
      if (rule->space == kTape) pass_->taped = std::max(pass_->taped, index + 1);
    }
    pass_->routines[routine_].push_back(instruction);
  }

  std::string_view rest_;
  Program program_;
  Pass* pass_ = program_.passes.data();
  Routine routine_ = kStart;
};

void follow_registers(Pass& pass) {
  std::vector<int> last_setter;  // a routine, or -1
  const auto meet = [&](size_t number) {
    last_setter.resize(std::max(last_setter.size(), number + 1), -1);
    pass.is_kept.resize(last_setter.size());
  };
  for (int routine = 0; routine < kRoutines; ++routine) {
    const auto read = [&](uint16_t number) {
      meet(number);
      if (last_setter[number] < 0) refuse("register ", number, " is read before it is set");
      if (last_setter[number] != routine) pass.is_kept[number] = true;
    };
    for (const Instruction& instruction : pass.routines[routine]) {
      const OperationRule& rule = rule_of(instruction.operation);
      for (int i = 0; i < rule.operands; ++i) read(instruction.operands[i]);
      if (rule.form == Form::kWrite) {
        read(instruction.own);
      } else {
        meet(instruction.own);
        last_setter[instruction.own] = routine;
      }
    }
  }
}

}  // namespace

const OperationRule& rule_of(Operation operation) { return kRules[static_cast<int>(operation)]; }

const Program& read_program(std::string_view text) {
  static std::mutex mutex;
  static std::map<std::string, Program, std::less<>> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(text); found != known.end()) return found->second;
  Program program = Reader(text).read();
  for (Pass& pass : program.passes) follow_registers(pass);
  return known.emplace(text, std::move(program)).first->second;
}

}  // namespace tensorad::user_payoff
