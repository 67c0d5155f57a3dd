// The Python module, and its exceptions.
#include <unistd.h>

#include "engine/python/binding.h"

namespace tensorad::engine::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const OutOfMemory& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  } catch (const Error& error) {
    const std::array by_fault{PyExc_ValueError, PyExc_TypeError, PyExc_IndexError,
                              PyExc_NotImplementedError, PyExc_RuntimeError};
    const std::string text = error.what();  // it may quote a damaged file
    const nb::object message =
        nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    PyErr_SetObject(by_fault[static_cast<int>(error.fault())], message.ptr());
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  }
}

void run_signal_handlers() {
  if (gettid() != getpid()) return;  // only the main thread has them
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_all(nb::module_& module) {
  module.attr("__name__") = "tensorad_torch.engine";  // where users find its names
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  set_interrupt_check(run_signal_handlers);
  nb::class_<Tensor> tensor = bind_tensor(module);
  bind_exchange(module, tensor);
  bind_creation(module);
  bind_ops(module);
  bind_layer_ops(module);
  bind_autograd(module);
  bind_runtime(module);
  bind_training(module);
  bind_bonds(module);
  bind_options(module);
}

}  // namespace
}  // namespace tensorad::engine::python

NB_MODULE(_engine, module) { tensorad::engine::python::bind_all(module); }
