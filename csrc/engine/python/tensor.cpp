// The Tensor class: its properties, views and indexing.
#include "engine/python/binding.h"

namespace tensorad::engine::python {
namespace {

template <class T>
std::string printed(const T& x) {
  std::ostringstream text;
  text << x;
  return text.str();
}

// As in x.reshape(2, 3) or x.reshape((2, 3)).
Shape shape_of(const nb::args& sizes) {
  Shape shape;
  if (nb::try_cast(sizes.size() == 1 ? nb::handle(sizes[0]) : nb::handle(sizes), shape))
    return shape;
  fail(Fault::kType, "engine: it takes up to ", kMaxRank, " integers, but got ",
       nb::repr(sizes).c_str());
}

Slice slice_of(nb::handle key) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(key.ptr(), &start, &stop, &step) != 0) throw nb::python_error();
  return {start, stop, step};
}

// The tensor of a list, an array or a tensor that is used as an index; else undefined.
Tensor as_places(nb::handle key) {
  if (nb::isinstance<Tensor>(key)) return nb::cast<Tensor>(key);
  if (!PyList_Check(key.ptr()) && !nb::hasattr(key, "__dlpack__")) return {};
  const auto places =
      nb::cast<Tensor>(nb::module_::import_("tensorad_torch.engine").attr("tensor")(key));
  return places.numel() == 0 && is_floating(places.dtype()) ? places.to(Dtype::kInt64) : places;
}

// What is left of a key after its integers, slices, None and ellipsis.
struct Lookup {
  Tensor view;
  Tensor places;
  int axis = 0;
};

Lookup looked_up(const Tensor& x, nb::handle key) {
  const nb::tuple parts =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  Lookup found{x};
  int spare = x.dim();
  int ellipses = 0;
  int lists = 0;
  const auto axes_of = [](const Tensor& places) {
    return places.dtype() == Dtype::kBool ? places.dim() : 1;
  };
  for (const nb::handle part : parts) {
    if (const Tensor places = as_places(part); places.defined()) {
      found.places = places;
      spare -= axes_of(places);
      ++lists;
    } else if (part.is(nb::ellipsis())) {
      ++ellipses;
    } else if (!part.is_none()) {
      --spare;
    }
  }
  if (spare < 0 || ellipses > 1 || lists > 1) {
    fail(Fault::kIndex, "engine: an index into shape ", x.shape(),
         " may name each axis once, with one ellipsis and one tensor or list at most");
  }
  for (int axis = 0; const nb::handle part : parts) {
    if (int64_t index = 0; part.is_none()) {
      found.view = found.view.unsqueeze(axis++);
    } else if (part.is(nb::ellipsis())) {
      axis += spare;
    } else if (PySlice_Check(part.ptr())) {
      found.view = found.view.slice(axis++, slice_of(part));
    } else if (as_places(part).defined()) {
      found.axis = std::exchange(axis, axis + axes_of(found.places));
    } else if (!PyBool_Check(part.ptr()) && PyIndex_Check(part.ptr()) != 0 &&
               nb::try_cast(part, index)) {
      found.view = found.view.select(axis, index);
    } else {
      fail(Fault::kIndex, "engine: ", nb::repr(part).c_str(), " is no index");
    }
  }
  return found;
}

Tensor get_item(const Tensor& x, nb::handle key) {
  const auto [view, places, axis] = looked_up(x, key);
  if (!places.defined()) return view;
  if (places.dtype() != Dtype::kBool) return index_select(view, axis, places);
  const Shape& shape = view.shape();
  const int end = axis + places.dim();
  if (shape.part(axis, end) != places.shape())
    fail(Fault::kIndex, "engine: a mask of shape ", places.shape(), " does not fit axes of ",
         shape.part(axis, end));
  const Tensor flat =
      view.reshape(shape.part(0, axis).then({places.numel()}).then(shape.part(end)));
  const Tensor all = arange(0, static_cast<double>(places.numel()), 1, {Dtype::kInt64});
  return index_select(flat, axis, masked_select(all, places.reshape(all.shape())));
}

void set_item(const Tensor& x, nb::handle key, const Numeric& value) {
  const Lookup found = looked_up(x, key);
  if (found.places.defined())
    fail(Fault::kUnsupported, "engine: only integers and slices may index a write; use where");
  found.view.copy_(value);
}

nb::object item_of(const Tensor& x) {
  if (x.dtype() == Dtype::kBool) return nb::bool_(x.item<bool>());
  return is_floating(x.dtype()) ? nb::cast(x.item()) : nb::cast(x.item<int64_t>());
}

// As in PyTorch, a copy of a leaf has a copy of its gradient.
Tensor deep_copy(const Tensor& x, nb::handle /*memo*/) {
  if (!x.is_leaf()) fail(Fault::kUnsupported, "engine: a history cannot be copied; detach it");
  Tensor copy = x.detach().clone();
  copy.requires_grad_(x.requires_grad()).set_grad(x.grad());
  return copy;
}

void bind_protocols(nb::class_<Tensor>& tensor) {
  tensor.def("__deepcopy__", deep_copy, "memo"_a)
      .def("__format__",
           [](const Tensor& x, const nb::str& form) {
             return form.equal(nb::str("")) ? nb::str(printed(x).c_str())
                                            : nb::str(item_of(x).attr("__format__")(form));
           })
      .def("__hash__",
           [](nb::pointer_and_handle<Tensor> self) { return std::hash<void*>()(self.p) >> 4; })
      .def("__bool__", &Tensor::item<bool>)
      .def("__float__", &Tensor::item<double>)
      .def("__int__", [](const Tensor& x) { return nb::int_(item_of(x)); })
      .def("__len__", [](const Tensor& x) { return x.size(0); })
      .def("__iter__",
           [](const Tensor& x) {
             Tensors rows;
             for (int64_t i = 0; i < x.size(0); ++i) rows.push_back(x[i]);
             return nb::typed<nb::iterator, Tensor>(nb::iter(nb::cast(rows)));
           })
      .def("__getitem__", get_item, "key"_a.none())
      .def("__setitem__", set_item, "key"_a.none(), "value"_a)
      .def("__repr__", printed<Tensor>);
}

Tensor converted(const Tensor& x, std::optional<std::string_view> target,
                 std::optional<Dtype> dtype, std::optional<Device> device) {
  if (target && (target->starts_with("cpu") || target->starts_with("cuda"))) {
    device = Device::named(*target);
  } else if (target) {
    dtype = Given<Dtype>::convert(*target);
  }
  return x.to(device.value_or(x.device())).to(dtype.value_or(x.dtype()));
}

}  // namespace

nb::class_<Tensor> bind_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor",
                            "A strided view of shared storage. `tensor` makes one.",
                            nb::is_weak_referenceable());
  tensor.def_prop_ro("shape", [](const Tensor& x) { return x.shape(); })
      .def_prop_ro(
          "strides", [](const Tensor& x) { return x.strides(); }, "In elements.")
      .def_prop_ro("ndim", &Tensor::dim)
      .def_prop_ro("dtype", [](const Tensor& x) { return text_of(x.dtype()); })
      .def_prop_ro("device", [](const Tensor& x) { return printed(x.device()); })
      .def_prop_ro("is_leaf", &Tensor::is_leaf)
      .def_prop_rw("requires_grad", &Tensor::requires_grad,
                   [](const Tensor& x, bool is_required) { x.requires_grad_(is_required); })
      .def_prop_rw(
          "grad", [](const Tensor& x) { return maybe(x.grad()); }, adapted(&Tensor::set_grad),
          nb::for_setter("gradient"_a.none()))
      .def_prop_ro("T",
                   [](const Tensor& x) {
                     Shape axes;
                     while (axes.rank() < x.dim()) axes.push_back(x.dim() - 1 - axes.rank());
                     return x.permute(axes);
                   })
      .def_prop_ro("mT", [](const Tensor& x) { return x.transpose(); })
      .def("numel", &Tensor::numel)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("item", [](const Tensor& x) { return nb::typed<nb::object, double>(item_of(x)); })
      .def("reshape",
           [](const Tensor& x, const nb::args& sizes) { return x.reshape(shape_of(sizes)); })
      .def("permute",
           [](const Tensor& x, const nb::args& axes) { return x.permute(shape_of(axes)); })
      .def("expand",
           [](const Tensor& x, const nb::args& sizes) { return x.expand(shape_of(sizes)); })
      .def("transpose", &Tensor::transpose, "dim0"_a = -2, "dim1"_a = -1)
      .def("squeeze", &Tensor::squeeze, "dim"_a)
      .def("unsqueeze", &Tensor::unsqueeze, "dim"_a)
      .def("sum", adapted(sum), "dim"_a = nb::none(), "keepdim"_a = false)
      .def("mean", adapted(mean), "dim"_a = nb::none(), "keepdim"_a = false)
      .def("clone", &Tensor::clone)
      .def("contiguous", &Tensor::contiguous)
      .def("detach", &Tensor::detach)
      .def("to", adapted(converted), "target"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
           "device"_a = nb::none(), "`target` is a dtype or a device.")
      .def("copy_", adapted(&Tensor::copy_), "source"_a)
      .def("add_", adapted(&Tensor::add_), "other"_a, nb::kw_only(), "alpha"_a = 1)
      .def("mul_", adapted(&Tensor::mul_), "other"_a)
      .def("requires_grad_", adapted(&Tensor::requires_grad_), "requires_grad"_a = true)
      .def("backward", adapted(&Tensor::backward), "gradient"_a = nb::none(),
           "retain_graph"_a = false, ReleasesGil());
  bind_protocols(tensor);
  bind_operators(tensor);
  return tensor;
}

}  // namespace tensorad::engine::python
