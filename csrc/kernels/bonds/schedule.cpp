#include "kernels/bonds/schedule.h"

#include <algorithm>
#include <vector>

#include "kernels/bonds/operands.h"

namespace tensorad {
namespace {

constexpr double kCurveDaysPerYear = 365;
constexpr int kShortestMonth = 28;

// Each month's first day, from a year before the earliest date that Python passes to a year after
// the latest.
const std::vector<int>& month_starts() {
  static const std::vector<int> starts = [] {
    std::vector<int> list;
    for (int month = 0; month <= 12 * 10001; ++month) {
      list.push_back(Date::clipped(month / 12, (month % 12) + 1, 1).serial);
    }
    return list;
  }();
  return starts;
}

// The regular schedule: date n lies n periods before maturity. Before the first coupon its dates
// pay nothing, but still measure an odd period under ICMA.
class RegularDates {
 public:
  explicit RegularDates(const Terms& terms) : months_(12 / terms.frequency) {
    const Date maturity = Date::from_serial(terms.maturity);
    last_month_ = month_number(maturity);
    day_ = terms.end_of_month && maturity.ends_month() ? 31 : maturity.day;
  }

  Date operator[](int n) const {
    const int month = last_month_ - (n * months_);
    const int start = month_starts_[month];
    const int day = std::min(day_, month_starts_[month + 1] - start);
    return {start + day - 1, month / 12, (month % 12) + 1, day};
  }

  // The n of the first date after `date`; -1 at maturity.
  [[nodiscard]] int next(const Date& date) const {
    const int n = (last_month_ - month_number(date)) / months_;
    return (*this)[n].serial > date.serial ? n : n - 1;
  }

  // Periods from one date to another, each part of a period by its share of that period's days.
  [[nodiscard]] double periods(const Date& from, const Date& to) const {
    const auto share_left = [&](int n, const Date& date) {
      const int end = (*this)[n].serial;
      return static_cast<double>(end - date.serial) / (end - (*this)[n + 1].serial);
    };
    const int first = next(from);
    const int last = next(to);
    return (first - last - share_left(last, to)) + share_left(first, from);
  }

 private:
  static int month_number(const Date& date) { return (12 * date.year) + date.month - 1; }

  const int* month_starts_ = month_starts().data();
  int months_;
  int last_month_;
  int day_;
};

TermsFault find_fault(const Terms& terms) {
  const bool has_first = terms.first_coupon != kNoDate;
  if (terms.maturity <= terms.settlement) return TermsFault::kMatured;
  if (terms.dated >= (has_first ? terms.first_coupon : terms.maturity)) {
    return TermsFault::kDatedTooLate;
  }
  if (terms.ex_coupon_days >= kShortestMonth * 12 / terms.frequency) {
    return TermsFault::kExCouponTooLong;
  }
  if (!has_first) return TermsFault::kNone;
  if (terms.first_coupon > terms.maturity) return TermsFault::kFirstCouponOffSchedule;
  const RegularDates dates(terms);
  const int n = dates.next(Date::from_serial(terms.first_coupon - 1));
  if (dates[n].serial != terms.first_coupon) return TermsFault::kFirstCouponOffSchedule;
  if (terms.dated == kNoDate && dates[n + 1].serial > terms.settlement) {
    return TermsFault::kFirstCouponNeedsDated;
  }
  return TermsFault::kNone;
}

// A bond as it stands on its settlement date.
class Schedule {
 public:
  explicit Schedule(const Terms& terms)
      : terms_(terms),
        dates_(terms),
        settlement_(Date::from_serial(terms.settlement)),
        next_regular_(dates_.next(settlement_)),
        next_coupon_(next_regular_),
        start_(dates_[next_regular_ + 1]) {
    if (!terms.pays_coupons) return;
    if (terms.dated != kNoDate) {
      const int eve = terms.first_coupon != kNoDate ? terms.first_coupon - 1 : terms.dated;
      const int first_coupon = dates_.next(Date::from_serial(eve));
      if (first_coupon <= next_regular_) {
        next_coupon_ = first_coupon;
        start_ = Date::from_serial(terms.dated);
      }
    }
    ex_coupon_ = dates_[next_coupon_].serial - terms.settlement <= terms.ex_coupon_days;
  }

  [[nodiscard]] Standing standing() const {
    const int payments = std::max(next_coupon_ + (ex_coupon_ ? 0 : 1), 1);
    double last_period = 0;
    if (payments == 1) for_each_flow([&](double, double time, double) { last_period = time; });
    const Date accrued_from = ex_coupon_ ? dates_[next_coupon_] : start_;
    return {settlement_.serial > start_.serial ? fraction(accrued_from, settlement_) : 0,
            time_to(dates_[next_regular_]),
            last_period,
            terms_.pays_coupons ? payments : 1,
            next_regular_ == 0,
            payments == 1,
            TermsFault::kNone};
  }

  // Calls visit(curve time, yield time, amount) for each of the buyer's flows.
  template <class Visit>
  void for_each_flow(Visit visit) const {
    const bool icma = terms_.day_count == DayCount::kActualIcma;
    const bool level = icma || has_thirty_day_months(terms_.day_count);
    const double period = 1.0 / terms_.frequency;
    Date paid = dates_[next_coupon_];
    const bool regular = start_.serial == dates_[next_coupon_ + 1].serial;
    double earned = level && regular ? period : fraction(start_, paid);
    const double first_time = time_to(paid);
    double time = first_time;
    for (int n = next_coupon_;; --n) {
      const bool owed = terms_.pays_coupons && (!ex_coupon_ || n != next_coupon_);
      if (owed || n == 0) {
        visit((paid.serial - settlement_.serial) / kCurveDaysPerYear, time,
              (owed ? terms_.interest * earned : 0) + (n == 0 ? terms_.principal : 0));
      }
      if (n == 0) return;
      const Date from = paid;
      paid = dates_[n - 1];
      const double length = icma ? period : fraction(from, paid);
      earned = level ? period : length;
      time = icma ? first_time + ((next_coupon_ - n + 1) * period) : time + length;
    }
  }

 private:
  // Negative if `to` is the earlier date.
  [[nodiscard]] double fraction(const Date& from, const Date& to) const {
    switch (terms_.day_count) {
      case DayCount::kActualIcma:
        return dates_.periods(from, to) / terms_.frequency;
      case DayCount::kActualIsda:
        return isda_fraction(from, to);
      case DayCount::kActual360:
        return (to.serial - from.serial) / 360.0;
      case DayCount::kActual365:
        return (to.serial - from.serial) / 365.0;
      default:
        return from.serial <= to.serial ? thirty_fraction(terms_.day_count, from, to)
                                        : -thirty_fraction(terms_.day_count, to, from);
    }
  }

  // Thirty-day fractions do not add up, so there the time left is the period less what has accrued.
  [[nodiscard]] double time_to(const Date& date) const {
    if (!has_thirty_day_months(terms_.day_count)) return fraction(settlement_, date);
    return thirty_fraction(terms_.day_count, start_, date) -
           thirty_fraction(terms_.day_count, start_, settlement_);
  }

  const Terms& terms_;
  RegularDates dates_;
  Date settlement_;
  int next_regular_;
  int next_coupon_;  // further on than next_regular_ early in a long first period
  Date start_;       // of the next coupon's interest
  bool ex_coupon_ = false;
};

template <class Body>
void for_each_index(const Context& context, int64_t count, const Body& body) {
  // Whole slices, so that no cache line is shared.
  constexpr int64_t kPerTask = int64_t{64} * book::kSliceWidth;
  const auto task = [&](int64_t index) {
    const int64_t end = std::min(count, (index + 1) * kPerTask);
    for (int64_t i = index * kPerTask; i < end; ++i) body(i);
  };
  context.run_tasks((count + kPerTask - 1) / kPerTask, task);
}

}  // namespace

void find_standings(const Context& context, const Terms* terms, int64_t bonds,
                    Standing* standings) {
  for_each_index(context, bonds, [&](int64_t bond) {
    const TermsFault fault = find_fault(terms[bond]);
    standings[bond] =
        fault == TermsFault::kNone ? Schedule(terms[bond]).standing() : Standing{.fault = fault};
  });
}

void write_flows(const Context& context, const Terms* terms, int64_t bonds,
                 const SlicedFlows& flows) {
  using book::kSliceWidth;
  const int64_t lanes = (bonds + kSliceWidth - 1) / kSliceWidth * kSliceWidth;
  for_each_index(context, lanes, [&](int64_t lane) {
    const int64_t* rows = flows.slices + (lane / kSliceWidth);
    const int64_t end = rows[1] * kSliceWidth;
    int64_t slot = (rows[0] * kSliceWidth) + (lane % kSliceWidth);
    double last_curve_time = 0;
    double last_yield_time = 0;
    const auto write = [&](double curve_time, double yield_time, double amount) {
      flows.curve_times[slot] = last_curve_time = curve_time;
      flows.yield_times[slot] = last_yield_time = yield_time;
      flows.amounts[slot] = amount;
      slot += kSliceWidth;
    };
    if (lane < bonds) Schedule(terms[flows.order[lane]]).for_each_flow(write);
    while (slot < end) write(last_curve_time, last_yield_time, 0);
  });
}

}  // namespace tensorad
