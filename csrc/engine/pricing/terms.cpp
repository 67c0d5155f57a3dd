// A book from bonds' terms.
#include <cmath>

#include "engine/pricing/book.h"
#include "engine/tensor/library.h"
#include "kernels/bonds/schedule.h"

namespace tensorad::engine::bonds {
namespace {

static_assert(static_cast<int>(DayCount::kThirtyEuropean) ==
              static_cast<int>(tensorad::DayCount::kThirtyEuropean));

// By TermsFault, from 1.
constexpr std::array kFaults{
    "maturity must be after settlement", "dated must be before maturity and the first coupon",
    "first_coupon is not on the schedule counted back from maturity",
    "first_coupon is more than a period after settlement, so dated must be given",
    "ex_coupon_days must be less than a coupon period"};

template <class... Parts>
[[noreturn]] void refuse(size_t bond, const Parts&... parts) {
  fail(Fault::kValue, "Book.from_terms: bond ", bond, ": ", parts...);
}

int32_t serial_of(size_t bond, const char* name, std::optional<Date> date) {
  if (!date) return kNoDate;
  const auto year = static_cast<int>(date->year());
  if (!date->ok() || year < 1 || year > 9999) {
    refuse(bond, name, " must be a date of the years 1 to 9999, but is ", year, "-",
           static_cast<unsigned>(date->month()), "-", static_cast<unsigned>(date->day()));
  }
  return static_cast<int32_t>(std::chrono::sys_days(*date).time_since_epoch().count());
}

tensorad::Terms checked(size_t bond, const Terms& x) {
  if (!(std::abs(x.coupon) <= 1))
    refuse(bond, "coupon must be a decimal from -1 to 1, as in 0.05 for 5%, but is ", x.coupon);
  if (!std::isfinite(x.redemption) || x.redemption < 0)
    refuse(bond, "redemption must be finite and not negative, but is ", x.redemption);
  if (x.frequency < 1 || 12 % x.frequency != 0)
    refuse(bond, "frequency must be 1, 2, 3, 4, 6 or 12, but is ", x.frequency);
  if (x.ex_coupon_days < 0 || x.ex_coupon_days > 365)
    refuse(bond, "ex_coupon_days must be from 0 to 365, but is ", x.ex_coupon_days);
  return {100 * x.coupon,
          x.redemption,
          serial_of(bond, "settlement", x.settlement),
          serial_of(bond, "maturity", x.maturity),
          serial_of(bond, "dated", x.dated),
          serial_of(bond, "first_coupon", x.first_coupon),
          x.frequency,
          static_cast<tensorad::DayCount>(x.day_count),
          x.ex_coupon_days,
          x.end_of_month,
          x.coupon != 0};
}

}  // namespace

Book Book::from_terms(std::span<const Terms> terms, Dtype dtype, Device device) {
  if (dtype != Dtype::kFloat32 && dtype != Dtype::kFloat64)
    fail(Fault::kType, "Book.from_terms: dtype must be float32 or float64, but is ",
         name_of(dtype));
  std::vector<tensorad::Terms> records;
  for (const Terms& own : terms) records.push_back(checked(records.size(), own));
  detail::Library::Launch host(Device::cpu());
  std::vector<Standing> standings(terms.size());
  find_standings(host.context(), records.data(), std::ssize(terms), standings.data());
  std::vector<int64_t> counts;
  for (const Standing& own : standings) {
    if (own.fault != TermsFault::kNone)
      refuse(counts.size(), kFaults[static_cast<int>(own.fault) - 1]);
    counts.push_back(own.flows);
  }
  const detail::Layout layout(counts);
  std::vector<double> curve_times(layout.slots());
  std::vector<double> yield_times(layout.slots());
  std::vector<double> amounts(layout.slots());
  write_flows(host.context(), records.data(), std::ssize(terms),
              {layout.slices.data(), layout.order.data(), curve_times.data(), yield_times.data(),
               amounts.data()});

  const Options reals{dtype, device};
  const Options integers{Dtype::kInt64, device};
  const auto column = [&](const Options& options, auto of_bond) {
    std::vector<double> values(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) values[i] = of_bond(records[i], standings[i]);
    return tensor(values, options);
  };
  const auto field = [&](double Standing::* member) {
    return column(reals, [&](auto& /*bond*/, const Standing& x) { return x.*member; });
  };
  const auto frequency_unless = [&](bool Standing::* is_over) {
    return column(integers,
                  [&](auto& bond, const Standing& x) { return x.*is_over ? 0 : bond.frequency; });
  };
  detail::YieldClock clock{tensor(yield_times, reals), field(&Standing::first_period),
                           frequency_unless(&Standing::in_last_regular_period),
                           field(&Standing::last_period),
                           frequency_unless(&Standing::one_payment_left)};
  return Book(std::make_shared<detail::BookFlows>(detail::BookFlows{
      layout.bounds(amounts, device), tensor(layout.order, integers),
      column(integers, [](auto& bond, auto& /*standing*/) { return bond.frequency; }),
      column(reals, [](auto& bond, auto& x) { return bond.interest * x.accrued_fraction; }),
      [own = tensor(curve_times, reals)] { return own; },
      [own = tensor(amounts, reals)] { return own; }, [own = std::move(clock)] { return own; }}));
}

}  // namespace tensorad::engine::bonds
