// From bonds' terms to their remaining flows, on the host, in two passes: the first counts each
// bond's flows, so that the caller can lay the book out, and the second writes them.
//
// tensorad_torch/bonds/_schedule.py mirrors the structs, and checks each term's range.
#pragma once

#include <cstdint>
#include <limits>

#include "core/call.h"
#include "kernels/bonds/day_count.h"

namespace tensorad {

inline constexpr int32_t kNoDate = std::numeric_limits<int32_t>::min();

// Dates are days from 1970-01-01.
struct Terms {
  double interest;  // a year
  double principal;
  int32_t settlement;
  int32_t maturity;
  int32_t dated;         // or kNoDate
  int32_t first_coupon;  // or kNoDate
  int32_t frequency;     // a divisor of 12
  DayCount day_count;
  int32_t ex_coupon_days;
  bool end_of_month;
  bool pays_coupons;  // if not, the principal is the only flow
};

// Terms that contradict each other.
enum class TermsFault : uint8_t {
  kNone,
  kMatured,
  kDatedTooLate,
  kFirstCouponOffSchedule,
  kFirstCouponNeedsDated,
  kExCouponTooLong,
};

// Times and fractions are years in the bond's day count.
struct Standing {
  double accrued_fraction;  // negative while the bond is ex-coupon
  double first_period;      // to the next date of the regular schedule, paid or not
  double last_period;       // to the last payment if only that remains, else 0
  int32_t flows;
  bool in_last_regular_period;
  bool one_payment_left;
  TermsFault fault;
};

// The sliced layout of operands.h, and the arrays to fill.
struct SlicedFlows {
  const int64_t* slices;
  const int64_t* order;
  double* curve_times;
  double* yield_times;
  double* amounts;
};

void find_standings(const Context& context, const Terms* terms, int64_t bonds, Standing* standings);

// No bond may have a fault.
void write_flows(const Context& context, const Terms* terms, int64_t bonds,
                 const SlicedFlows& flows);

}  // namespace tensorad
