#include "engine/pricing/contract.h"

namespace tensorad::engine::detail {
namespace {

namespace codes = tensorad::mc;
using enum Range;

class Describer {
 public:
  explicit Describer(Contract& contract) : own_(contract) {}

  void operator()(const mc::GBM& x) const {
    model(x, "gbm", {{{"vol", x.vol, kNotNegative}}});
    own_.is_exact = true;
  }
  void operator()(const mc::MultiGBM& x) const {
    own_.has_assets = own_.is_exact = true;
    model(x, "multi_gbm", {{{"vol", x.vol, kNotNegative}, 1}, {{"correlation", x.correlation}, 2}});
  }
  void operator()(const mc::Heston& x) const {
    model(x, "heston",
          {{{"v0", x.v0, kNotNegative}},
           {{"kappa", x.kappa, kNotNegative}},
           {{"theta", x.theta, kNotNegative}},
           {{"xi", x.xi, kNotNegative}},
           {{"rho", x.rho, kUpToOne}}});
    own_.has_variance = true;
  }
  void operator()(const mc::LocalVol& x) const {
    model(x, "local_vol",
          {{{"times", x.times}, 1}, {{"spots", x.spots}, 1}, {{"vols", x.vols}, 2}});
  }

  void operator()(const mc::European& x) const { payoff(x, codes::kEuropean); }
  void operator()(const mc::Digital& x) const { payoff(x, codes::kDigital); }
  void operator()(const mc::BestOf& x) const { payoff(x, codes::kBestOf); }
  void operator()(const mc::WorstOf& x) const { payoff(x, codes::kWorstOf); }
  void operator()(const mc::Asian& x) const {
    payoff(x, x.average == mc::Average::kArithmetic ? codes::kArithmeticAsian
                                                    : codes::kGeometricAsian);
    own_.needs_dates = true;
  }
  void operator()(const mc::Barrier& x) const {
    payoff(x, codes::kBarrierOption);
    watch(x.monitoring, static_cast<int>(x.style));
    own_.fields.push_back({{"barrier", x.barrier, kPositive}});
    own_.fields.push_back({{"rebate", x.rebate}});
  }
  void operator()(const mc::Lookback& x) const {
    code(x.strike ? codes::kFixedLookback : codes::kFloatingLookback, x.kind);
    watch(x.monitoring, 0);
    if (x.strike) own_.fields.push_back({{"strike", *x.strike, kNotNegative}});
  }
  void operator()(const mc::Basket& x) const {
    payoff(x, codes::kBasket, kFinite);
    own_.fields.push_back({{"weights", x.weights}, 1});
  }
  void operator()(const mc::Bermudan& x) const {
    std::visit(*this, x.payoff);
    own_.needs_dates = own_.is_early = true;
  }

 private:
  template <class Model>
  void model(const Model& x, const char* name, const std::vector<Contract::Field>& inputs) const {
    const int per_asset = own_.has_assets ? 1 : 0;
    own_.model_name = name;
    own_.fields = {{{"spot", x.spot, kPositive}, per_asset}, {{"dividend", x.dividend}, per_asset}};
    if (const auto* curve = std::get_if<Curve>(&x.rate)) {
      own_.curve = *curve;
      own_.fields.push_back({{"rate", curve->zero_rates()}, 1});
    } else {
      own_.fields.push_back({{"rate", std::get<Numeric>(x.rate)}});
    }
    for (const Contract::Field& input : inputs) {
      own_.fields.push_back(input);
      own_.model_inputs.push_back(input.name);
    }
  }

  void code(int number, Kind kind) const {
    own_.payoff = number;
    own_.is_call = kind == Kind::kCall ? 1 : 0;
    own_.needs_dates = false;
    if ((number >= codes::kBasket) == own_.has_assets) return;
    fail(Fault::kType, "mc: the payoff needs ",
         own_.has_assets ? "a single-asset model" : "MultiGBM");
  }

  template <class Payoff>
  void payoff(const Payoff& x, int number, Range of_strike = kNotNegative) const {
    code(number, x.kind);
    own_.fields.push_back({{"strike", x.strike, of_strike}});
  }

  void watch(mc::Monitoring monitoring, int style) const {
    own_.needs_dates = monitoring == mc::Monitoring::kDiscrete;
    own_.style = style + (own_.needs_dates ? codes::kDiscrete : 0);
  }

  Contract& own_;
};

static_assert(static_cast<int>(mc::Style::kUpAndIn) == codes::kUp + codes::kKnockIn &&
              static_cast<int>(mc::Style::kUpAndOut) == codes::kUp);

}  // namespace

Contract::Contract(const mc::Model& model, const mc::Payoff* given) {
  std::visit(Describer(*this), model);
  if (given != nullptr) std::visit(Describer(*this), *given);
}

bool Contract::is_unbounded() const {
  const bool is_capped = payoff == codes::kBarrierOption && style % codes::kDiscrete == codes::kUp;
  return (is_call != 0 && payoff != codes::kDigital && !is_capped) ||
         payoff == codes::kFloatingLookback;
}

}  // namespace tensorad::engine::detail
