// New tensors, random ones, joins and compact matrices.
#include "engine/python/binding.h"

namespace tensorad::engine::python {

template <>
inline constexpr auto kNames<Order> = names("order", "C", "F");

namespace {

// A function of some parameters and then Options, whose fields become keywords.
template <class... Parameters, class Function, class... Arguments>
void bind_maker(nb::module_& module, const char* name, Function function,
                const Arguments&... arguments) {
  const auto make = [function](Parameters... given, From<Dtype> dtype, From<Device> device,
                               bool requires_grad, From<Order> order) {
    return function(given..., Options{Given<Dtype>::convert(dtype), Given<Device>::convert(device),
                                      requires_grad, Given<Order>::convert(order)});
  };
  module.def(name, make, arguments..., nb::kw_only(), "dtype"_a = "float64", "device"_a = "cpu",
             "requires_grad"_a = false, "order"_a = "C");
}

template <auto kDraw, class... Numbers, class... Arguments>
void bind_draw(nb::module_& module, const char* name, const Arguments&... arguments) {
  const auto draw = +[](const Shape& shape, Numbers... numbers, Dtype dtype, Device device,
                        bool requires_grad, Generator& generator) {
    return kDraw(shape, numbers..., {dtype, device, requires_grad}, generator);
  };
  module.def(name, adapted(draw), "shape"_a, arguments..., nb::kw_only(), "dtype"_a = "float64",
             "device"_a = "cpu", "requires_grad"_a = false, "generator"_a = nb::none());
}

void bind_random(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def(nb::init<uint64_t>(), "seed"_a)
      .def("seed", &Generator::seed, "seed"_a);
  module.def("manual_seed", [](uint64_t seed) { default_generator().seed(seed); }, "seed"_a);
  bind_draw<uniform, double, double>(module, "uniform", "low"_a = 0.0, "high"_a = 1.0);
  bind_draw<normal, double, double>(module, "normal", "mean"_a = 0.0, "std"_a = 1.0);
  bind_draw<exponential, double>(module, "exponential", "rate"_a = 1.0);
  module.def("integers", adapted(integers), "shape"_a, "low"_a, "high"_a, nb::kw_only(),
             "device"_a = "cpu", "generator"_a = nb::none());
  module.def("permutation", adapted(permutation), "count"_a, nb::kw_only(), "device"_a = "cpu",
             "generator"_a = nb::none());
  module.def("multinomial", adapted(multinomial), "weights"_a, "count"_a, "replacement"_a = false,
             nb::kw_only(), "generator"_a = nb::none());
}

template <class Matrix>
nb::class_<Matrix> bind_matrix(nb::module_& module, const char* name) {
  return nb::class_<Matrix>(module, name)
      .def(
          "__matmul__", [](const Matrix& self, const Tensor& other) { return matmul(self, other); },
          nb::is_operator())
      .def("dense", [](const Matrix& self) { return dense(self); });
}

void bind_matrices(nb::module_& module) {
  bind_matrix<IdentityMatrix>(module, "IdentityMatrix")
      .def(nb::init<int64_t>(), "size"_a)
      .def_ro("size", &IdentityMatrix::size);
  bind_matrix<DiagonalMatrix>(module, "DiagonalMatrix")
      .def(nb::init<Tensor>(), "diagonal"_a)
      .def_ro("diagonal", &DiagonalMatrix::diagonal);
  bind_matrix<BandedMatrix>(module, "BandedMatrix")
      .def(nb::init<Tensor, int64_t>(), "bands"_a, "upper"_a)
      .def_ro("bands", &BandedMatrix::bands)
      .def_ro("upper", &BandedMatrix::upper);
  bind_matrix<TriangularMatrix>(module, "TriangularMatrix")
      .def(nb::init<Tensor, bool>(), "packed"_a, "upper"_a)
      .def_ro("packed", &TriangularMatrix::packed)
      .def_ro("upper", &TriangularMatrix::upper);
  bind_matrix<CooMatrix>(module, "CooMatrix")
      .def(nb::init<Tensor, Tensor, int64_t, int64_t>(), "indices"_a, "values"_a, "rows"_a,
           "columns"_a)
      .def_ro("indices", &CooMatrix::indices)
      .def_ro("values", &CooMatrix::values);

  module.def(
      "diagonal_matmul",
      [](const Tensor& diagonal, const Tensor& other) {
        return matmul(DiagonalMatrix{diagonal}, other);
      },
      "diagonal"_a, "other"_a);
  module.def(
      "banded_matmul",
      [](const Tensor& bands, const Tensor& other, int64_t upper) {
        return matmul(BandedMatrix{bands, upper}, other);
      },
      "bands"_a, "other"_a, "upper"_a);
  module.def(
      "triangular_matmul",
      [](const Tensor& packed, const Tensor& other, bool upper) {
        return matmul(TriangularMatrix{packed, upper}, other);
      },
      "packed"_a, "other"_a, nb::kw_only(), "upper"_a);
  module.def(
      "coo_matmul",
      [](const Tensor& indices, const Tensor& values, std::pair<int64_t, int64_t> size,
         const Tensor& other) {
        return matmul(CooMatrix{indices, values, size.first, size.second}, other);
      },
      "indices"_a, "values"_a, "size"_a, "other"_a);
  module.def("solve_triangular", solve_triangular, "A"_a, "B"_a, nb::kw_only(), "upper"_a,
             "left"_a = true, "unitriangular"_a = false);
}

}  // namespace

void bind_creation(nb::module_& module) {
  using Bound = std::optional<double>;
  const auto steps = [](double start, Bound stop, double step, const Options& options) {
    return arange(stop ? start : 0, stop.value_or(start), step, options);
  };
  bind_maker<const Shape&>(module, "empty", empty, "shape"_a);
  bind_maker<const Shape&>(module, "zeros", zeros, "shape"_a);
  bind_maker<const Shape&>(module, "ones", ones, "shape"_a);
  bind_maker<const Shape&, double>(module, "full", full, "shape"_a, "value"_a);
  bind_maker<double, Bound, double>(module, "arange", steps, "start"_a, "stop"_a = nb::none(),
                                    "step"_a = 1);
  bind_maker<double, double, int64_t>(module, "linspace", linspace, "start"_a, "stop"_a, "count"_a);
  bind_maker<int64_t, std::optional<int64_t>>(module, "eye", eye, "rows"_a,
                                              "columns"_a = nb::none());
  module.def("empty_like", empty_like, "input"_a)
      .def("zeros_like", zeros_like, "input"_a)
      .def("ones_like", ones_like, "input"_a)
      .def("full_like", full_like, "input"_a, "value"_a)
      .def("diag", diag, "input"_a, "diagonal"_a = 0)
      .def("tril", tril, "input"_a, "diagonal"_a = 0)
      .def("triu", triu, "input"_a, "diagonal"_a = 0)
      .def("cat", cat, "tensors"_a, "dim"_a = 0)
      .def("stack", stack, "tensors"_a, "dim"_a = 0)
      .def("index_select", index_select, "input"_a, "dim"_a, "index"_a)
      .def("gather", gather, "input"_a, "dim"_a, "index"_a)
      .def("masked_select", masked_select, "input"_a, "mask"_a);
  bind_random(module);
  bind_matrices(module);
}

}  // namespace tensorad::engine::python
