// Devices, memory, captured graphs and files.
#include <nanobind/stl/filesystem.h>

#include "engine/python/binding.h"

namespace tensorad::engine::python {
namespace {

void bind_memory(nb::module_& module) {
  const auto device = "device"_a = "cpu";
  nb::class_<MemoryStatistics>(module, "MemoryStatistics")
      .def_ro("live_bytes", &MemoryStatistics::live_bytes)
      .def_ro("peak_bytes", &MemoryStatistics::peak_bytes)
      .def_ro("reserved_bytes", &MemoryStatistics::reserved_bytes)
      .def_ro("requests", &MemoryStatistics::requests)
      .def_ro("system_allocations", &MemoryStatistics::system_allocations)
      .def_prop_ro("hit_rate", &MemoryStatistics::hit_rate);
  module.def("memory_statistics", adapted(memory_statistics), device)
      .def("reset_memory_statistics", adapted(reset_memory_statistics), device)
      .def("release_cached_memory", adapted(release_cached_memory), device)
      .def("set_memory_limit", adapted(set_memory_limit), "device"_a, "bytes"_a.none());
}

void bind_devices(nb::module_& module) {
  const auto device = "device"_a = "cuda";
  module.def("gpu_count", gpu_count)
      .def("synchronize", adapted(synchronize), device, ReleasesGil())
      .def("set_thread_count", set_thread_count, "count"_a)
      .def("thread_count", thread_count)
      .def("allow_tf32", allow_tf32, "allowed"_a);
  nb::class_<Stream>(module, "Stream")
      .def("__init__", constructor<Stream, Device>(), device)
      .def_static("current", adapted(Stream::current), device)
      .def_prop_ro("handle",
                   [](const Stream& x) { return reinterpret_cast<uintptr_t>(x.handle()); })
      .def("wait", &Stream::wait, "other"_a)
      .def("synchronize", &Stream::synchronize, ReleasesGil());
  Block<StreamScope>::bind(module, "use_stream", "In it, this thread's work goes to that stream.")
      .def(nb::init<const Stream&>(), "stream"_a);
  const auto capture = [](CapturedGraph* self, const nb::callable& step, std::string_view where) {
    new (self) CapturedGraph(Device::named(where), [&] { step(); });
  };
  nb::class_<CapturedGraph>(module, "CapturedGraph",
                            "It calls `step` once, and none of that work runs until a replay.")
      .def("__init__", capture, "step"_a, device,
           nb::sig("def __init__(self, step: collections.abc.Callable[[], object], device: str = "
                   "'cuda') -> None"))
      .def("replay", &CapturedGraph::replay);
}

using Path = std::filesystem::path;

Loaded loaded(const Path& path, Device device, std::optional<int64_t> max_bytes) {
  return load(path, {device, max_bytes});
}

void bind_files(nb::module_& module) {
  const auto store = [](const Path& path, const NamedTensors& tensors,
                        const std::optional<Metadata>& metadata) {
    save(path, tensors, metadata.value_or(Metadata()));
  };
  const auto tensors = +[](const Path& path, Device device, std::optional<int64_t> max_bytes) {
    return loaded(path, device, max_bytes).tensors;
  };
  const auto both = +[](const Path& path, Device device, std::optional<int64_t> max_bytes) {
    const Loaded found = loaded(path, device, max_bytes);
    return std::pair(found.tensors, found.metadata);
  };
  module.def("save", store, "path"_a, "tensors"_a, "metadata"_a = nb::none(), ReleasesGil())
      .def("load", adapted(tensors), "path"_a, "device"_a = "cpu", nb::kw_only(),
           "max_bytes"_a = nb::none(), ReleasesGil())
      .def("load_with_metadata", adapted(both), "path"_a, "device"_a = "cpu", nb::kw_only(),
           "max_bytes"_a = nb::none(), ReleasesGil());
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_memory(module);
  bind_devices(module);
  bind_files(module);
}

}  // namespace tensorad::engine::python
