"""Times engines in turns, so that whatever disturbs one disturbs them all."""

import math
import statistics
import time
from dataclasses import dataclass

from tests.bench.runner import Runner

MIN_ROUNDS = 5
TURN_SECONDS = 0.05
# JavaScript engines optimise a function only after it has run for a while.
WARM_UP_RUNS = 3
WARM_UP_SECONDS = 0.5
# Idle workers spin for about this long, on the cores that the next engine needs.
SPIN_SECONDS = 0.2


@dataclass(frozen=True)
class Ratio:
    """The quartiles, over the rounds, of one engine's time divided by another's."""

    low: float
    median: float
    high: float

    @staticmethod
    def of(times: list[float], baseline: list[float]) -> "Ratio":
        ratios = [mine / other for mine, other in zip(times, baseline, strict=True)]
        return Ratio(*statistics.quantiles(ratios, method="inclusive"))

    def __str__(self) -> str:
        return f"{self.median:.2f}x ({self.low:.2f}-{self.high:.2f})"


def warm_up(runner: Runner) -> int:
    """Returns how many runs fill a turn."""
    total, count, rounds = 0.0, 1, 0
    while rounds < WARM_UP_RUNS or total < WARM_UP_SECONDS:
        seconds = max(runner.time(count), 1e-6)
        total += seconds
        count = math.ceil(count * min(TURN_SECONDS / seconds, 10))
        rounds += 1
    return count


def measure(runners: list[Runner], seconds: float, threads: int) -> list[list[float]]:
    """Returns, for each runner, its seconds for one run in each round."""
    times: list[list[float]] = [[] for _ in runners]
    turns = list(zip(runners, map(warm_up, runners), times, strict=True))
    deadline = time.monotonic() + seconds
    while turns and (len(times[0]) < MIN_ROUNDS or time.monotonic() < deadline):
        for runner, count, samples in turns:
            if threads > 1:
                time.sleep(SPIN_SECONDS)
            # Takes the caches back and wakes the workers; a long run does not notice either.
            if count > 1:
                runner.time(1)
            samples.append(runner.time(count) / count)
        turns.append(turns.pop(0))
    return times
