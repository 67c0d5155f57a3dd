// The functions of tad.bonds, with the same conventions. Prices are per 100 face.
#pragma once

#include <tensorad/engine/creation.h>
#include <tensorad/engine/curve.h>

#include <chrono>
#include <memory>
#include <span>

namespace tensorad::engine {
namespace detail {
struct BookFlows;
}

namespace bonds {

using Date = std::chrono::year_month_day;

enum class DayCount : uint8_t {
  kActualIcma,
  kActualIsda,
  kActual360,
  kActual365,
  kThirtyBondBasis,
  kThirtyUs,
  kThirtyEuropean,
};

// A fixed-rate bond whose coupon dates are counted back from maturity. A bill has coupon 0.
struct Terms {
  Date settlement{}, maturity{};
  double coupon = 0;
  int frequency = 2;
  DayCount day_count = DayCount::kActualIcma;
  std::optional<Date> dated{};  // when interest starts
  std::optional<Date> first_coupon{};
  double redemption = 100;
  bool end_of_month = true;
  int ex_coupon_days = 0;
};

// Built once, priced often.
class Book {
 public:
  static Book from_terms(std::span<const Terms> terms, Dtype dtype = Dtype::kFloat64,
                         Device device = {});
  // Bond i owns offsets[i] up to offsets[i + 1]. If `times` or `amounts` requires a gradient the
  // book follows both; otherwise it takes a copy.
  static Book from_cashflows(const Tensor& times, const Tensor& amounts,
                             const std::vector<int64_t>& offsets, int64_t frequency = 2);

  [[nodiscard]] int64_t size() const { return accrued().numel(); }
  [[nodiscard]] const Tensor& accrued() const;
  [[nodiscard]] const detail::BookFlows& flows() const { return *flows_; }

 private:
  explicit Book(std::shared_ptr<const detail::BookFlows> flows) : flows_(std::move(flows)) {}

  std::shared_ptr<const detail::BookFlows> flows_;
};

// Or else payments a year.
inline constexpr int64_t kContinuous = 0;

struct OnCurve {
  int64_t compounding = kContinuous;
  bool dirty = false;
};
Tensor price(const Book& book, const Curve& curve, const Numeric& spread = 0,
             const OnCurve& settings = {});
Solved z_spread(const Book& book, const Curve& curve, const Numeric& price,
                const OnCurve& settings = {});

enum class Convention : uint8_t { kStreet, kCompounded, kTreasury };
struct AtYield {
  Convention convention = Convention::kStreet;
  bool dirty = false;
};
Tensor price_from_yield(const Book& book, const Numeric& ytm, const AtYield& settings = {});
Solved yield_from_price(const Book& book, const Numeric& price, const AtYield& settings = {});

// A DV01 is the price lost for one basis point up.
struct Risk {
  Tensor dirty_price, dv01, duration, convexity;
  Tensor key_rate_dv01;  // [bonds, knots]
};
Risk risk(const Book& book, const Curve& curve, const Numeric& spread = 0,
          int64_t compounding = kContinuous);

struct YieldRisk {
  Tensor macaulay, modified, convexity, dv01;
};
YieldRisk yield_risk(const Book& book, const Numeric& ytm,
                     Convention convention = Convention::kStreet);

// The dirty value under each scenario. Holdings, in face, and spreads are one value or one a bond.
Tensor portfolio_value(const Book& book, const Curve& curve, const Numeric& holdings,
                       const Numeric& spread = 0, int64_t compounding = kContinuous);

Tensor zero_coupon_price(const Numeric& face, const Numeric& maturity, const Numeric& rate,
                         const Numeric& spread = 0);

// Totals over the last axis. The last three are weighted by value.
struct ZeroCouponPortfolio {
  Tensor value, mean_yield, duration, convexity;
};
ZeroCouponPortfolio zero_coupon_portfolio(const Numeric& face, const Numeric& maturity,
                                          const Numeric& rate, const Numeric& spread = 0);

}  // namespace bonds
}  // namespace tensorad::engine
