// The Tensor class's arithmetic, comparisons and augmented assignments.
#include "engine/python/binding.h"
#include "engine/tensor/library.h"

namespace tensorad::engine::python {
namespace {

template <auto kOp>
void bind_operator(nb::class_<Tensor>& tensor, const char* name, const char* reflected = nullptr) {
  tensor.def(name, [](const Tensor& a, const Numeric& b) { return kOp(a, b); }, nb::is_operator());
  if (reflected != nullptr)
    tensor.def(
        reflected, [](const Tensor& b, const Numeric& a) { return kOp(a, b); }, nb::is_operator());
}

Tensor plus(const Numeric& a, const Numeric& b) { return a + b; }
Tensor minus(const Numeric& a, const Numeric& b) { return a - b; }

Tensor product(const Tensor& a, const Tensor& b) { return matmul(a, b); }

Tensor flags(const Numeric& x) {
  if (x.is_bool) return scalar(x.number, {Dtype::kBool});
  if (x.tensor.defined() && x.tensor.dtype() == Dtype::kBool) return x.tensor;
  fail(Fault::kType, "engine: &, | and ~ take bools, but got ",
       x.tensor.defined() ? name_of(x.tensor.dtype()) : "a number");
}

Tensor both(const Numeric& a, const Numeric& b) { return logical_and(flags(a), flags(b)); }
Tensor either(const Numeric& a, const Numeric& b) { return logical_or(flags(a), flags(b)); }

// Left to itself, Python would compare the identities of a tensor and an array.
template <auto kOp>
void bind_equality(nb::class_<Tensor>& tensor, const char* name) {
  const auto compare = [](const Tensor& x, nb::handle other) {
    using Result = nb::typed<nb::object, Tensor>;
    if (Numeric own; nb::try_cast(other, own)) return Result(nb::cast(kOp(x, own)));
    if (PyNumber_Check(other.ptr()) == 0 && !PyList_Check(other.ptr()))
      return Result(nb::not_implemented());
    fail(Fault::kType, "engine: == and != take a tensor, or a number that float64 holds, but got ",
         nb::inst_name(other).c_str(), "; convert it with engine.tensor");
  };
  tensor.def(name, compare, nb::arg().none());
}

// `x += y` changes x. If that has to be recorded, x's Python object takes the result as its tensor,
// which is the same only if nothing else has the old one's memory.
template <auto kOp>
void bind_in_place(nb::class_<Tensor>& tensor, const char* name) {
  const auto update = [](Tensor& x, const Numeric& other) {
    const auto& storage = x.state().storage;
    const bool is_alone = x.reference().is_sole() && storage.is_sole() && !storage->is_foreign;
    const Tensor result = kOp(x, other);
    detail::check_receives("engine", x.dtype(), result.dtype());
    if (!result.requires_grad() || (x.is_leaf() && x.requires_grad())) return x.copy_(result);
    if (result.shape() != x.shape()) {
      fail(Fault::kValue, "engine: the result has shape ", result.shape(), ", but the target has ",
           x.shape());
    }
    if (!is_alone) {
      fail(Fault::kUnsupported, "engine: a write in place cannot be recorded while a view or the ",
           "tape shares the target's memory; write it as x = x + y");
    }
    x = result.to(x.dtype()).to(x.device());
    x.state().wrapper = &x;
    return x;
  };
  tensor.def(name, update, nb::is_operator());
}

}  // namespace

void bind_operators(nb::class_<Tensor>& tensor) {
  bind_operator<plus>(tensor, "__add__", "__radd__");
  bind_operator<minus>(tensor, "__sub__", "__rsub__");
  bind_operator<mul>(tensor, "__mul__", "__rmul__");
  bind_operator<div>(tensor, "__truediv__", "__rtruediv__");
  bind_operator<pow>(tensor, "__pow__", "__rpow__");
  bind_operator<both>(tensor, "__and__", "__rand__");
  bind_operator<either>(tensor, "__or__", "__ror__");
  bind_equality<eq>(tensor, "__eq__");
  bind_equality<ne>(tensor, "__ne__");
  bind_operator<lt>(tensor, "__lt__");
  bind_operator<le>(tensor, "__le__");
  bind_operator<gt>(tensor, "__gt__");
  bind_operator<ge>(tensor, "__ge__");
  bind_in_place<plus>(tensor, "__iadd__");
  bind_in_place<minus>(tensor, "__isub__");
  bind_in_place<mul>(tensor, "__imul__");
  bind_in_place<div>(tensor, "__itruediv__");
  bind_in_place<pow>(tensor, "__ipow__");
  bind_in_place<both>(tensor, "__iand__");
  bind_in_place<either>(tensor, "__ior__");
  tensor.def("__neg__", neg)
      .def("__abs__", abs)
      .def("__invert__", [](const Tensor& x) { return logical_not(flags(x)); })
      .def("__matmul__", product, nb::is_operator());
  tensor.attr("__array_ufunc__") = nb::none();  // NumPy's operators must not drop the history
}

}  // namespace tensorad::engine::python
