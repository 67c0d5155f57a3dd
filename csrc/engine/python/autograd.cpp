// The tape: gradients, modes, and functions of the user's own.
#include <nanobind/stl/set.h>

#include "engine/python/binding.h"

namespace tensorad::engine::python {

template <>
inline constexpr auto kNames<Coupling> = names("coupling", "elementwise", "dense");
template <>
inline constexpr auto kNames<Family> = names("family", "view", "tensor", "pricing");

namespace {

using Callable = nb::typed<nb::callable, nb::object(nb::ellipsis)>;

// A Python function that any thread may call, copy and drop.
class Callback {
 public:
  explicit Callback(const nb::callable& function)
      : function_(new nb::object(function), [](nb::object* own) {
          if (!nb::is_alive()) return;
          const nb::gil_scoped_acquire lock;
          delete own;
        }) {}

  Tensors operator()(const Tensors& arguments) const {
    const nb::gil_scoped_acquire lock;
    return tensors_in((*function_)(*nb::cast(maybe(arguments))));
  }
  Tensors operator()(const BackwardCall& call) const {
    const nb::gil_scoped_acquire lock;
    return tensors_in((*function_)(nb::cast(call, nb::rv_policy::copy)));
  }
  [[nodiscard]] Tensor one(const Tensors& arguments) const {
    const Tensors found = (*this)(arguments);
    if (found.size() != 1)
      fail(Fault::kType, "engine: the function must give one tensor, but gave ", found.size());
    return found[0];
  }

 private:
  static Tensors tensors_in(const nb::object& result) {
    if (std::variant<Tensor, MaybeTensors> found; nb::try_cast(result, found, false))
      return Given<Tensors>::convert(found);
    fail(Fault::kType, "engine: the function must give the engine's tensors, but gave ",
         nb::inst_name(result).c_str());
  }

  std::shared_ptr<nb::object> function_;
};

MaybeTensors gradients(const Tensors& outputs, const Tensors& inputs,
                       const std::optional<std::variant<Tensor, MaybeTensors>>& grad_outputs,
                       std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
  return maybe(grad(outputs, inputs,
                    {grad_outputs ? Given<Tensors>::convert(*grad_outputs) : Tensors(),
                     retain_graph, create_graph, allow_unused}));
}

Tensor solved(const Callable& solve, const Callable& residual, const Tensors& parameters,
              Coupling coupling, std::optional<double> tolerance) {
  return implicit([own = Callback(solve)](const Tensors& given) { return own.one(given); },
                  [own = Callback(residual)](const Tensor& x, Tensors given) {
                    given.insert(given.begin(), x);
                    return own.one(given);
                  },
                  parameters, {coupling, tolerance});
}

bool checked(const Callable& function, const Tensors& inputs, int order, double eps, double atol,
             double rtol) {
  gradcheck(Callback(function), inputs, {order, eps, atol, rtol});
  return true;
}

void bind_functions(nb::module_& module) {
  nb::class_<BackwardCall>(module, "BackwardCall",
                           "Inputs and outputs are None unless they are saved.")
      .def_prop_ro("inputs", [](const BackwardCall& x) { return maybe(x.inputs); })
      .def_prop_ro("outputs", [](const BackwardCall& x) { return maybe(x.outputs); })
      .def_prop_ro("grad_outputs", [](const BackwardCall& x) { return maybe(x.grad_outputs); })
      .def_ro("needed", &BackwardCall::needed);
  const auto make = [](Function* self, std::string name, const Callable& forward,
                       const Callable& backward, bool saves_inputs, bool saves_outputs,
                       bool has_higher_derivatives) {
    new (self) Function{std::move(name), Callback(forward), Callback(backward),
                        saves_inputs,    saves_outputs,     has_higher_derivatives};
  };
  const auto call = [](const Function& self, const nb::args& given) -> nb::object {
    std::variant<Tensor, MaybeTensors> inputs;
    if (!nb::try_cast(given, inputs))
      fail(Fault::kType, self.name, ": it takes the engine's tensors");
    const Tensors outputs = self(Given<Tensors>::convert(inputs));
    return outputs.size() == 1 ? nb::cast(outputs[0]) : nb::tuple(nb::cast(outputs));
  };
  nb::class_<Function>(module, "Function",
                       "`forward(*inputs)` gets them without history. `backward(call)` gives a "
                       "gradient for each input.")
      .def("__init__", make, "name"_a, "forward"_a, "backward"_a, nb::kw_only(),
           "saves_inputs"_a = true, "saves_outputs"_a = true, "has_higher_derivatives"_a = false)
      .def("__call__", call, nb::sig("def __call__(self, *inputs: Tensor | None) -> typing.Any"));
  module.def("implicit", adapted(solved), "solve"_a, "residual"_a, "parameters"_a, nb::kw_only(),
             "coupling"_a = "dense", "tolerance"_a = nb::none(),
             "`solve(*parameters)`, differentiated as the x with `residual(x, *parameters) == 0`.");
  module.def("gradcheck", adapted(checked), "function"_a, "inputs"_a, nb::kw_only(), "order"_a = 1,
             "eps"_a = 1e-6, "atol"_a = 1e-5, "rtol"_a = 1e-3);
}

void bind_registry(nb::module_& module) {
  nb::class_<RuleInfo>(module, "RuleInfo")
      .def_ro("name", &RuleInfo::name)
      .def_prop_ro("family", [](const RuleInfo& x) { return text_of(x.family); })
      .def_ro("order", &RuleInfo::order, "The highest derivative, or None for any.");
  const auto applied = [](const nb::callable& function) {
    const RuleTrace trace;
    function();
    return std::set<std::string>(trace.names.begin(), trace.names.end());
  };
  const auto raw =
      +[](std::string_view name, const Tensors& tensors, const std::vector<int64_t>& integers) {
        return maybe(call_pricing_op(name, tensors, integers));
      };
  module.def("rules", [] { return rules(); })
      .def("rules_applied_by", applied, "function"_a,
           nb::sig(
               "def rules_applied_by(function: collections.abc.Callable[[], object]) -> set[str]"))
      .def("call_pricing_op", adapted(raw), "name"_a, "tensors"_a, "integers"_a);
}

}  // namespace

void bind_autograd(nb::module_& module) {
  module
      .def("grad", adapted(gradients), "outputs"_a, "inputs"_a, "grad_outputs"_a = nb::none(),
           "retain_graph"_a = nb::none(), "create_graph"_a = false, nb::kw_only(),
           "allow_unused"_a = false, ReleasesGil())
      .def("hessian_vector_product", adapted(hessian_vector_product), "loss"_a, "inputs"_a,
           "vectors"_a, ReleasesGil())
      .def("to_dot", adapted(to_dot), "outputs"_a, "names"_a = nb::dict())
      .def("is_grad_enabled", is_recording);
  Block<NoGrad>::bind(module, "no_grad", "In it, this thread's ops are not recorded.")
      .def(nb::init<>());
  Block<GradMode>::bind(module, "grad_mode", "In it, this thread's ops are recorded, or are not.")
      .def(nb::init<bool>(), "enabled"_a);
  Block<AnomalyMode>::bind(module, "detect_anomaly",
                           "In it, what makes a NaN raises, with its name.")
      .def(nb::init<>());
  bind_functions(module);
  bind_registry(module);
}

}  // namespace tensorad::engine::python
