// Curves and bonds.
#include "engine/python/binding.h"

namespace tensorad::engine::python {

using namespace bonds;

template <>
inline constexpr auto kNames<Interpolation> = names("interpolation", "linear_zero", "log_discount");
template <>
inline constexpr auto kNames<Convention> = names("convention", "street", "compounded", "treasury");
template <>
inline constexpr auto kNames<DayCount> =
    names("day_count", "ACT/ACT ICMA", "ACT/ACT ISDA", "ACT/360", "ACT/365F", "30/360", "30/360 US",
          "30E/360");

// A date, or a string in ISO's form.
template <>
struct Given<Date> {
  using From = nb::handle;
  static Date convert(From given) {
    const nb::object text =
        nb::isinstance<nb::str>(given) ? nb::borrow(given) : nb::str(given)[nb::slice(10)];
    const nb::object date =
        nb::module_::import_("datetime").attr("date").attr("fromisoformat")(text);
    return std::chrono::year(nb::cast<int>(date.attr("year"))) / nb::cast<int>(date.attr("month")) /
           nb::cast<int>(date.attr("day"));
  }
};

template <>
struct Given<std::optional<Date>> {
  using From = nb::handle;
  static std::optional<Date> convert(From given) {
    return given.is_none() ? std::nullopt : std::optional(Given<Date>::convert(given));
  }
};

namespace {

using Compounding = std::variant<int64_t, std::string>;

int64_t per_year(const Compounding& given) {
  const auto* count = std::get_if<int64_t>(&given);
  if (count != nullptr ? *count < 1 : std::get<std::string>(given) != "continuous")
    fail(Fault::kValue, "engine.bonds: compounding must be 'continuous' or payments a year");
  return count != nullptr ? *count : kContinuous;
}

template <auto kFunction>
auto on_curve(const Book& book, const Curve& curve, const Numeric& quote,
              const Compounding& compounding, bool dirty) {
  return kFunction(book, curve, quote, {per_year(compounding), dirty});
}

template <auto kFunction>
auto at_yield(const Book& book, const Numeric& quote, Convention convention, bool dirty) {
  return kFunction(book, quote, {convention, dirty});
}

void bind_curve(nb::module_& module) {
  const auto interpolation = "interpolation"_a = "linear_zero";
  nb::class_<Curve>(module, "Curve")
      .def("__init__", constructor<Curve, Tensor, Tensor, Interpolation>(), "times"_a,
           "zero_rates"_a, interpolation)
      .def_static("from_par_yields", adapted(Curve::from_par_yields), "tenors"_a, "par_yields"_a,
                  "frequency"_a = 2, interpolation)
      .def_prop_ro("times", [](const Curve& x) { return x.times(); })
      .def_prop_ro("zero_rates", [](const Curve& x) { return x.zero_rates(); })
      .def("zero_rate", &Curve::zero_rate, "t"_a)
      .def("discount", &Curve::discount, "t"_a)
      .def("forward_rate", &Curve::forward_rate, "t1"_a, "t2"_a);
  bind_record<Solved>(module, "Solved", {{"values", &Solved::values}, {"status", &Solved::status}});
}

void bind_book(nb::module_& module) {
  using MaybeDate = std::optional<Date>;
  nb::class_<Terms>(module, "Terms", "Of one bond. A date is a datetime.date or an ISO string.")
      .def("__init__",
           constructor<Terms, Date, Date, double, int, DayCount, MaybeDate, MaybeDate, double, bool,
                       int>(),
           "settlement"_a, "maturity"_a, "coupon"_a, nb::kw_only(), "frequency"_a = 2,
           "day_count"_a = "ACT/ACT ICMA", "dated"_a = nb::none(), "first_coupon"_a = nb::none(),
           "redemption"_a = 100.0, "end_of_month"_a = true, "ex_coupon_days"_a = 0);
  const auto from_terms = +[](const std::vector<Terms>& terms, Dtype dtype, Device device) {
    return Book::from_terms(terms, dtype, device);
  };
  nb::class_<Book>(module, "Book")
      .def_static("from_terms", adapted(from_terms), "terms"_a, nb::kw_only(),
                  "dtype"_a = "float64", "device"_a = "cpu")
      .def_static("from_cashflows", Book::from_cashflows, "times"_a, "amounts"_a, "offsets"_a,
                  nb::kw_only(), "frequency"_a = 2)
      .def("__len__", &Book::size)
      .def_prop_ro("accrued", [](const Book& x) { return x.accrued(); });
  bind_record<Risk>(module, "Risk",
                    {{"dirty_price", &Risk::dirty_price},
                     {"dv01", &Risk::dv01},
                     {"duration", &Risk::duration},
                     {"convexity", &Risk::convexity},
                     {"key_rate_dv01", &Risk::key_rate_dv01}});
  bind_record<YieldRisk>(module, "YieldRisk",
                         {{"macaulay", &YieldRisk::macaulay},
                          {"modified", &YieldRisk::modified},
                          {"convexity", &YieldRisk::convexity},
                          {"dv01", &YieldRisk::dv01}});
  using Zeros = ZeroCouponPortfolio;
  bind_record<Zeros>(module, "ZeroCouponPortfolio",
                     {{"value", &Zeros::value},
                      {"mean_yield", &Zeros::mean_yield},
                      {"duration", &Zeros::duration},
                      {"convexity", &Zeros::convexity}});
}

}  // namespace

void bind_bonds(nb::module_& module) {
  bind_curve(module);
  nb::module_ own = module.def_submodule(
      "bonds", "The functions of tad.bonds. A solver gives values and status.");
  bind_book(own);
  const auto spread = "spread"_a = 0.0;
  const auto compounding = "compounding"_a = "continuous";
  const auto convention = "convention"_a = "street";
  const auto dirty = "dirty"_a = false;
  const nb::kw_only keywords;
  const auto risk_of = [](const Book& book, const Curve& curve, const Numeric& over,
                          const Compounding& rule) {
    return risk(book, curve, over, per_year(rule));
  };
  const auto value_of = [](const Book& book, const Curve& curve, const Numeric& holdings,
                           const Numeric& over, const Compounding& rule) {
    return portfolio_value(book, curve, holdings, over, per_year(rule));
  };
  own.def("price", on_curve<price>, "book"_a, "curve"_a, spread, keywords, compounding, dirty,
          ReleasesGil())
      .def("z_spread", on_curve<z_spread>, "book"_a, "curve"_a, "price"_a, keywords, compounding,
           dirty, ReleasesGil())
      .def("price_from_yield", adapted(at_yield<price_from_yield>), "book"_a, "ytm"_a, keywords,
           convention, dirty, ReleasesGil())
      .def("yield_from_price", adapted(at_yield<yield_from_price>), "book"_a, "price"_a, keywords,
           convention, dirty, ReleasesGil())
      .def("risk", risk_of, "book"_a, "curve"_a, spread, keywords, compounding, ReleasesGil())
      .def("yield_risk", adapted(yield_risk), "book"_a, "ytm"_a, keywords, convention,
           ReleasesGil())
      .def("portfolio_value", value_of, "book"_a, "curve"_a, "holdings"_a, spread, keywords,
           compounding, ReleasesGil())
      .def("zero_coupon_price", zero_coupon_price, "face"_a, "maturity"_a, "rate"_a, spread)
      .def("zero_coupon_portfolio", zero_coupon_portfolio, "face"_a, "maturity"_a, "rate"_a,
           spread);
}

}  // namespace tensorad::engine::python
