// Closed-form options and Monte Carlo.
#include "engine/python/binding.h"

namespace tensorad::engine::python {

using namespace mc;

namespace {
enum class Sampler : uint8_t { kPseudo, kSobol };
}  // namespace

template <>
inline constexpr auto kNames<Sampler> = names("sampler", "pseudo", "sobol");
template <>
inline constexpr auto kNames<Kind> = names("kind", "call", "put");
template <>
inline constexpr auto kNames<Average> = names("average", "arithmetic", "geometric");
template <>
inline constexpr auto kNames<Style> =
    names("style", "down-and-out", "up-and-out", "down-and-in", "up-and-in");
template <>
inline constexpr auto kNames<Monitoring> = names("monitoring", "continuous", "discrete");

template <>
struct Given<options::Kinds> {
  using From = const std::variant<Tensor, std::string>&;
  static options::Kinds convert(From given) {
    if (const auto* flags = std::get_if<Tensor>(&given)) return *flags;
    return Given<Kind>::convert(std::get<std::string>(given));
  }
};

namespace {

void bind_closed_forms(nb::module_ module) {
  const auto dividend = "dividend"_a = 0.0;
  const auto kind = "kind"_a = "call";
  module
      .def("black_scholes", adapted(options::black_scholes), "spot"_a, "strike"_a, "maturity"_a,
           "rate"_a, "vol"_a, dividend, nb::kw_only(), kind)
      .def("implied_vol", adapted(options::implied_vol), "price"_a, "spot"_a, "strike"_a,
           "maturity"_a, "rate"_a, dividend, nb::kw_only(), kind)
      .def("heston", adapted(options::heston), "spot"_a, "strike"_a, "maturity"_a, "rate"_a, "v0"_a,
           "kappa"_a, "theta"_a, "xi"_a, "rho"_a, dividend, nb::kw_only(), kind, ReleasesGil());
}

template <class Class, class... Fields, class... Arguments>
void bind_struct(nb::module_& module, const char* name, const Arguments&... arguments) {
  nb::class_<Class>(module, name, nb::is_final())
      .def("__init__", constructor<Class, Fields...>(), arguments...);
}

void bind_contracts(nb::module_& module) {
  using N = Numeric;
  const auto dividend = "dividend"_a = 0.0;
  const auto kind = "kind"_a = "call";
  const auto monitoring = "monitoring"_a = "continuous";
  bind_struct<GBM, N, Rate, N, N>(module, "GBM", "spot"_a, "rate"_a, "vol"_a, dividend);
  bind_struct<MultiGBM, N, Rate, N, Tensor, N>(module, "MultiGBM", "spot"_a, "rate"_a, "vol"_a,
                                               "correlation"_a, dividend);
  bind_struct<Heston, N, Rate, N, N, N, N, N, N>(module, "Heston", "spot"_a, "rate"_a, "v0"_a,
                                                 "kappa"_a, "theta"_a, "xi"_a, "rho"_a, dividend);
  bind_struct<LocalVol, N, Rate, Tensor, Tensor, Tensor, N>(
      module, "LocalVol", "spot"_a, "rate"_a, "times"_a, "spots"_a, "vols"_a, dividend);
  bind_struct<European, N, Kind>(module, "European", "strike"_a, kind);
  bind_struct<Digital, N, Kind>(module, "Digital", "strike"_a, kind);
  bind_struct<Asian, N, Kind, Average>(module, "Asian", "strike"_a, kind,
                                       "average"_a = "arithmetic");
  bind_struct<Barrier, N, N, Style, Kind, N, Monitoring>(
      module, "Barrier", "strike"_a, "barrier"_a, "style"_a, kind, "rebate"_a = 0.0, monitoring);
  bind_struct<Lookback, std::optional<N>, Kind, Monitoring>(
      module, "Lookback", "strike"_a = nb::none(), kind, monitoring);
  bind_struct<Basket, N, N, Kind>(module, "Basket", "strike"_a, "weights"_a, kind);
  bind_struct<BestOf, N, Kind>(module, "BestOf", "strike"_a, kind);
  bind_struct<WorstOf, N, Kind>(module, "WorstOf", "strike"_a, kind);
  bind_struct<Bermudan, decltype(Bermudan::payoff)>(module, "Bermudan", "payoff"_a);
  bind_record<Estimate>(module, "Estimate",
                        {{"value", &Estimate::value}, {"stderr", &Estimate::standard_error}});
  nb::class_<Paths>(module, "Paths")
      .def_prop_ro("spot", [](const Paths& x) { return x.spot; })
      .def_prop_ro("variance", [](const Paths& x) { return maybe(x.variance); });
}

Tensor sobol_directions() {
  const nb::object table =
      nb::module_::import_("tensorad_torch.mc._sampling")
          .attr("_direction_table")(nb::module_::import_("torch").attr("device")("cpu"));
  return nb::cast<Tensor>(nb::module_::import_("tensorad_torch.engine").attr("from_dlpack")(table));
}

// The fields of Sampling are keywords, after the function's own arguments.
template <auto kFunction, class... Leading, class... Arguments>
void bind_simulation(nb::module_& module, const char* name, const Arguments&... arguments) {
  using Count = std::optional<int64_t>;
  const auto run = +[](const Leading&... leading, int64_t paths, Count steps, const Tensor& times,
                       int64_t substeps, Count seed, Sampler sampler, bool antithetic,
                       bool allow_biased_greeks, std::optional<Dtype> dtype,
                       std::optional<Device> device) {
    const Sampling sampling{paths,      steps,
                            times,      substeps,
                            seed,       sampler == Sampler::kSobol ? sobol_directions() : Tensor(),
                            antithetic, allow_biased_greeks,
                            dtype,      device};
    const nb::gil_scoped_release unlocked;
    return kFunction(leading..., sampling);
  };
  module.def(name, adapted(run), arguments..., "maturity"_a, nb::kw_only(), "paths"_a,
             "steps"_a = nb::none(), "times"_a = nb::none(), "substeps"_a = 1,
             "seed"_a = nb::none(), "sampler"_a = "pseudo", "antithetic"_a = false,
             "allow_biased_greeks"_a = false, "dtype"_a = nb::none(), "device"_a = nb::none());
}

}  // namespace

void bind_options(nb::module_& module) {
  bind_closed_forms(module.def_submodule("options", "The closed forms of tad.options."));
  nb::module_ own = module.def_submodule("mc", "The models and built-in payoffs of tad.mc.");
  bind_contracts(own);
  bind_simulation<price, Model, Payoff, Numeric>(own, "price", "model"_a, "payoff"_a);
  bind_simulation<greeks, Model, Payoff, Numeric>(own, "greeks", "model"_a, "payoff"_a);
  bind_simulation<simulate, Model, Numeric>(own, "simulate", "model"_a);
  own.def(
      "sobol_directions", [] { return sobol_directions().clone(); },
      "PyTorch's, by Joe and Kuo. Save them for a C++ program, which has none of its own.");
}

}  // namespace tensorad::engine::python
