// A book from flat, ragged cash flows.
#include <tensorad/engine/indexing.h>

#include <cmath>

#include "engine/pricing/book.h"
#include "engine/pricing/placement.h"

namespace tensorad::engine::bonds {
namespace {

using detail::YieldClock;

constexpr const char* kLabel = "Book.from_cashflows";

void check_offsets(const std::vector<int64_t>& offsets, int64_t flows) {
  if (offsets.empty())
    fail(Fault::kValue, kLabel, ": offsets needs one more entry than there are bonds");
  for (size_t i = 0; i < offsets.size(); ++i) {
    const bool rises = i == 0 ? offsets[0] == 0 : offsets[i] >= offsets[i - 1];
    if (rises && (i + 1 < offsets.size() || offsets[i] == flows)) continue;
    fail(Fault::kValue, kLabel, ": offsets must rise from 0 to the number of flows, ", flows,
         ", but offsets[", i, "] is ", offsets[i]);
  }
}

// The place after the last flow reads as zero.
Tensor looked_up(const Tensor& flat, const Tensor& places) {
  return index_select(cat({flat, zeros({1}, options_of(flat))}), 0, places);
}

// Coupon dates are taken to fall whole periods before the first flow.
YieldClock clock_of(const Tensor& flat_times, const Tensor& packed_times,
                    const std::vector<int64_t>& offsets, int64_t frequency) {
  const std::vector<double> times = flat_times.to_vector();
  const auto per_year = static_cast<double>(frequency);
  std::vector<int64_t> firsts;
  std::vector<double> whole_years;
  std::vector<int64_t> frequencies;
  for (size_t bond = 0; bond + 1 < offsets.size(); ++bond) {
    const auto end = times.begin() + offsets[bond + 1];
    const auto [first, last] = std::minmax_element(times.begin() + offsets[bond], end);
    const double periods = first == end ? 0 : std::max(std::ceil(*first * per_year) - 1, 0.0);
    firsts.push_back(first == end ? std::ssize(times) : first - times.begin());
    whole_years.push_back(periods / per_year);
    frequencies.push_back(first == end || (*first == *last && periods == 0) ? 0 : frequency);
  }
  const Options integers{Dtype::kInt64, flat_times.device()};
  const Tensor stub =
      looked_up(flat_times, tensor(firsts, integers)) - tensor(whole_years, options_of(flat_times));
  const Tensor compounding = tensor(frequencies, integers);
  return {packed_times, stub, compounding, where(eq(compounding, 0), stub, 0), compounding};
}

template <class Value>
void freeze(std::function<Value()>& function) {
  function = [value = function()] { return value; };
}

}  // namespace

Book Book::from_cashflows(const Tensor& times, const Tensor& amounts,
                          const std::vector<int64_t>& offsets, int64_t frequency) {
  if (times.dim() != 1 || amounts.shape() != times.shape() || times.device() != amounts.device())
    detail::mismatch(kLabel, "times and amounts must be vectors of one length on one device",
                     {times, amounts});
  check_offsets(offsets, times.numel());
  detail::checked_range(kLabel, "frequency", frequency, 1, INT32_MAX);
  std::vector<int64_t> counts;
  for (size_t i = 1; i < offsets.size(); ++i) counts.push_back(offsets[i] - offsets[i - 1]);
  const detail::Layout layout(counts);
  // Padding has a bond's last time, and no amount.
  std::vector<int64_t> of_times(layout.slots(), times.numel());
  std::vector<int64_t> of_amounts = of_times;
  layout.for_each_slot([&](int64_t slot, int64_t bond, int64_t flow) {
    if (counts[bond] > 0) of_times[slot] = offsets[bond] + std::min(flow, counts[bond] - 1);
    if (flow < counts[bond]) of_amounts[slot] = of_times[slot];
  });

  const detail::Placement place(kLabel, {}, {times, amounts});
  const Options integers{Dtype::kInt64, place.device};
  auto flows = std::make_shared<detail::BookFlows>();
  flows->order = tensor(layout.order, integers);
  flows->frequency = full({std::ssize(counts)}, static_cast<double>(frequency), integers);
  flows->accrued = zeros({std::ssize(counts)}, {place.dtype, place.device});
  flows->times = [=, places = tensor(of_times, integers)] {
    return looked_up(where(logical_and(ge(times, 0), lt(times, INFINITY)), place(times), NAN),
                     places);
  };
  flows->amounts = [=, places = tensor(of_amounts, integers)] {
    return looked_up(place(amounts), places);
  };
  const bool is_trained = times.requires_grad() || amounts.requires_grad();
  if (!is_trained) {
    freeze(flows->times);
    freeze(flows->amounts);
  }
  flows->clock = [=, packed = flows->times] {
    return clock_of(place(times), packed(), offsets, frequency);
  };
  if (!is_trained) freeze(flows->clock);
  flows->bounds = layout.bounds(is_trained ? std::vector<double>() : flows->amounts().to_vector(),
                                place.device);
  return Book(std::move(flows));
}

const Tensor& Book::accrued() const { return flows_->accrued; }

}  // namespace tensorad::engine::bonds
