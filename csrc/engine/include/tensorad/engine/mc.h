// The models and built-in payoffs of tad.mc. A seed gives the same estimate here as there.
#pragma once

#include <tensorad/engine/options.h>

#include <variant>

namespace tensorad::engine::mc {

using Rate = std::variant<Numeric, Curve>;

struct GBM {
  Numeric spot;
  Rate rate;
  Numeric vol;
  Numeric dividend = 0;
};
// The assets are the last axis.
struct MultiGBM {
  Numeric spot;
  Rate rate;
  Numeric vol;
  Tensor correlation;
  Numeric dividend = 0;
};
struct Heston {
  Numeric spot;
  Rate rate;
  Numeric v0, kappa, theta, xi, rho;
  Numeric dividend = 0;
};
struct LocalVol {
  Numeric spot;
  Rate rate;
  Tensor times, spots, vols;  // the last is [times, spots]
  Numeric dividend = 0;
};
using Model = std::variant<GBM, MultiGBM, Heston, LocalVol>;

enum class Average : uint8_t { kArithmetic, kGeometric };
enum class Style : uint8_t { kDownAndOut, kUpAndOut, kDownAndIn, kUpAndIn };
enum class Monitoring : uint8_t { kContinuous, kDiscrete };

struct European {
  Numeric strike;
  Kind kind = Kind::kCall;
};
struct Digital {
  Numeric strike;
  Kind kind = Kind::kCall;
};
struct Asian {
  Numeric strike;
  Kind kind = Kind::kCall;
  Average average = Average::kArithmetic;
};
struct Barrier {
  Numeric strike, barrier;
  Style style = Style::kDownAndOut;
  Kind kind = Kind::kCall;
  Numeric rebate = 0;
  Monitoring monitoring = Monitoring::kContinuous;
};
struct Lookback {
  std::optional<Numeric> strike{};  // without one, it floats
  Kind kind = Kind::kCall;
  Monitoring monitoring = Monitoring::kContinuous;
};
struct Basket {
  Numeric strike, weights;
  Kind kind = Kind::kCall;
};
struct BestOf {
  Numeric strike;
  Kind kind = Kind::kCall;
};
struct WorstOf {
  Numeric strike;
  Kind kind = Kind::kCall;
};
struct Bermudan {
  std::variant<European, Digital, Basket, BestOf, WorstOf> payoff;
};
using Payoff =
    std::variant<European, Digital, Asian, Barrier, Lookback, Basket, BestOf, WorstOf, Bermudan>;

struct Sampling {
  int64_t paths = 0;
  std::optional<int64_t> steps{};  // the contract's dates, if they are even
  Tensor times{};                  // or else these, which end at maturity
  int64_t substeps = 1;
  std::optional<int64_t> seed{};  // by default, from default_generator()
  // Direction numbers, int64 [dimensions, 30], for scrambled Sobol points in place of
  // pseudo-random.
  Tensor sobol{};
  bool antithetic = false;
  bool allow_biased_greeks = false;
  std::optional<Dtype> dtype{};  // by default, those of the tensors
  std::optional<Device> device{};
};

struct Estimate {
  Tensor value;
  Tensor standard_error;  // it has no gradient
};

Estimate price(const Model& model, const Payoff& payoff, const Numeric& maturity,
               const Sampling& sampling);
// By "maturity" and by each numeric field, with the batch's shape and then the field's own axes.
std::map<std::string, Estimate> greeks(const Model& model, const Payoff& payoff,
                                       const Numeric& maturity, const Sampling& sampling);

struct Paths {
  Tensor spot;      // [*batch, paths, dates + 1], and then assets
  Tensor variance;  // under Heston
};
Paths simulate(const Model& model, const Numeric& maturity, const Sampling& sampling);

}  // namespace tensorad::engine::mc
