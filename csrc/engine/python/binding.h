// What the parts of the Python module share. Python names options by strings, and absent tensors by
// None.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <tensorad/engine.h>

#include <thread>

#include "engine/python/casters.h"

namespace tensorad::engine::python {

namespace nb = nanobind;
using namespace nb::literals;

nb::class_<Tensor> bind_tensor(nb::module_& module);
void bind_operators(nb::class_<Tensor>& tensor);
void bind_exchange(nb::module_& module, nb::class_<Tensor>& tensor);
void bind_creation(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_layer_ops(nb::module_& module);
void bind_autograd(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_training(nb::module_& module);
void bind_bonds(nb::module_& module);
void bind_options(nb::module_& module);

// An enum's argument, and then its values in order.
template <class Enum>
inline constexpr std::array<std::string_view, 0> kNames{};
template <class... Text>
constexpr auto names(Text... text) {
  return std::array<std::string_view, sizeof...(Text)>{text...};
}
template <>
inline constexpr auto kNames<Dtype> =
    names("dtype", name_of(Dtype{0}), name_of(Dtype{1}), name_of(Dtype{2}), name_of(Dtype{3}),
          name_of(Dtype{4}), name_of(Dtype{5}), name_of(Dtype{6}));

template <class Enum>
std::string_view text_of(Enum value) {
  return kNames<Enum>[1 + static_cast<int>(value)];
}

// A parameter of type T takes a From in Python. The conversion may throw, which a caster's may not.
template <class T>
struct Given {
  using From = const T&;
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the caller's argument outlives it
  static From convert(From given) { return given; }
};

template <class Enum>
  requires std::is_enum_v<Enum>
struct Given<Enum> {
  using From = std::string_view;
  static Enum convert(From given) {
    std::string choices;
    for (size_t i = 1; i < kNames<Enum>.size(); ++i) {
      if (kNames<Enum>[i] == given) return static_cast<Enum>(i - 1);
      choices.append(i > 1 ? ", '" : "'").append(kNames<Enum>[i]).append("'");
    }
    fail(Fault::kValue, "engine: ", kNames<Enum>[0], " must be one of ", choices, ", but is '",
         given, "'");
  }
};

template <>
struct Given<Device> {
  using From = std::string_view;
  static Device convert(From given) { return Device::named(given); }
};

template <class T>
  requires std::same_as<typename Given<T>::From, std::string_view>
struct Given<std::optional<T>> {
  using From = std::optional<std::string_view>;
  static std::optional<T> convert(From given) {
    return given ? std::optional(Given<T>::convert(*given)) : std::nullopt;
  }
};

template <>
struct Given<Tensor> {
  using From = const Tensor*;
  static Tensor convert(From given) { return given != nullptr ? *given : Tensor(); }
};

using MaybeTensors = std::vector<std::optional<Tensor>>;

template <>
struct Given<Tensors> {
  using From = const std::variant<Tensor, MaybeTensors>&;
  static Tensors convert(From given) {
    if (const auto* one = std::get_if<Tensor>(&given)) return {*one};
    Tensors all;
    for (const auto& each : std::get<MaybeTensors>(given)) all.push_back(each.value_or(Tensor()));
    return all;
  }
};

template <>
struct Given<Integers> {
  using From = const std::optional<Shape>&;
  static Integers convert(From given) { return given.value_or(Shape()); }
};

template <>
struct Given<Generator> {
  using From = Generator*;
  static Generator& convert(From given) { return given != nullptr ? *given : default_generator(); }
};

template <class T>
using GivenAs = Given<std::remove_cvref_t<T>>;
template <class T>
using From = typename GivenAs<T>::From;

template <class Result, class... Parameters>
auto adapted(Result (*function)(Parameters...)) {
  return [function](From<Parameters>... given) {
    return function(GivenAs<Parameters>::convert(given)...);
  };
}

template <class Result, class Class, class... Parameters>
auto adapted(Result (Class::*method)(Parameters...) const) {
  return [method](const Class& self, From<Parameters>... given) {
    return (self.*method)(GivenAs<Parameters>::convert(given)...);
  };
}

// An __init__ that passes these parameters on, to a constructor or an aggregate.
template <class Class, class... Parameters>
auto constructor() {
  return [](Class* self, From<Parameters>... given) {
    new (self) Class{GivenAs<Parameters>::convert(given)...};
  };
}

inline std::optional<Tensor> maybe(const Tensor& x) {
  return x.defined() ? std::optional(x) : std::nullopt;
}

inline MaybeTensors maybe(const Tensors& all) {
  MaybeTensors own;
  for (const Tensor& x : all) own.push_back(maybe(x));
  return own;
}

// A struct of tensors, which also unpacks as a tuple does.
template <class Record>
void bind_record(nb::handle scope, const char* name,
                 const std::vector<std::pair<const char*, Tensor Record::*>>& fields) {
  nb::class_<Record> record(scope, name);
  for (const auto& [field, member] : fields)
    record.def_prop_ro(field, [own = member](const Record& self) { return self.*own; });
  record.def("__len__", [count = fields.size()](const Record& /*self*/) { return count; });
  const auto listed = [fields](const Record& self) {
    Tensors all;
    for (const auto& [field, member] : fields) all.push_back(self.*member);
    return nb::cast(maybe(all));
  };
  record.def("__getitem__", [listed](const Record& self, int64_t index) {
    return nb::typed<nb::object, Tensor>(listed(self)[nb::int_(index)]);
  });
  record.def("__iter__", [listed](const Record& self) {
    return nb::typed<nb::iterator, Tensor>(nb::iter(listed(self)));
  });
}

// A `with` block in which a Guard lives. `make` gives it.
template <class Guard>
struct Block {
  std::function<std::unique_ptr<Guard>()> make;
  std::map<std::thread::id, std::vector<std::unique_ptr<Guard>>> open{};

  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  template <class... Arguments>
  explicit Block(const Arguments&... arguments)
      : make([=] { return std::make_unique<Guard>(arguments...); }) {}
  ~Block() = default;

  static nb::class_<Block> bind(nb::handle scope, const char* name, const char* doc) {
    return nb::class_<Block>(scope, name, doc)
        .def("__enter__",
             [](Block& self) { self.open[std::this_thread::get_id()].push_back(self.make()); })
        .def("__exit__", [](Block& self, const nb::args& /*error*/) {
          const auto own = self.open.find(std::this_thread::get_id());
          if (own == self.open.end()) return;
          if (!own->second.empty()) own->second.pop_back();
          if (own->second.empty()) self.open.erase(own);
        });
  }
};

using ReleasesGil = nb::call_guard<nb::gil_scoped_release>;

}  // namespace tensorad::engine::python
