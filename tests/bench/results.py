"""What one run of the benchmark found, and its form in JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.bench.interleave import Ratio
from tests.bench.machine import Peak

KILN = "kiln"
# Kiln again, with every dimension fixed at compile time.
FIXED = "fixed"
# Kiln again, without --precision.
F32 = "f32"
ORT = "onnxruntime"
OPENVINO = "openvino"
OPENVINO_BF16 = "openvino-bf16"
NCNN = "ncnn"
LITERT = "litert"
# The other runtimes at full precision, of which the fastest is the one to beat.
RIVALS = (ORT, OPENVINO, NCNN, LITERT)


@dataclass
class Result:
    name: str
    small: bool
    # As work.py counts them.
    flops: int
    weight_bytes: int
    # Measured beside each model, since a shared machine's changes within a run.
    peak: Peak
    # activation_bytes, imported_peak_bytes and scratch_bytes, as `kiln inspect` gives them.
    memory: dict[str, int] = field(default_factory=dict)
    # The rest is by engine. Times are in seconds.
    times: dict[str, list[float]] = field(default_factory=dict)
    first_results: dict[str, list[float]] = field(default_factory=dict)
    # Why an engine did not run, or how its outputs were wrong.
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def kiln_failed(self) -> bool:
        return any(engine in self.faults for engine in (KILN, FIXED, F32))

    def lead(self, peer: str, times: dict[str, list[float]]) -> Ratio | None:
        """A wrong result of Kiln's earns no ratio."""
        if KILN in self.faults or peer not in times:
            return None
        return Ratio.of(times[peer], times[KILN])

    @property
    def fastest_rival(self) -> str | None:
        """Among those whose results are right."""
        right = [peer for peer in RIVALS if peer in self.times and peer not in self.faults]
        # Round by round, as a median of times would take in the machine's drift.
        leads = {peer: lead.median for peer in right if (lead := self.lead(peer, self.times))}
        return min(leads, key=leads.__getitem__, default=None)

    @property
    def least_lead(self) -> Ratio | None:
        return self.lead(self.fastest_rival, self.times) if self.fastest_rival else None


@dataclass
class Report:
    cpu: str
    # What ran, such as "native code for x86-64-v3".
    code: str
    threads: int
    clock: str
    # The title of each peer.
    peers: dict[str, str]
    # Whether these were asked for.
    first_result: bool
    memory: bool
    results: list[Result] = field(default_factory=list)
    # Processor time, by model.
    compile_seconds: dict[str, float] = field(default_factory=dict)
    # How many times as long ten times the nodes take.
    compile_growth: float | None = None

    @property
    def threads_text(self) -> str:
        return "1 thread" if self.threads == 1 else f"{self.threads} threads"

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @staticmethod
    def read(path: Path) -> "Report":
        members = json.loads(path.read_text())
        results = [Result(**r | {"peak": Peak(**r["peak"])}) for r in members["results"]]
        return Report(**members | {"results": results})
