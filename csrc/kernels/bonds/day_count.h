// Calendar dates, and the year fractions that need no schedule. Host code.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace tensorad {

// Mirrored by tensorad_torch.bonds._terms.DAY_COUNTS.
enum class DayCount : int32_t {  // NOLINT(performance-enum-size): Python writes it as an int32
  kActualIcma,
  kActualIsda,
  kActual360,
  kActual365,
  kThirtyBondBasis,
  kThirtyUs,
  kThirtyEuropean,
};

inline bool has_thirty_day_months(DayCount rule) { return rule >= DayCount::kThirtyBondBasis; }

struct Date {
  int serial;  // days from 1970-01-01
  int year;
  int month;
  int day;

  static Date from_serial(int serial) {
    const std::chrono::year_month_day date(std::chrono::sys_days{std::chrono::days(serial)});
    return {serial, static_cast<int>(date.year()),
            static_cast<int>(static_cast<unsigned>(date.month())),
            static_cast<int>(static_cast<unsigned>(date.day()))};
  }

  // A day beyond the month's end is its last day.
  static Date clipped(int year, int month, int day) {
    day = std::min(day, days_in(year, month));
    const std::chrono::sys_days date = std::chrono::year(year) / month / day;
    return {static_cast<int>(date.time_since_epoch().count()), year, month, day};
  }

  static int days_in(int year, int month) {
    const auto last = std::chrono::year(year) / month / std::chrono::last;
    return static_cast<int>(static_cast<unsigned>(last.day()));
  }

  [[nodiscard]] bool ends_month() const { return day == days_in(year, month); }
};

// Each calendar year's days count against that year's length.
inline double isda_fraction(const Date& from, const Date& to) {
  const auto share_of_year = [](const Date& date) {
    const int length = std::chrono::year(date.year).is_leap() ? 366 : 365;
    return static_cast<double>(date.serial - Date::clipped(date.year, 1, 1).serial) / length;
  };
  return (to.year - from.year) + (share_of_year(to) - share_of_year(from));
}

// The three rules differ only in which month ends count as the 30th.
inline double thirty_fraction(DayCount rule, const Date& from, const Date& to) {
  int first = std::min(from.day, 30);
  int last = to.day;
  if (rule == DayCount::kThirtyUs && from.month == 2 && from.ends_month()) {
    first = 30;
    if (to.month == 2 && to.ends_month()) last = 30;
  }
  if (first == 30 || rule == DayCount::kThirtyEuropean) last = std::min(last, 30);
  return ((360 * (to.year - from.year)) + (30 * (to.month - from.month)) + last - first) / 360.0;
}

}  // namespace tensorad
