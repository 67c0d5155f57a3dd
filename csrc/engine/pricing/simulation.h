// From the arguments of a simulation to calls of its model's ops.
#pragma once

#include "engine/pricing/contract.h"

namespace tensorad::engine::detail {

class Simulation {
 public:
  // For Greeks, a dividend or a rebate of 0 is kept.
  Simulation(const char* label, Contract contract, const Numeric& maturity,
             const mc::Sampling& sampling, bool for_greeks = false);

  // With several parts of the paths, those are a new leading axis.
  [[nodiscard]] mc::Estimate price(const NamedTensors& given, int64_t parts,
                                   const Tensor& exercise) const;
  // Spots as [points, (assets), paths], and variances.
  [[nodiscard]] mc::Paths simulate(const NamedTensors& given) const;
  // The date on which each path of a Bermudan pays. It has no derivative.
  [[nodiscard]] Tensor exercise() const;

  [[nodiscard]] Shape batch_shape() const;
  [[nodiscard]] Shape core_shape(const std::string& name) const;
  [[nodiscard]] int64_t samples() const { return sampling_.paths / (sampling_.antithetic ? 2 : 1); }

  NamedTensors values;  // each field, and the maturity
  Options options;

 private:
  void place(const Numeric& maturity, bool for_greeks);
  void take_dates();
  void check_reach(const Numeric& maturity) const;
  [[nodiscard]] const Op& op(const char* suffix) const;
  [[nodiscard]] Tensor step_ends(const NamedTensors& given, int64_t substeps) const;
  [[nodiscard]] Tensor zero_rates(const NamedTensors& given, const Tensor& times) const;
  [[nodiscard]] Tensors path_inputs(const NamedTensors& given) const;
  [[nodiscard]] std::vector<int64_t> path_options() const;

  const char* label_;
  Contract contract_;
  mc::Sampling sampling_;
  std::map<std::string, int> core_ranks_;
  Tensor seed_, times_;
  int64_t assets_ = 1, dates_ = 1, substeps_ = 1;
};

}  // namespace tensorad::engine::detail
