#include <tensorad/engine/indexing.h>
#include <tensorad/engine/optim.h>

#include <cmath>
#include <unordered_set>

#include "engine/ops/arguments.h"
#include "engine/tensor/library.h"
#include "engine/training/state.h"

namespace tensorad::engine {

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type) {
  if (!(max_norm >= 0))
    fail(Fault::kValue, "ops.clip_grad_norm_: max_norm must not be negative, but is ", max_norm);
  const NoGrad no_grad;
  Tensors gradients;
  Tensors norms;
  for (const Tensor& parameter : parameters) {
    const Tensor gradient = parameter.grad();
    if (!gradient.defined() || gradient.numel() == 0) continue;
    gradients.push_back(gradient);
    const Tensor wide = gradient.to(detail::widened(gradient.dtype()));
    norms.push_back(norm(wide, norm_type).to(gradients[0].device()));
  }
  if (norms.empty()) return scalar(0);
  const Dtype dtype = detail::common_dtype(norms).value_or(Dtype::kFloat64);
  for (Tensor& own : norms) own = own.to(dtype);
  Tensor total = norm(stack(norms), norm_type);
  const Tensor factor = clamp(max_norm / (total + 1e-6), {}, 1);
  for (const Tensor& gradient : gradients) gradient.mul_(factor.to(gradient.device()));
  return total;
}

namespace optim {
namespace {

constexpr const char* kLabel = "engine.optim";

void check_setting(const char* name, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  fail(Fault::kValue, kLabel, ": ", name, " must be at least 0 and below ", limit, ", but is ",
       value);
}

void check_parameters(const Tensors& parameters) {
  if (parameters.empty()) fail(Fault::kValue, kLabel, ": there are no parameters");
  std::unordered_set<const void*> seen;
  for (size_t i = 0; const Tensor& x : parameters) {
    const char* fault = nullptr;
    if (!is_floating(x.dtype()) || !x.is_leaf()) fault = "is not a floating leaf";
    if (!x.is_contiguous()) fault = "is not contiguous";
    if (x.state().storage->is_read_only) fault = "is on a read-only buffer";
    if (x.device() != parameters[0].device()) fault = "is on another device than the first";
    if (!seen.insert(&x.state()).second) fault = "is listed twice";
    if (fault != nullptr) fail(Fault::kValue, kLabel, ": parameter ", i, " ", fault);
    ++i;
  }
}

void* written(const Tensor& x) {
  if (!x.defined()) return nullptr;
  x.state().storage->note_write();
  return x.state().data;
}

}  // namespace

Optimizer::Optimizer(const Tensors& parameters, Method method, const AdamWOptions& settings)
    : method_(method), settings_(settings) {
  const bool is_adamw = method == Method::kAdamW;
  check_parameters(parameters);
  check_setting(is_adamw ? "beta1" : "momentum", settings.beta1, is_adamw ? 1 : INFINITY);
  check_setting("beta2", settings.beta2, 1);
  check_setting("eps", settings.eps);
  check_setting("weight_decay", settings.weight_decay);
  if (method == Method::kNesterov && settings.beta1 == 0)
    fail(Fault::kValue, kLabel, ": nesterov needs a momentum above 0");
  const Options doubles{.device = parameters[0].device()};
  rate_ = empty({}, doubles);
  set_learning_rate(settings.lr);
  for (const Tensor& x : parameters) {
    const auto moment = [&](bool is_used) {
      return is_used ? zeros(x.shape(), {detail::widened(x.dtype()), x.device()}) : Tensor();
    };
    parameters_.push_back({x, moment(is_adamw || settings.beta1 != 0), moment(is_adamw),
                           is_adamw ? zeros({kProgressEntries}, doubles) : Tensor()});
  }
}

void Optimizer::zero_grad() const {
  for (const Parameter& own : parameters_) own.weights.set_grad({});
}

void Optimizer::step() const {
  const UpdateRule rule{method_ == Method::kAdamW,
                        method_ == Method::kNesterov,
                        settings_.beta1,
                        settings_.beta2,
                        settings_.eps,
                        settings_.weight_decay,
                        static_cast<const double*>(rate_.data())};
  std::array<std::vector<Updated>, kDtypes> by_dtype;
  for (const Parameter& own : parameters_) {
    const Tensor gradient = own.weights.grad();
    if (!gradient.defined()) continue;
    by_dtype[static_cast<int>(gradient.dtype())].push_back(
        {written(own.weights), gradient.data(), written(own.first_moment),
         written(own.second_moment), static_cast<double*>(written(own.progress)),
         gradient.numel()});
  }
  for (int i = 0; i < kDtypes; ++i) {
    if (by_dtype[i].empty()) continue;
    detail::launch(update_parameters_kernels, rate_.device(),
                   {{}, static_cast<Dtype>(i), rule, by_dtype[i]});
  }
}

void Optimizer::set_learning_rate(double lr) const {
  check_setting("lr", lr);
  rate_.copy_(lr);
}

NamedTensors Optimizer::state_dict() const {
  const std::vector<double> settings{static_cast<double>(method_), settings_.beta1, settings_.beta2,
                                     settings_.eps, settings_.weight_decay};
  NamedTensors state{{"lr", rate_}, {"settings", tensor(settings)}};
  for (size_t i = 0; const Parameter& own : parameters_) {
    const std::string number = std::to_string(i++);
    if (own.first_moment.defined()) state[number + ".first_moment"] = own.first_moment;
    if (own.second_moment.defined()) state[number + ".second_moment"] = own.second_moment;
    if (own.progress.defined()) state[number + ".step"] = own.progress[0];
  }
  return state;
}

void Optimizer::load_state_dict(const NamedTensors& state) const {
  constexpr const char* kLoad = "engine.optim.Optimizer.load_state_dict";
  const NamedTensors own = state_dict();
  if (state.contains("lr")) check_setting("lr", state.at("lr").item());
  const Tensor& settings = own.at("settings");
  if (state.contains("settings") && state.at("settings").to_vector() != settings.to_vector()) {
    fail(Fault::kValue, kLoad, ": the method, betas or momentum, eps and weight decay are ",
         settings, ", but the state has ", state.at("settings"));
  }
  detail::assign_all(kLoad, own, state);
}

}  // namespace optim
}  // namespace tensorad::engine
