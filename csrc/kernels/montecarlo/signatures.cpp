// The signatures of the Monte Carlo functions, in the order of operands.h.
#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/signature.h"
#include "kernels/montecarlo/operands.h"
#include "kernels/user_payoff/program.h"

namespace tensorad {
namespace {

using namespace mc;

constexpr int64_t kMaxPaths = int64_t{1} << 48;
constexpr int64_t kMaxSteps = int64_t{1} << 24;  // float32 counts steps exactly up to here
constexpr int64_t kMaxNodes = 4096;              // along each axis of a surface

enum class Model : uint8_t { kGbm, kHeston, kLocalVol, kMultiGbm };

void check_extent(const char* label, const char* what, int64_t extent, int64_t most) {
  if (extent < 1 || extent > most) {
    fail(Fault::kValue, label, ": there must be 1 to ", most, " ", what, ", but there are ",
         extent);
  }
}

template <Model kModel>
void check_paths(const char* label, const Call& call, bool /*on_host*/) {
  const auto& options = call.options;
  if (options[kSteps] % options[kDates] != 0) {
    fail(Fault::kValue, label, ": steps must be a multiple of the ", options[kDates],
         " dates, but is ", options[kSteps]);
  }
  if (options[kAntithetic] != 0 && options[kPaths] % 2 != 0) {
    fail(Fault::kValue, label, ": antithetic paths come in pairs, but paths is ", options[kPaths]);
  }
  int64_t factors = kModel == Model::kHeston ? 2 : 1;
  if (kModel == Model::kMultiGbm) {
    factors = call.extent[kAssetAxis];
    check_extent(label, "assets", factors, kMaxAssets);
  }
  if (kModel == Model::kLocalVol) {
    check_extent(label, "surface times", call.extent[kSurfaceTimeAxis], kMaxNodes);
    check_extent(label, "surface spots", call.extent[kSurfaceSpotAxis], kMaxNodes);
  }
  if (!call.inputs[kSobol].present) return;
  if (call.extent[kDimensionAxis] != factors * options[kSteps]) {
    fail(Fault::kValue, label, ": sobol has ", call.extent[kDimensionAxis],
         " dimensions but the paths need ", factors * options[kSteps]);
  }
  const int64_t most = int64_t{kScramblings} << (kSobolBits + options[kAntithetic]);
  if (options[kPaths] > most) {
    fail(Fault::kValue, label, ": Sobol sampling has at most ", most, " paths, but paths is ",
         options[kPaths]);
  }
}

template <Model kModel>
void check_simulation(const char* label, const Call& call, bool on_host) {
  Call whole = call;
  whole.options[kPaths] += call.options[kFirstSample] << call.options[kAntithetic];
  check_paths<kModel>(label, whole, on_host);
}

void check_parts(const char* label, const Call& call) {
  const int64_t samples = call.options[kPaths] >> call.options[kAntithetic];
  if (call.options[kParts] > samples) {
    fail(Fault::kValue, label, ": ", samples, " samples cannot fill ", call.options[kParts],
         " parts");
  }
}

int64_t present_mask(const Views& views) {
  int64_t mask = 0;
  for (int i = 0; i < kMaxOperands; ++i) mask |= int64_t{views[i].present} << i;
  return mask;
}

// Refuses the derivatives whose estimator would be biased.
template <Model kModel, int kFirstOfPayoff>
void check_price(const char* label, const Call& call, bool on_host) {
  check_paths<kModel>(label, call, on_host);
  check_parts(label, call);
  const int64_t payoff = call.options[kPayoff];
  const bool early = call.inputs[kFirstOfPayoff + kExercise].present;
  if (early && payoff > kDigital && payoff < kBasket) {
    fail(Fault::kValue, label, ": only a payoff on the final spots can be exercised early");
  }
  if (call.order > 0 && early && payoff == kDigital && call.options[kAllowBias] == 0) {
    fail(Fault::kUnsupported, label,
         ": a Bermudan digital jumps at exercise, so its Greeks would miss most of their value; "
         "pass allow_biased_greeks=True to have them anyway");
  }
  if (call.order < 2) return;
  if (early || payoff > kGeometricAsian) {
    fail(Fault::kUnsupported, label,
         ": derivatives go to order 1 for this payoff, but one of order 2 was asked for");
  }
  constexpr int64_t kMoveVariance =
      1 << kMaturity | 1 << kTimes | 1 << kV0 | 1 << kKappa | 1 << kTheta | 1 << kXi | 1 << kRho;
  const int64_t second =
      call.mode == Mode::kBackward ? call.wanted : present_mask(call.directions[1]);
  if (kModel == Model::kHeston && (present_mask(call.directions[0]) & kMoveVariance) != 0 &&
      (second & kMoveVariance) != 0) {
    fail(Fault::kUnsupported, label,
         ": derivatives go to order 1 in Heston's own parameters and in time, where the variance's "
         "paths have kinks; one variable of a second derivative must be the spot, strike, rate or "
         "dividend");
  }
}

template <Model kModel, int kFirstOfPayoff>
void check_user_price(const char* label, const Call& call, bool on_host) {
  check_paths<kModel>(label, call, on_host);
  check_parts(label, call);
  const user_payoff::Program& program = user_payoff::read_program(call.text);
  const auto check_reads = [&](const char* what, user_payoff::Space space, int64_t given) {
    if (program.count[space] <= given) return;
    fail(Fault::kValue, label, ": the program reads ", program.count[space], " ", what,
         ", but the call has ", given);
  };
  const auto rows = [&](int input, int axis) {
    return call.inputs[kFirstOfPayoff + input].present ? call.extent[axis] : 0;
  };
  check_reads("assets", user_payoff::kAssets,
              kModel == Model::kMultiGbm ? call.extent[kAssetAxis] : 1);
  check_reads("terms", user_payoff::kTerms, rows(kTerms, kTermAxis));
  check_reads("schedules", user_payoff::kSchedules, rows(kSchedules, kScheduleAxis));
  const int64_t per_date =
      std::max(program.count[user_payoff::kSchedules], program.count[user_payoff::kTape]);
  if (per_date * call.options[kDates] > std::numeric_limits<int32_t>::max()) {
    fail(Fault::kValue, label, ": the payoff has ", per_date, " schedules or states on each of ",
         call.options[kDates], " dates, and 2^31 - 1 values in all is the limit");
  }
  if (call.order <= call.options[kSoundOrder]) return;
  if (call.options[kSoundOrder] == 0) {
    fail(Fault::kUnsupported, label,
         ": the payoff jumps on a hard comparison, so its Greeks would be wrong; smooth it with "
         "tad.mc.above, or pass allow_biased_greeks=True to have them anyway");
  }
  fail(Fault::kUnsupported, label,
       ": derivatives go to order 1 for a payoff with a kink, such as relu or minimum, but one of "
       "order 2 was asked for; smooth it with softplus or tad.mc.above");
}

// The axes and inputs that a model's functions share.
Signature with_paths(Signature function, Model model) {
  function.axes = {
      {.owner = "the simulation", .unit = "paths", .option = kPaths},
      {.owner = "the contract", .unit = "dates", .option = kDates},
      {.owner = "the simulation", .unit = "steps", .option = kSteps},
      {"the sequence", "dimensions"},
      {"a direction number", "bits", kSobolBits},
      model == Model::kLocalVol ? Axis{"the surface", "times"} : Axis{"the model", "assets"},
      {"the surface", "spots"}};
  const bool multi = model == Model::kMultiGbm;
  const std::vector<int> assets = multi ? std::vector<int>{kAssetAxis} : std::vector<int>{};
  const int per_asset = multi ? kBroadcasts : 0;
  function.inputs = {{"spot", assets, per_asset},
                     {"rate", {}, kOptional},
                     {"dividend", assets, per_asset | kOptional},
                     {"maturity"},
                     {"times", {kDateAxis}, kOptional},
                     {"interest", {kStepAxis}, kOptional},
                     {"seed", {}, 0, Kind::kInt64},
                     {"sobol", {kDimensionAxis, kBitAxis}, kOptional | kDense, Kind::kInt64}};
  const std::vector<Operand> own[] = {{{"vol"}},
                                      {{"v0"}, {"kappa"}, {"theta"}, {"xi"}, {"rho"}},
                                      {{"surface_times", {kSurfaceTimeAxis}},
                                       {"surface_spots", {kSurfaceSpotAxis}},
                                       {"vols", {kSurfaceTimeAxis, kSurfaceSpotAxis}}},
                                      {{"loadings", {kAssetAxis, kAssetAxis}}}};
  for (const Operand& input : own[static_cast<int>(model)]) function.inputs.push_back(input);
  function.options = {{"paths", 1, kMaxPaths},
                      {"dates", 1, kMaxSteps},
                      {"steps", 1, kMaxSteps},
                      {"antithetic", 0, 1}};
  function.reads_jacobian_offsets = true;
  return function;
}

// What a model's two price functions share.
Signature with_estimate(const char* name, const KernelSet& kernels, Model model, int order) {
  Signature function = with_paths({name, "mc.price", &kernels}, model);
  function.axes.push_back({.owner = "the Jacobian", .unit = "entries", .is_jacobian = true});
  function.inputs.push_back({"part", {}, kOptional, Kind::kInt64});
  function.outputs = {
      {"value"}, {"stderr", {}, kAuxiliary}, {"jacobian", {kResultAxis}, kSaved | kAuxiliary}};
  function.options.push_back({"parts", 1, int64_t{1} << 20});
  function.order = order;
  function.saves_jacobian = true;
  return function;
}

template <Model kModel, int kLastOfModel>
Signature user_price_function(const char* name, const KernelSet& kernels, int order) {
  Signature function = with_estimate(name, kernels, kModel, order);
  function.axes.insert(function.axes.end(), {{"the payoff", "terms"}, {"the payoff", "schedules"}});
  function.inputs.insert(function.inputs.end(),
                         {{"terms", {kTermAxis}, kOptional | kDense},
                          {"schedules", {kScheduleAxis, kDateAxis}, kOptional | kDense}});
  function.options.push_back({"sound_order", 0, kMaxOrder});
  function.text = "program";
  function.check = check_user_price<kModel, kLastOfModel + 1>;
  return function;
}

template <Model kModel, int kLastOfModel>
Signature price_function(const char* name, const KernelSet& kernels, int order) {
  constexpr bool kMulti = kModel == Model::kMultiGbm;
  Signature function = with_estimate(name, kernels, kModel, order);
  function.inputs.insert(function.inputs.end(),
                         {{"strike"},
                          kMulti ? Operand{"weights", {kAssetAxis}, kBroadcasts | kOptional}
                                 : Operand{"barrier", {}, kOptional},
                          {"rebate", {}, kOptional},
                          {"exercise", {kPathAxis}, kOptional, Kind::kInt32}});
  function.options.insert(function.options.end(), {{"payoff", kMulti ? kBasket : kEuropean,
                                                    kMulti ? kWorstOf : kFloatingLookback},
                                                   {"is_call", 0, 1},
                                                   {"style", 0, kUp | kKnockIn | kDiscrete},
                                                   {"allow_biased_greeks", 0, 1}});
  function.check = check_price<kModel, kLastOfModel + 1>;
  return function;
}

// Paths are the last axis, so that neighbouring lanes write neighbouring elements.
template <Model kModel>
Signature simulate_function(const char* name, const KernelSet& kernels, int order) {
  Signature function = with_paths({name, "mc.simulate", &kernels}, kModel);
  function.axes.push_back({.owner = "a path", .unit = "points", .option = kDates, .extra = 1});
  function.outputs = {{"spots", {kResultAxis, kPathAxis}}};
  if (kModel == Model::kMultiGbm) function.outputs[0].axes = {kResultAxis, kAssetAxis, kPathAxis};
  if (kModel == Model::kHeston) function.outputs.push_back({"variances", {kResultAxis, kPathAxis}});
  function.options.push_back({"first_sample", 0, kMaxPaths});
  function.order = order;
  function.check = check_simulation<kModel>;
  return function;
}

void check_loadings(const char* label, const Call& call, bool /*on_host*/) {
  check_extent(label, "assets", call.extent[0], kMaxAssets);
}

void check_exercise(const char* label, const Call& call, bool /*on_host*/) {
  check_extent(label, "assets", call.extent[exercise::kAssetAxis], kMaxAssets);
  check_extent(label, "dates after time 0", call.extent[exercise::kDateAxis] - 1, kMaxSteps);
}

Signature exercise_function() {
  constexpr int kDate = exercise::kDateAxis;
  constexpr int kAsset = exercise::kAssetAxis;
  constexpr int kPath = exercise::kPathAxis;
  return {.name = "_mc_exercise",
          .label = "mc.Bermudan",
          .kernels = &mc_exercise_kernels,
          .axes = {{"a path", "points"}, {"the model", "assets"}, {"the simulation", "paths"}},
          .inputs = {{"spots", {kDate, kAsset, kPath}, kAuxiliary},
                     {"variances", {kDate, kPath}, kAuxiliary | kOptional},
                     {"discounts", {kDate}, kAuxiliary},
                     {"strike", {}, kAuxiliary},
                     {"weights", {kAsset}, kAuxiliary | kOptional | kBroadcasts},
                     {"dividend_discounts", {kDate, kAsset}, kAuxiliary | kOptional}},
          .outputs = {{"exercise", {kPath}, 0, Kind::kInt32}},
          .options = {{"payoff", kEuropean, kWorstOf}, {"is_call", 0, 1}},
          .order = 0,
          .check = check_exercise};
}

void check_exercise_step(const char* label, const Call& call, bool on_host) {
  check_exercise(label, call, on_host);
  check_extent(label, "paths", call.extent[exercise::kPathAxis], kMaxPaths);
  const int64_t left = call.extent[exercise::kDateAxis] - 2 - call.options[exercise::kPoint];
  const bool has_cash = call.inputs[exercise::kLaterCash].present;
  if (left < 0 || (left > 0 && !(has_cash && call.inputs[exercise::kLaterSums].present))) {
    fail(Fault::kValue, label,
         ": point must come before the last, and any but the first step needs later_cash and "
         "later_sums");
  }
}

Signature exercise_step_function() {
  Signature function = exercise_function();
  function.name = "_mc_exercise_step";
  function.axes.push_back({"a regression", "sums", exercise::kMostSums});
  function.inputs.insert(function.inputs.end(),
                         {{"later_cash", {exercise::kPathAxis}, kAuxiliary | kOptional},
                          {"later_sums", {exercise::kSumAxis}, kOptional, Kind::kFloat64}});
  function.outputs.insert(function.outputs.end(),
                          {{"cash", {exercise::kPathAxis}, kAuxiliary},
                           {"sums", {exercise::kSumAxis}, 0, Kind::kFloat64}});
  function.options.push_back({"point", 0, kMaxSteps});
  function.check = check_exercise_step;
  return function;
}

}  // namespace

std::vector<Signature> monte_carlo_signatures() {
  using enum Model;
  return {
      price_function<kGbm, kVol>("_mc_gbm_price", mc_gbm_price_kernels, 2),
      price_function<kHeston, kRho>("_mc_heston_price", mc_heston_price_kernels, 2),
      price_function<kLocalVol, kSurfaceVols>("_mc_local_vol_price", mc_local_vol_price_kernels, 1),
      price_function<kMultiGbm, kLoadings>("_mc_multi_gbm_price", mc_multi_gbm_price_kernels, 1),
      user_price_function<kGbm, kVol>("_mc_gbm_user_price", mc_gbm_user_price_kernels, 2),
      user_price_function<kHeston, kRho>("_mc_heston_user_price", mc_heston_user_price_kernels, 1),
      user_price_function<kLocalVol, kSurfaceVols>("_mc_local_vol_user_price",
                                                   mc_local_vol_user_price_kernels, 1),
      user_price_function<kMultiGbm, kLoadings>("_mc_multi_gbm_user_price",
                                                mc_multi_gbm_user_price_kernels, 2),
      simulate_function<kGbm>("_mc_gbm_simulate", mc_gbm_simulate_kernels, 2),
      simulate_function<kHeston>("_mc_heston_simulate", mc_heston_simulate_kernels, 1),
      simulate_function<kLocalVol>("_mc_local_vol_simulate", mc_local_vol_simulate_kernels, 1),
      simulate_function<kMultiGbm>("_mc_multi_gbm_simulate", mc_multi_gbm_simulate_kernels, 2),
      {.name = "_mc_loadings",
       .label = "mc.MultiGBM",
       .kernels = &mc_loadings_kernels,
       .axes = {{"the model", "assets"}},
       .inputs = {{"vol", {0}, kBroadcasts}, {"correlation", {0, 0}}},
       .outputs = {{"loadings", {0, 0}}},
       .check = check_loadings},
      exercise_function(),
      exercise_step_function()};
}

}  // namespace tensorad
