"""Prints a Markdown table for each workload: median wall time of the value plus its gradients."""

import argparse
import importlib.metadata
import itertools
import statistics
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

from tensorad_torch._cli.devices import describe, pick_device

from . import (
    asian,
    bootstrap,
    engine,
    exotics,
    heston,
    implied_vol,
    key_rates,
    layers,
    local_vol,
    products,
    scaling,
    scenarios,
    schedules,
    small_calls,
    tensor_ops,
    user_payoffs,
    z_spread,
    zero_coupon,
)
from .measure import Result, Workload, copy_bandwidth, run_workload
from .records import Machine, Record

SUITES: dict[str, Callable[[torch.device], Iterable[Workload]]] = {
    "small": small_calls.workloads,
    "asian": lambda device: [asian.workload(device)],
    "asian-long": lambda device: [asian.long_workload(device)] if device.type == "cuda" else [],
    "heston": lambda device: [heston.workload(device)],
    "local-vol": lambda device: [local_vol.workload(device, x) for x in (False, True)],
    "barrier": lambda device: [exotics.barrier(device)],
    "basket": lambda device: [exotics.basket(device)],
    "bermudan": lambda device: [exotics.bermudan(device)],
    "user-asian": lambda device: [user_payoffs.asian(device)],
    "autocallable": lambda device: [user_payoffs.autocallable(device)],
    "first-call": lambda device: [user_payoffs.first_call(device)],
    "zero-coupon": lambda device: [zero_coupon.portfolio(device)],
    "z-spread": lambda device: [z_spread.workload(device, dated=False)],
    "z-spread-dated": lambda device: [z_spread.workload(device, dated=True)],
    "key-rates": lambda device: [key_rates.workload(device)],
    "scenarios": lambda device: [scenarios.workload(device, dated=False, gradients=False)],
    "scenarios-gradients": lambda device: [scenarios.workload(device, dated=False, gradients=True)],
    "scenarios-dated": lambda device: [scenarios.workload(device, dated=True, gradients=True)],
    "bootstrap": lambda device: [bootstrap.workload(device)],
    "implied-vol": lambda device: [implied_vol.workload(device)],
    "schedules": lambda device: [schedules.workload()] if device.type == "cpu" else [],
    **tensor_ops.SUITES,
    "matmul": products.workloads,
    **layers.SUITES,
    "engine": engine.workloads,
    "scaling": scaling.workloads,
}


def versions() -> str:
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    return ", ".join(f"{x} {installed[x]}" for x in ("torch", "jax", "quantlib") if x in installed)


def mebibytes(result: Result) -> str:
    return "" if result.peak_bytes is None else f"{result.peak_bytes / 2**20:,.2f}"


def report(workload: Workload, results: list[Result], bandwidth: float) -> None:
    ours, *peers = results
    print(f"\n### {workload.name}: {workload.description}\n")
    print("| Entrant | ms | Peak MiB | Time / ours |\n|---|--:|--:|--:|")
    for result in results:
        ratio = result.seconds / ours.seconds
        print(
            f"| {result.name} | {1e3 * result.seconds:,.3f} | {mebibytes(result)} | {ratio:,.2f} |"
        )
    if peers and workload.has_peers:
        best = min(peers, key=lambda result: result.seconds)
        print(f"\nAgainst the best peer ({best.name}): {best.seconds / ours.seconds:.2f}x.")
    if workload.bytes_moved:
        print(f"Share of copy bandwidth: {workload.bytes_moved / ours.seconds / bandwidth:.0%}.")


def report_as_rows(measured: Iterable[tuple[Workload, list[Result]]], bandwidth: float) -> None:
    """For many workloads of one kind, whose first peer is eager PyTorch."""
    gains = []
    for i, (workload, (ours, *peers)) in enumerate(measured):
        if i == 0:
            names = ["Op", "ms", "Peak MiB", "Share of copy", *(f"{x.name} / ours" for x in peers)]
            print(f"\n### {workload.description}\n\n| {' | '.join(names)} |")
            print("|---|" + "--:|" * (len(names) - 1))
        moved = workload.bytes_moved
        share = (
            f"{moved / ours.seconds / bandwidth:.0%}" if moved else "a view" if moved == 0 else ""
        )
        ratios = [x.seconds / ours.seconds for x in peers]
        cells = [workload.name, f"{1e3 * ours.seconds:,.3f}", mebibytes(ours), share]
        print(f"| {' | '.join(cells + [f'{x:.2f}' for x in ratios])} |", flush=True)
        gains += ratios[:1]
    if gains:
        print(f"\nGeometric mean against eager: {statistics.geometric_mean(gains):.2f}x.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--no-peers", action="store_true", help="time TensorAD alone")
    parser.add_argument(
        "--same-thread", action="store_true", help="run every backward on the calling thread"
    )
    parser.add_argument(
        "--save", type=Path, help="add the results to a file, for benchmarks.publish"
    )
    options = parser.parse_args()
    if options.save and (options.no_peers or options.same_thread):
        parser.error("--save is for the published method, without --no-peers or --same-thread")
    torch.autograd.set_multithreading_enabled(not options.same_thread)
    device = pick_device(options.device)
    bandwidth = copy_bandwidth(device)
    print(f"{describe(device)}; {versions()}; copy bandwidth {bandwidth / 1e9:,.0f} GB/s")

    card = torch.cuda.get_device_name(device) if device.type == "cuda" else describe(device)
    machine = Machine(card, versions(), bandwidth)

    def measure(suite: str, workload: Workload) -> tuple[Workload, list[Result]]:
        torch.manual_seed(0)
        if options.no_peers:
            workload.entrants = itertools.islice(workload.entrants, 1)
        results = run_workload(workload, device)
        if options.save:
            about = workload.name, workload.description, workload.bytes_moved
            Record(suite, *about, machine, results).append_to(options.save)
        return workload, results

    for name in options.only:
        measured = map(partial(measure, name), SUITES[name](device))
        if name in tensor_ops.SUITES | layers.SUITES:
            report_as_rows(measured, bandwidth)
        else:
            for workload, results in measured:
                report(workload, results, bandwidth)


if __name__ == "__main__":
    main()
