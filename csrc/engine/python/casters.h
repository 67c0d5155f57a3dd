// How tensors, shapes and numbers cross to Python.
#pragma once

#include <nanobind/nanobind.h>
#include <tensorad/engine/tensor.h>

namespace nanobind::detail {

// A tensor has one Python object at a time, so that it can be a key. Its record has that object's
// address, which may be stale, and so is only looked up.
template <>
struct type_caster<tensorad::engine::Tensor> : type_caster_base<tensorad::engine::Tensor> {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): nanobind's way to override
  static handle from_cpp(const Type& x, rv_policy /*policy*/, cleanup_list* cleanup) {
    if (!x.defined()) return none().release();
    const void*& wrapper = x.state().wrapper;
    if (wrapper != nullptr) {
      object known = steal(
          type_caster_base::from_cpp(static_cast<const Type*>(wrapper), rv_policy::none, cleanup));
      if (known.is_valid() && inst_ptr<Type>(known)->reference().get() == &x.state())
        return known.release();
    }
    const handle made = type_caster_base::from_cpp(x, rv_policy::copy, cleanup);
    if (made.is_valid()) wrapper = inst_ptr<Type>(made);
    return made;
  }
};

// It refuses a tensor whose gradient would be lost, and an integer that would be rounded.
template <>
struct type_caster<double> {
  NB_TYPE_CASTER(double, const_name("float"))

  bool from_python(handle source, uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    try {
      if (!PyFloat_Check(source.ptr()) &&
          ((flags & cast_flags::convert) == 0 ||
           getattr(source, "requires_grad", none()).is(bool_(true))))
        return false;
      value = PyFloat_AsDouble(source.ptr());
      if (value == -1 && PyErr_Occurred() != nullptr) throw python_error();
      return !PyLong_Check(source.ptr()) || source.equal(float_(value));
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(double x, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return PyFloat_FromDouble(x);
  }
};

// From an integer or a sequence of them, and to a tuple.
template <>
struct type_caster<tensorad::engine::Shape> {
  NB_TYPE_CASTER(tensorad::engine::Shape,
                 io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]"))

  // NOLINTNEXTLINE(bugprone-exception-escape): the length is checked
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = {};
    if (!PyTuple_Check(source.ptr()) && !PyList_Check(source.ptr())) return append(source);
    bool fits = len(source) <= tensorad::engine::kMaxRank + 2;
    for (const handle each : source) fits = fits && append(each);
    return fits;
  }

  static handle from_cpp(const Value& shape, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    list sizes;
    for (const int64_t size : shape) sizes.append(size);
    return nanobind::tuple(sizes).release();
  }

 private:
  bool append(handle source) {
    int64_t size = 0;
    if (PyBool_Check(source.ptr()) || PyIndex_Check(source.ptr()) == 0 || !try_cast(source, size))
      return false;
    value.push_back(size);
    return true;
  }
};

// Another library's tensor is no number, though it converts to one: its gradient would be lost.
template <>
struct type_caster<tensorad::engine::Numeric> {
  NB_TYPE_CASTER(tensorad::engine::Numeric,
                 make_caster<tensorad::engine::Tensor>::Name + const_name(" | float"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    try {
      if (isinstance<tensorad::engine::Tensor>(source)) {
        value = cast<const tensorad::engine::Tensor&>(source);
      } else if (PyFloat_Check(source.ptr())) {
        value = cast<double>(source);
      } else if (PyBool_Check(source.ptr())) {
        value = cast<bool>(source);
      } else if (PyLong_Check(source.ptr()) || is_number(source, "Integral")) {
        value = cast<int64_t>(int_(source));
      } else if (is_number(source, "Real")) {
        value = cast<double>(float_(source));
      } else {
        return false;
      }
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  static handle from_cpp(const Value& x, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    if (x.tensor.defined()) return cast(x.tensor, rv_policy::copy).release();
    return (x.is_integer ? cast(static_cast<int64_t>(x.number)) : cast(x.number)).release();
  }

 private:
  static bool is_number(handle source, const char* kind) {
    return isinstance(source, module_::import_("numbers").attr(kind));
  }
};

}  // namespace nanobind::detail
