// The memory-bound ops, with the names and arguments of tad.ops.
#include "engine/python/binding.h"

namespace tensorad::engine::python {

template <>
inline constexpr auto kNames<Approximation> = names("approximate", "none", "tanh");

namespace {

void bind_elementwise(nb::module_& module) {
  using Unary = std::pair<const char*, Tensor (*)(const Tensor&)>;
  for (const auto& [name, op] : std::initializer_list<Unary>{{"neg", neg},
                                                             {"abs", abs},
                                                             {"exp", exp},
                                                             {"log", log},
                                                             {"sqrt", sqrt},
                                                             {"sin", sin},
                                                             {"cos", cos},
                                                             {"tanh", tanh},
                                                             {"sigmoid", sigmoid},
                                                             {"relu", relu},
                                                             {"softplus", softplus},
                                                             {"normal_cdf", normal_cdf},
                                                             {"logical_not", logical_not}})
    module.def(name, op, "input"_a);
  using Binary = std::pair<const char*, Tensor (*)(const Numeric&, const Numeric&)>;
  for (const auto& [name, op] : std::initializer_list<Binary>{{"mul", mul},
                                                              {"div", div},
                                                              {"maximum", maximum},
                                                              {"minimum", minimum},
                                                              {"eq", eq},
                                                              {"ne", ne},
                                                              {"lt", lt},
                                                              {"le", le},
                                                              {"gt", gt},
                                                              {"ge", ge}})
    module.def(name, op, "input"_a, "other"_a);
  module.def("add", add, "input"_a, "other"_a, nb::kw_only(), "alpha"_a = 1)
      .def("sub", sub, "input"_a, "other"_a, nb::kw_only(), "alpha"_a = 1)
      .def("pow", pow, "input"_a, "exponent"_a)
      .def("gelu", adapted(gelu), "input"_a, "approximate"_a = "none")
      .def("clamp", clamp, "input"_a, "min"_a = nb::none(), "max"_a = nb::none())
      .def("where", where, "condition"_a, "input"_a, "other"_a)
      .def("axpy", axpy, "alpha"_a, "x"_a, "y"_a)
      .def("mul_add_relu", mul_add_relu, "a"_a, "b"_a, "c"_a)
      .def("logical_and", logical_and, "input"_a, "other"_a)
      .def("logical_or", logical_or, "input"_a, "other"_a);
}

template <auto kSpread>
Tensor spread(const Tensor& x, const Integers& dim, std::optional<bool> unbiased, bool keepdim,
              std::optional<double> correction) {
  if (unbiased && correction) fail(Fault::kType, "engine: give unbiased or correction, not both");
  return kSpread(x, dim, keepdim, correction.value_or(unbiased == false ? 0 : 1));
}

Tensor norm_of(const Tensor& x, const std::optional<std::variant<double, std::string>>& p,
               const Integers& dim, bool keepdim) {
  const auto order = p.value_or(2.0);
  if (const auto* name = std::get_if<std::string>(&order); name != nullptr && *name != "fro")
    fail(Fault::kUnsupported, "ops.norm: p must be a number or 'fro', but is '", *name, "'");
  return norm(x, order.index() == 0 ? std::get<0>(order) : 2, dim, keepdim);
}

void bind_reductions(nb::module_& module) {
  const auto dim = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  bind_record<Indexed>(module, "Indexed",
                       {{"values", &Indexed::values}, {"indices", &Indexed::indices}});
  module.def("sum", adapted(sum), "input"_a, dim, keepdim)
      .def("mean", adapted(mean), "input"_a, dim, keepdim)
      .def("amax", adapted(amax), "input"_a, dim, keepdim)
      .def("amin", adapted(amin), "input"_a, dim, keepdim)
      .def(
          "max", [](const Tensor& x) { return amax(x); }, "input"_a)
      .def(
          "max", [](const Tensor& a, const Tensor& b) { return maximum(a, b); }, "input"_a,
          "other"_a)
      .def("max", max, "input"_a, "dim"_a, keepdim)
      .def(
          "min", [](const Tensor& x) { return amin(x); }, "input"_a)
      .def(
          "min", [](const Tensor& a, const Tensor& b) { return minimum(a, b); }, "input"_a,
          "other"_a)
      .def("min", min, "input"_a, "dim"_a, keepdim)
      .def("argmax", argmax, "input"_a, dim, keepdim)
      .def("argmin", argmin, "input"_a, dim, keepdim)
      .def("var", adapted(spread<var>), "input"_a, dim, "unbiased"_a = nb::none(), keepdim,
           nb::kw_only(), "correction"_a = nb::none())
      .def("std", adapted(spread<stddev>), "input"_a, dim, "unbiased"_a = nb::none(), keepdim,
           nb::kw_only(), "correction"_a = nb::none())
      .def("norm", adapted(norm_of), "input"_a, "p"_a.none() = "fro", dim, keepdim)
      .def("logsumexp", adapted(logsumexp), "input"_a, "dim"_a, keepdim)
      .def("dot", dot, "input"_a, "tensor"_a);
}

void bind_lines(nb::module_& module) {
  const auto parts = [](const Tensor& x, const Numeric& pivot) {
    const auto [values, below] = partition(x, pivot);
    return std::pair(values, below);
  };
  const auto top = [](const Tensor& x, int64_t k, int64_t dim, bool largest, bool /*sorted*/) {
    return topk(x, k, dim, largest);
  };
  module.def("softmax", softmax, "input"_a, "dim"_a)
      .def("log_softmax", log_softmax, "input"_a, "dim"_a)
      .def("cumsum", cumsum, "input"_a, "dim"_a)
      .def("diff", adapted(diff), "input"_a, "n"_a = 1, "dim"_a = -1, "prepend"_a = nb::none(),
           "append"_a = nb::none())
      .def("topk", top, "input"_a, "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true)
      .def("histc", histc, "input"_a, "bins"_a = 100, "min"_a = 0, "max"_a = 0)
      .def("partition", parts, "x"_a, "pivot"_a)
      .def(
          "contiguous", [](const Tensor& x) { return x.clone(); }, "input"_a)
      .def(
          "transpose_copy",
          [](const Tensor& x, int64_t a, int64_t b) { return x.transpose(a, b).clone(); },
          "input"_a, "dim0"_a, "dim1"_a)
      .def(
          "permute_copy",
          [](const Tensor& x, const Shape& axes) { return x.permute(axes).clone(); }, "input"_a,
          "dims"_a);
}

}  // namespace

void bind_ops(nb::module_& module) {
  bind_elementwise(module);
  bind_reductions(module);
  bind_lines(module);
}

}  // namespace tensorad::engine::python
