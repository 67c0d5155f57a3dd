// Tensors from and to NumPy and other libraries, all by DLPack.
#include <nanobind/ndarray.h>

#include "engine/python/binding.h"

namespace tensorad::engine::python {
namespace {

// The two records of DLPack's interface, and the names of their capsules.
struct Unversioned {
  static constexpr const char* kFresh = "dltensor";
  static constexpr const char* kUsed = "used_dltensor";
  nb::dlpack::dltensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* kFresh = "dltensor_versioned";
  static constexpr const char* kUsed = "used_dltensor_versioned";
  struct {
    uint32_t major, minor;
  } version;
  void* manager_ctx;
  void (*deleter)(Versioned*);
  uint64_t flags;
  nb::dlpack::dltensor dl_tensor;
};

constexpr int64_t kDefaultStream = 1;  // as DLPack numbers it
constexpr int64_t kNoStream = -1;

template <class Managed>
Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kFresh) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kFresh));
}

template <class Managed>
nb::object capsule_of(const Tensor& x) {
  return nb::steal(PyCapsule_New(to_dlpack<Managed>(x), Managed::kFresh, [](PyObject* capsule) {
    const nb::error_scope kept;
    if (auto* unused = contents_of<Managed>(capsule)) unused->deleter(unused);
  }));
}

template <class Managed>
Tensor taken_from(nb::handle capsule) {
  auto* managed = contents_of<Managed>(capsule.ptr());
  if (managed == nullptr) return {};
  PyCapsule_SetName(capsule.ptr(), Managed::kUsed);
  return from_dlpack(managed);
}

std::pair<int, int> dlpack_device(const Tensor& x) {
  return {dlpack_device_type(x.device()), std::max(x.device().index, 0)};
}

using Pair = std::optional<std::pair<int, int>>;

nb::object exported(const Tensor& x, std::optional<int64_t> stream, Pair max_version,
                    Pair dl_device, std::optional<bool> copy) {
  const Device device =
      dl_device ? device_from_dlpack(dl_device->first, dl_device->second) : x.device();
  if (device != x.device() && copy == false)
    throw nb::buffer_error("engine: another device needs a copy");
  const Tensor own = (copy == true ? x.detach().clone() : x.detach()).to(device);
  // Some consumers end the process on one.
  if (own.state().has_negative_stride)
    throw nb::buffer_error("engine: the tensor has a negative stride; export its contiguous()");
  if (!device.is_cpu() && stream != kNoStream) {
    const int64_t handle = stream.value_or(kDefaultStream);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how DLPack passes it
    Stream::borrowed(device, handle == kDefaultStream ? nullptr : reinterpret_cast<void*>(handle))
        .wait(Stream::current(device));
  }
  if (max_version && max_version->first >= 1) return capsule_of<Versioned>(own);
  if (is_read_only(own)) throw nb::buffer_error("engine: a read-only tensor needs DLPack 1");
  return capsule_of<Unversioned>(own);
}

nb::object capsule_from(nb::handle source) {
  if (!nb::hasattr(source, "__dlpack__")) return nb::borrow(source);
  const auto [type, index] = nb::cast<std::pair<int, int>>(source.attr("__dlpack_device__")());
  nb::object stream = nb::none();
  if (const Device device = device_from_dlpack(type, index); !device.is_cpu()) {
    const auto handle = reinterpret_cast<int64_t>(Stream::current(device).handle());
    stream = nb::int_(handle == 0 ? kDefaultStream : handle);
  }
  try {
    return source.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return source.attr("__dlpack__")("stream"_a = stream);  // of a library before DLPack 1
}

Tensor imported(nb::handle source) {
  if (nb::isinstance<Tensor>(source)) return nb::cast<const Tensor&>(source).detach();
  // PyTorch exports such a view's memory without its sign.
  if (nb::hasattr(source, "is_neg") && nb::cast<bool>(source.attr("is_neg")()))
    fail(Fault::kValue, "engine.from_dlpack: the tensor is a negated view; pass its resolve_neg()");
  const nb::object capsule =
      capsule_from(nb::hasattr(source, "detach") ? source.attr("detach")() : source);
  Tensor x = taken_from<Versioned>(capsule);
  if (!x.defined()) x = taken_from<Unversioned>(capsule);
  if (x.defined()) return x;
  fail(Fault::kType,
       "engine.from_dlpack: it takes what has __dlpack__, or an unused capsule, but got ",
       nb::inst_name(source).c_str());
}

// Narrow integers are widened, and any layout is made one that DLPack has.
Tensor from_numbers(nb::handle data) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array = numpy.attr("asarray")(data);
  const auto name = nb::cast<std::string>(array.attr("dtype").attr("name"));
  const bool is_known =
      name != "dtype" && std::ranges::find(kNames<Dtype>, name) != kNames<Dtype>.end();
  if (!is_known && !nb::cast<bool>(numpy.attr("can_cast")(array.attr("dtype"), "int64")))
    fail(Fault::kType, "engine.tensor: it takes real numbers or bools, but got ", name);
  return imported(numpy.attr("require")(array, is_known ? name : "int64", "AWC"));
}

Tensor copied(nb::handle data, std::optional<Dtype> dtype, std::optional<Device> device,
              bool requires_grad) {
  const bool is_tensor = nb::hasattr(data, "__dlpack__") &&
                         !nb::isinstance(data, nb::module_::import_("numpy").attr("ndarray"));
  const Tensor source = is_tensor ? imported(data) : from_numbers(data);
  const Dtype own = dtype.value_or(source.dtype());
  if (!is_tensor && !is_floating(own) && own != Dtype::kBool && own != source.dtype() &&
      sum(lt(abs(source.to(own).to(Dtype::kFloat64) - source), 1)).item<int64_t>() !=
          source.numel())
    fail(Fault::kValue, "engine.tensor: ", name_of(own), " cannot hold all of the data");
  return empty(source.shape(), {own, device.value_or(source.device())})
      .copy_(source)
      .requires_grad_(requires_grad);
}

nb::object as_array(const Tensor& x) {
  if (!x.device().is_cpu() || x.dtype() == Dtype::kBFloat16) {
    fail(Fault::kType, "engine.Tensor.numpy: NumPy has no ", name_of(x.dtype()), " on ", x.device(),
         "; convert it with to()");
  }
  const nb::object holder = nb::module_::import_("types").attr("SimpleNamespace")(
      "__dlpack_device__"_a = nb::cpp_function([own = dlpack_device(x)] { return own; }),
      "__dlpack__"_a = nb::cpp_function([x](const nb::kwargs& options) {
        return options.contains("max_version") ? capsule_of<Versioned>(x)
                                               : capsule_of<Unversioned>(x);
      }));
  return nb::module_::import_("numpy").attr("from_dlpack")(holder);
}

}  // namespace

void bind_exchange(nb::module_& module, nb::class_<Tensor>& tensor) {
  tensor
      .def("__dlpack__", exported, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device)
      .def("numpy", as_array, nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"),
           "Without a copy. Writes through it are not noticed by the tape.")
      .def(
          "__array__",
          [](const Tensor& x, nb::handle dtype, std::optional<bool> copy) {
            const nb::object array = as_array(x);
            return array.attr("astype")(dtype.is_none() ? array.attr("dtype") : dtype,
                                        "copy"_a = copy == true);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none(),
          nb::sig("def __array__(self, dtype: object = None, copy: bool | None = None) -> "
                  "numpy.typing.NDArray[typing.Any]"))
      .def(
          "tolist",
          [](const Tensor& x) {
            const Tensor wide = x.detach().to(Device::cpu());
            return as_array(is_half(x.dtype()) ? wide.to(Dtype::kFloat32) : wide).attr("tolist")();
          },
          nb::sig("def tolist(self) -> typing.Any"));
  module.def("from_dlpack", imported, "source"_a,
             "Without a copy, and without the source's history.");
  module.def("tensor", adapted(copied), "data"_a, "dtype"_a = nb::none(), "device"_a = nb::none(),
             "requires_grad"_a = false,
             "A copy of a number, a list, an array or a tensor. Python's floats are float64.");
}

}  // namespace tensorad::engine::python
