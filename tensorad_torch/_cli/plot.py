"""The bond report as a picture: the curve, spreads by maturity and key-rate bars."""

import datetime
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .analysis import Analysis
from .export import replacing
from .report import tenor_name

_MANY_BONDS = 2000


def _draw_curve(axes: Axes, analysis: Analysis) -> None:
    tenors = analysis.tenors
    times = torch.linspace(tenors[0], tenors[-1], 400, dtype=tenors.dtype)
    zero_rates = analysis.curve.zero_rate(times.to(analysis.ytm.device)).detach().cpu()
    axes.plot(times.numpy(), 100 * zero_rates.numpy(), label="Zero rate, continuous")
    axes.plot(tenors.numpy(), 100 * analysis.par_yields.numpy(), "o", label="Par yield, quoted")
    axes.set(title="Curve", xlabel="Years", ylabel="Percent")
    axes.legend()


def _compress_outliers(axes: Axes, sizes: NDArray[np.float64]) -> None:
    """A bond that is days from maturity can have a spread that would flatten all the others."""
    usual = 10 ** np.ceil(np.log10(max(np.quantile(sizes, 0.8), 1))) if len(sizes) else np.inf
    if (sizes > 3 * usual).any():
        axes.set_yscale("symlog", linthresh=usual)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylabel(f"Basis points, logarithmic beyond {usual:g}")


def _draw_spreads(axes: Axes, analysis: Analysis, settlement: datetime.date) -> None:
    years = np.array([(day - settlement).days for day in analysis.holdings.maturity]) / 365
    spreads = 1e4 * analysis.z_spread.cpu().numpy()
    is_callable = analysis.holdings.is_callable.cpu().numpy()
    size = 1 if len(years) > _MANY_BONDS else 4
    kinds = ((~is_callable, "o", "Not callable"), (is_callable, "^", "Callable, to maturity"))
    for bonds, marker, label in kinds:
        axes.plot(years[bonds], spreads[bonds], marker, markersize=size, label=label)
    axes.set(title="Z-spread by maturity", xlabel="Years", ylabel="Basis points")
    _compress_outliers(axes, np.abs(spreads[np.isfinite(spreads)]))
    if is_callable.any():
        axes.legend(loc="upper right", markerscale=4 / size)


def _draw_key_rates(axes: Axes, analysis: Analysis) -> None:
    names = [*map(tenor_name, analysis.tenors.tolist())]
    axes.bar(range(len(names)), analysis.par_dv01.cpu().numpy(), tick_label=names)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title="DV01 by par-curve tenor", ylabel="Value lost for 1 bp up")


def draw(analysis: Analysis, settlement: datetime.date) -> Figure:
    figure = Figure(figsize=(9, 10), dpi=120, layout="constrained")
    figure.suptitle(f"{len(analysis.status):,} bonds, settling on {settlement}")
    curve, spreads, key_rates = figure.subplots(3)
    _draw_curve(curve, analysis)
    _draw_spreads(spreads, analysis, settlement)
    _draw_key_rates(key_rates, analysis)
    for axes in figure.axes:
        axes.grid(axis="y", alpha=0.3)
        axes.set_axisbelow(True)
    return figure


def save_png(analysis: Analysis, settlement: datetime.date, path: Path) -> None:
    with replacing(path) as draft:
        draw(analysis, settlement).savefig(draft, format="png")
