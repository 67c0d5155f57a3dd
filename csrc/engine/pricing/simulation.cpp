#include "engine/pricing/simulation.h"

#include <tensorad/engine/autograd.h>
#include <tensorad/engine/indexing.h>
#include <tensorad/engine/random.h>

#include <cmath>

#include "engine/tensor/library.h"

namespace tensorad::engine::detail {
namespace {

namespace codes = tensorad::mc;

constexpr int64_t kLeastWatchedSteps = 64;
constexpr int64_t kMostSteps = int64_t{1} << 24;

Tensor find(const NamedTensors& values, const char* name) {
  const auto found = values.find(name);
  return found == values.end() ? Tensor() : found->second;
}

Tensor after_zero(const Tensor& x) {
  return cat({zeros(x.shape().part(0, -1).then({1}), options_of(x)), x}, -1);
}

// It is written by a kernel, so that a graph can capture it.
Tensor seed_tensor(std::optional<int64_t> seed, Device device) {
  if (!seed) return integers({}, 0, int64_t{1} << 62, device);
  Tensor result = empty({}, {Dtype::kInt64, device});
  launch(generate_kernels, device,
         {.series = Series::kIntegers,
          .result = {Library::data(result), 0, Dtype::kInt64},
          .count = 1,
          .lowest = *seed,
          .range = 1});
  return result;
}

}  // namespace

Simulation::Simulation(const char* label, Contract contract, const Numeric& maturity,
                       const mc::Sampling& sampling, bool for_greeks)
    : label_(label), contract_(std::move(contract)), sampling_(sampling) {
  checked_range(label, "paths", sampling.paths, sampling.antithetic ? 2 : 1, int64_t{1} << 48);
  check_reach(maturity);
  place(maturity, for_greeks);
  if (contract_.has_assets) {
    const Tensor& correlation = values["correlation"];
    if (correlation.dim() < 2)
      mismatch(label, "correlation must be [assets, assets]", {correlation});
    assets_ = correlation.size(-1);
  }
  take_dates();
}

// The kernels give NaN by the same rule, for values that are tensors.
void Simulation::check_reach(const Numeric& maturity) const {
  if (contract_.model_name != "gbm" || !contract_.is_unbounded()) return;
  const auto is_vol = [](const Named& x) { return std::string_view(x.name) == "vol"; };
  const double vol = std::ranges::find_if(contract_.fields, is_vol)->value.number;
  const auto paths = static_cast<double>(std::max<int64_t>(sampling_.paths, 100));
  if (!(vol * vol * maturity.number > 2 * std::log(paths))) return;
  fail(Fault::kValue, label_, ": ", sampling_.paths,
       " paths cannot reach the tail that holds a call's value at vol ", vol, " and maturity ",
       maturity.number, "; vol is a decimal, as in 0.2 for 20%");
}

void Simulation::place(const Numeric& maturity, bool for_greeks) {
  std::vector<Contract::Field>& fields = contract_.fields;
  fields.push_back({{"maturity", maturity, Range::kNotNegative}});
  Placement placed(label_, {fields.begin(), fields.end()}, {sampling_.times});
  placed.dtype = sampling_.dtype.value_or(placed.dtype);
  placed.device = sampling_.device.value_or(placed.device);
  options = {placed.dtype, placed.device};
  const auto moved = [&](const Tensor& x) {
    return sampling_.device && x.defined() && !is_host_scalar(x) ? x.to(options.device) : x;
  };
  for (const Contract::Field& field : fields) {
    const std::string name = field.name;
    const bool is_zero = !field.value.tensor.defined() && field.value.number == 0;
    if (is_zero && !for_greeks && (name == "dividend" || name == "rebate")) continue;
    values[name] = moved(placed(field));
    core_ranks_[name] = field.core_rank;
  }
  times_ = moved(placed(sampling_.times));
  seed_ = seed_tensor(sampling_.seed, options.device);
}

void Simulation::take_dates() {
  std::optional<int64_t> steps = sampling_.steps;
  substeps_ = checked_range(label_, "substeps", sampling_.substeps, 1, kMostSteps);
  if (times_.defined()) {
    if (times_.dim() == 0 || steps.value_or(times_.size(-1)) != times_.size(-1))
      mismatch(label_, "times must have a date for each step", {times_});
    steps = times_.size(-1);
  }
  const bool needs_dates = contract_.needs_dates;
  if (!steps && (needs_dates || !contract_.is_exact)) {
    fail(Fault::kValue, label_, ": steps or times must give ",
         needs_dates ? "the contract's dates" : "the model's time steps");
  }
  dates_ = checked_range(label_, "steps", steps.value_or(1), 1, kMostSteps);
  if (!contract_.is_exact) return;
  const bool watches = contract_.payoff > codes::kDigital && contract_.payoff < codes::kBasket;
  if (needs_dates || !watches) {
    substeps_ = 1;
  } else if (contract_.curve || values.contains("rebate")) {
    // The time of a hit needs steps, as does a curve's drift between the dates.
    substeps_ = std::max(substeps_, (kLeastWatchedSteps + dates_ - 1) / dates_);
  }
  if (!needs_dates && !watches) {
    dates_ = 1;
    times_ = {};
  }
}

const Op& Simulation::op(const char* suffix) const {
  return find_pricing_op("_mc_" + contract_.model_name + suffix);
}

// The times of Contract::time, in kernels/montecarlo/parameters.h.
Tensor Simulation::step_ends(const NamedTensors& given, int64_t substeps) const {
  const Tensor maturity = given.at("maturity").to(options.device).unsqueeze(-1);
  const auto shares = [&](int64_t count) {
    return arange(1, static_cast<double>(count + 1), 1, options) / count;
  };
  if (!times_.defined()) return maturity * shares(dates_ * substeps);
  const Tensor ends = where(lt(shares(dates_), 1), times_, maturity);
  const Tensor starts = after_zero(ends.slice(-1, {0, -1}));
  const Tensor all = ends.unsqueeze(-1) - ((ends - starts).unsqueeze(-1) * (1 - shares(substeps)));
  return all.reshape(ends.shape().part(0, -1).then({dates_ * substeps}));
}

Tensor Simulation::zero_rates(const NamedTensors& given, const Tensor& times) const {
  const Curve& curve = contract_.curve.value();  // NOLINT(bugprone-unchecked-optional-access)
  return run(pricing_op<"curve_zero_rate">(),
             {curve.times().to(options.dtype).to(options.device), given.at("rate"), times},
             {static_cast<int64_t>(curve.interpolation())})[0];
}

Tensors Simulation::path_inputs(const NamedTensors& given) const {
  Tensors inputs(codes::kFirstOfModel);
  inputs[codes::kSpot] = given.at("spot");
  inputs[codes::kDividend] = find(given, "dividend");
  inputs[codes::kMaturity] = given.at("maturity");
  inputs[codes::kTimes] = times_;
  inputs[codes::kSeed] = seed_;
  if (contract_.curve) {
    const Tensor ends = step_ends(given, substeps_);
    inputs[codes::kInterest] = zero_rates(given, ends) * ends;
  } else {
    inputs[codes::kRate] = given.at("rate");
  }
  if (const Tensor& table = sampling_.sobol; table.defined()) {
    const int64_t dimensions = dates_ * substeps_ * (assets_ + (contract_.has_variance ? 1 : 0));
    inputs[codes::kSobol] = table.slice(0, {0, dimensions}).to(options.device);
  }
  Tensors own;
  for (const char* name : contract_.model_inputs) own.push_back(given.at(name));
  if (contract_.has_assets) own = {run(pricing_op<"_mc_loadings">(), own)[0]};
  inputs.insert(inputs.end(), own.begin(), own.end());
  return inputs;
}

std::vector<int64_t> Simulation::path_options() const {
  return {sampling_.paths, dates_, dates_ * substeps_, sampling_.antithetic ? 1 : 0};
}

mc::Estimate Simulation::price(const NamedTensors& given, int64_t parts,
                               const Tensor& exercise) const {
  Tensor part;
  if (parts > 1) {
    part = arange(0, static_cast<double>(parts), 1, {Dtype::kInt64, options.device})
               .reshape(Shape{parts}.then(units(batch_shape().rank())));
  }
  Tensors inputs = path_inputs(given);
  inputs.insert(
      inputs.end(),
      {part, given.contains("strike") ? given.at("strike") : scalar(0, {options.dtype}),
       find(given, contract_.has_assets ? "weights" : "barrier"), find(given, "rebate"), exercise});
  std::vector<int64_t> choices = path_options();
  choices.insert(choices.end(), {parts, contract_.payoff, contract_.is_call, contract_.style,
                                 sampling_.allow_biased_greeks ? 1 : 0});
  const Operands<Tensor> found = run(op("_price"), inputs, choices);
  return {found[codes::kValue], found[codes::kStandardError]};
}

mc::Paths Simulation::simulate(const NamedTensors& given) const {
  std::vector<int64_t> choices = path_options();
  choices.push_back(0);  // from the first sample on
  const Operands<Tensor> found = run(op("_simulate"), path_inputs(given), choices);
  return {found[codes::kSpotPaths], found[codes::kVariancePaths]};
}

Tensor Simulation::exercise() const {
  if (!contract_.is_early) return {};
  const NoGrad no_grad;
  const auto [spots, variances] = simulate(values);
  const Tensor times = after_zero(step_ends(values, 1));
  const Tensor rates = contract_.curve ? zero_rates(values, times)
                                       : values.at("rate").to(options.device).unsqueeze(-1);
  Tensor kept;  // [points, assets]
  if (values.contains("dividend")) {
    Tensor dividend = values.at("dividend").to(options.device);
    if (!contract_.has_assets || dividend.dim() == 0) dividend = dividend.unsqueeze(-1);
    kept = exp(-dividend.unsqueeze(-2) * times.unsqueeze(-1));
    kept = kept.expand(kept.shape().part(0, -1).then({assets_}));
  }
  return run(pricing_op<"_mc_exercise">(),
             {contract_.has_assets ? spots : spots.unsqueeze(-2), variances, exp(-rates * times),
              values.at("strike"), find(values, "weights"), kept},
             {contract_.payoff, contract_.is_call})[0];
}

Shape Simulation::batch_shape() const {
  Shape batch = times_.defined() ? times_.shape().part(0, -1) : Shape();
  for (const auto& [name, x] : values)
    batch = broadcast(batch, x.shape().part(0, std::max(x.dim() - core_ranks_.at(name), 0)));
  return batch;
}

Shape Simulation::core_shape(const std::string& name) const {
  const int rank = core_ranks_.at(name);
  if (contract_.has_assets && rank == 1 && name != "rate") return {assets_};
  return rank == 0 ? Shape() : values.at(name).shape().part(-rank);
}

}  // namespace tensorad::engine::detail
