"""Prints the benchmark's results as a Markdown table."""

import statistics
from dataclasses import dataclass, field

from tests.bench.engines import FIXED, KILN, ORT
from tests.bench.interleave import Ratio
from tests.bench.machine import Peak
from tests.bench.work import Work
from tests.bench.workloads import Workload
from tests.models import commands


@dataclass
class Result:
    workload: Workload
    work: Work
    # The rest is by engine.
    times: dict[str, list[float]] = field(default_factory=dict)
    first_results: dict[str, list[float]] = field(default_factory=dict)
    # Why an engine did not run, or how its outputs were wrong.
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def kiln_failed(self) -> bool:
        return KILN in self.faults or FIXED in self.faults

    def lead(self, peer: str, times: dict[str, list[float]]) -> Ratio | None:
        """A wrong result of Kiln's earns no ratio."""
        if KILN in self.faults or peer not in times:
            return None
        return Ratio.of(times[peer], times[KILN])


def _duration(samples: list[float]) -> str:
    seconds = statistics.median(samples)
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def _share(result: Result, peak: Peak) -> str:
    seconds = statistics.median(result.times[KILN])
    arithmetic = result.work.flops / seconds / peak.flops
    memory = result.work.weight_bytes / seconds / peak.bytes_per_second
    return f"{memory:.0%} of memory" if memory > arithmetic else f"{arithmetic:.0%} of FMA"


def _cell(result: Result, engine: str, times: dict[str, list[float]]) -> str:
    if engine not in times:
        return "failed"
    lead = result.lead(engine, times) if engine != KILN else None
    wrong = ", wrong" if engine in result.faults else ""
    return _duration(times[engine]) + wrong + (f": {lead}" if lead else "")


def _mean(leads: list[Ratio | None]) -> str:
    medians = [lead.median for lead in leads if lead]
    if not medians:
        return ""
    text = f"{statistics.geometric_mean(medians):.2f}x, least {min(medians):.2f}x"
    return text if len(medians) == len(leads) else f"{text} ({len(medians)} of {len(leads)})"


class Table:
    def __init__(self, peers: dict[str, str], peak: Peak, first_result: bool) -> None:
        """`peers` gives each peer's title."""
        self._peers = list(peers)
        self._peak = peak
        self._starters = [KILN, *([ORT] if ORT in peers else [])] if first_result else []
        self._results: list[Result] = []
        titles = {KILN: "Kiln"} | peers
        starts = [f"First result, {titles[engine]}" for engine in self._starters]
        commands.print_header(["Model", "Kiln", "Share of peak", *peers.values(), *starts])

    def add(self, result: Result) -> None:
        self._results.append(result)
        commands.print_row(
            [
                result.workload.name,
                _cell(result, KILN, result.times),
                "" if KILN in result.faults else _share(result, self._peak),
                *(_cell(result, peer, result.times) for peer in self._peers),
                *(_cell(result, engine, result.first_results) for engine in self._starters),
            ]
        )

    def finish(self) -> None:
        for title, small in (("Geometric mean", False), ("Geometric mean, small", True)):
            if group := [result for result in self._results if result.workload.small == small]:
                runs = [_mean([r.lead(peer, r.times) for r in group]) for peer in self._peers]
                starts = [
                    ""
                    if engine == KILN
                    else _mean([r.lead(engine, r.first_results) for r in group])
                    for engine in self._starters
                ]
                commands.print_row([f"**{title}**", "", "", *runs, *starts])
        print("\nA ratio is that time over Kiln's: the median of the rounds, and their quartiles.")
        for result in self._results:
            for engine, fault in result.faults.items():
                print(f"- {result.workload.name}, {engine}: {fault.splitlines()[0]}")
