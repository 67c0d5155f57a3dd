"""Monte Carlo prices with standard errors, whose Greeks come from `backward()`."""

from ._models import GBM, Heston, LocalVol, MultiGBM
from ._parts import Estimate
from ._payoffs import Asian, Barrier, Basket, Bermudan, BestOf, Digital, European, Lookback, WorstOf
from ._price import Paths, greeks, price, simulate
from ._user.payoff import Payoff, PerAsset, Schedule, above
from ._user.stepping import cash_flows

__all__ = [
    "GBM",
    "Asian",
    "Barrier",
    "Basket",
    "Bermudan",
    "BestOf",
    "Digital",
    "Estimate",
    "European",
    "Heston",
    "LocalVol",
    "Lookback",
    "MultiGBM",
    "Paths",
    "Payoff",
    "PerAsset",
    "Schedule",
    "WorstOf",
    "above",
    "cash_flows",
    "greeks",
    "price",
    "simulate",
]
