// Layers, optimisers and metrics.
#include <nanobind/stl/shared_ptr.h>

#include "engine/python/binding.h"

namespace tensorad::engine::python {

template <>
inline constexpr auto kNames<nn::Scheme> =
    names("scheme", "he_normal", "he_uniform", "xavier_normal", "xavier_uniform");

namespace {

template <class Layer>
void bind_activation(nb::module_& module, const char* name) {
  nb::class_<Layer, nn::Module>(module, name, nb::is_final()).def(nb::init<>());
}

// `layer.weight -= step` assigns the tensor that it has just changed.
template <class Layer>
void bind_parameters(nb::class_<Layer, nn::Module> layer) {
  const auto keep = [](Tensor Layer::* member) {
    return [member](const Layer& self, const Tensor& given) {
      if (given.reference().get() != (self.*member).reference().get())
        fail(Fault::kUnsupported, "engine.nn: a parameter cannot be replaced; copy_ into it");
    };
  };
  layer.def_prop_rw(
           "weight", [](const Layer& x) { return x.weight; }, keep(&Layer::weight))
      .def_prop_rw("bias", [](const Layer& x) { return maybe(x.bias); }, keep(&Layer::bias));
}

void bind_layers(nb::module_ module) {
  using namespace nn;
  const auto dtype = "dtype"_a = "float64";
  const auto device = "device"_a = "cpu";
  const auto generator = "generator"_a = nb::none();
  module.def("initialise", adapted(initialise), "weight"_a, "scheme"_a, "gain"_a = 1.0,
             nb::kw_only(), generator);
  nb::class_<Module>(module, "Module")
      .def("__call__", &Module::forward, "input"_a)
      .def("parameters", &Module::parameters)
      .def("named_parameters", &Module::named_parameters)
      .def("state_dict", &Module::state_dict)
      .def("load_state_dict", &Module::load_state_dict, "state"_a);

  const auto make_linear = [](Linear* self, int64_t inputs, int64_t outputs, bool bias,
                              From<Dtype> type, From<Device> where, From<Scheme> scheme,
                              Generator* draws) {
    new (self) Linear(inputs, outputs, {Given<Dtype>::convert(type), Device::named(where)},
                      Given<Scheme>::convert(scheme), bias, Given<Generator>::convert(draws));
  };
  bind_parameters(nb::class_<Linear, Module>(module, "Linear", nb::is_final())
                      .def("__init__", make_linear, "in_features"_a, "out_features"_a,
                           "bias"_a = true, nb::kw_only(), dtype, device, "scheme"_a = "he_uniform",
                           generator));
  const auto make_norm = [](LayerNorm* self, const Shape& shape, double eps, From<Dtype> type,
                            From<Device> where) {
    new (self) LayerNorm(shape, {Given<Dtype>::convert(type), Device::named(where)}, eps);
  };
  bind_parameters(nb::class_<LayerNorm, Module>(module, "LayerNorm", nb::is_final())
                      .def("__init__", make_norm, "normalized_shape"_a, "eps"_a = 1e-5,
                           nb::kw_only(), dtype, device));
  bind_activation<ReLU>(module, "ReLU");
  bind_activation<GELU>(module, "GELU");
  bind_activation<Tanh>(module, "Tanh");
  bind_activation<Sigmoid>(module, "Sigmoid");
  bind_activation<Softmax>(module, "Softmax");
  const auto make_sequence = [](Sequential* self, const nb::args& given) {
    Sequential::Layers layers;
    if (!nb::try_cast(given, layers))
      fail(Fault::kType, "engine.nn.Sequential: it takes the engine's modules");
    new (self) Sequential(std::move(layers));
  };
  nb::class_<Sequential, Module>(module, "Sequential", nb::is_final())
      .def("__init__", make_sequence, nb::sig("def __init__(self, *layers: Module) -> None"))
      .def_prop_ro("layers", [](const Sequential& x) { return x.layers(); });
}

void bind_optimisers(nb::handle module) {
  using namespace optim;
  nb::class_<Optimizer>(module, "Optimizer")
      .def("zero_grad", &Optimizer::zero_grad)
      .def("step", &Optimizer::step)
      .def_prop_rw("lr", &Optimizer::learning_rate, &Optimizer::set_learning_rate)
      .def("state_dict", &Optimizer::state_dict)
      .def("load_state_dict", &Optimizer::load_state_dict, "state"_a);
  const auto make_sgd = [](SGD* self, From<Tensors> parameters, double lr, double momentum,
                           double weight_decay, bool nesterov) {
    new (self) SGD(Given<Tensors>::convert(parameters), {lr, momentum, weight_decay, nesterov});
  };
  nb::class_<SGD, Optimizer>(module, "SGD")
      .def("__init__", make_sgd, "params"_a, "lr"_a = 1e-3, "momentum"_a = 0.0, nb::kw_only(),
           "weight_decay"_a = 0.0, "nesterov"_a = false);
  const auto make_adamw = [](AdamW* self, From<Tensors> parameters, double lr,
                             std::pair<double, double> betas, double eps, double weight_decay) {
    new (self) AdamW(Given<Tensors>::convert(parameters),
                     {lr, betas.first, betas.second, eps, weight_decay});
  };
  nb::class_<AdamW, Optimizer>(module, "AdamW")
      .def("__init__", make_adamw, "params"_a, "lr"_a = 1e-3, "betas"_a = std::pair(0.9, 0.999),
           "eps"_a = 1e-8, "weight_decay"_a = 1e-2);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_layers(
      module.def_submodule("nn", "Layers, with the parameters of their namesakes in torch.nn."));
  bind_optimisers(module.def_submodule("optim", "Optimisers, with PyTorch's formulas."));
  nb::class_<ClassificationMetrics>(module, "ClassificationMetrics")
      .def_ro("confusion", &ClassificationMetrics::confusion,
              "By true class, then by predicted class.")
      .def_ro("accuracy", &ClassificationMetrics::accuracy)
      .def_ro("precision", &ClassificationMetrics::precision)
      .def_ro("recall", &ClassificationMetrics::recall)
      .def_ro("f1", &ClassificationMetrics::f1)
      .def_ro("macro_f1", &ClassificationMetrics::macro_f1);
  module.def("classification_metrics", classification_metrics, "scores"_a, "target"_a)
      .def("clip_grad_norm_", adapted(clip_grad_norm_), "parameters"_a, "max_norm"_a,
           "norm_type"_a = 2.0);
}

}  // namespace tensorad::engine::python
