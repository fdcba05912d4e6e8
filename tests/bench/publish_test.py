import contextlib
import io
import tempfile
import unittest
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from tests.bench import chart, publish
from tests.bench.machine import Peak
from tests.bench.results import FIXED, KILN, NCNN, OPENVINO, OPENVINO_BF16, ORT, Report, Result


def result(name, peer_seconds, **members):
    times = {KILN: [0.01] * 5, ORT: [peer_seconds] * 5}
    members = {"weight_bytes": 0, "peak": Peak(1e11, 1e10)} | members
    return Result(name, small=False, flops=5 * 10**8, times=times, **members)


MEMORY = {"activation_bytes": 2048, "imported_peak_bytes": 4096, "scratch_bytes": 1024}
RESULTS = [
    result("win", 0.04, memory=MEMORY),
    result("<loss>", 0.005, weight_bytes=12 * 10**7, peak=Peak(1e11, 2e10)),
    result("wrong", 0.09, faults={KILN: "its error is large"}),
]
REPORT = Report("CPU", "native code", 1, "wall", {ORT: "peer"}, False, True, RESULTS)


class PublishTest(unittest.TestCase):
    def setUp(self):
        with tempfile.TemporaryDirectory() as scratch:
            results, svg = Path(scratch, "results.json"), Path(scratch, "chart.svg")
            REPORT.write(results)
            arguments = ["publish", str(results), "--chart", str(svg)]
            with (
                mock.patch("sys.argv", arguments),
                contextlib.redirect_stdout(io.StringIO()) as out,
            ):
                publish.main()
            self.table = out.getvalue()
            self.chart = ElementTree.parse(svg).getroot()

    def test_table(self):
        self.assertIn("| 10.0 ms | 50% of 100 GFLOP/s |", self.table)
        self.assertIn("| onnxruntime: 4.00x (4.00-4.00) | 40.0 ms: 4.00x (4.00-4.00) |", self.table)
        self.assertIn("| <loss> | 10.0 ms | 60% of 20 GB/s |", self.table)
        self.assertIn("2 KiB: 0.50x; 1 KiB", self.table)
        self.assertIn("1.41x, least 0.50x (2 of 3)", self.table)

    def test_the_lead_is_over_the_fastest_peer_that_is_right_and_at_full_precision(self):
        race = result("race", 0.04, faults={OPENVINO: "its error is large"})
        for engine, seconds in {
            NCNN: 0.03,
            OPENVINO: 0.02,
            OPENVINO_BF16: 0.01,
            FIXED: 0.01,
        }.items():
            race.times[engine] = [seconds] * 5
        self.assertEqual(race.fastest_rival, NCNN)
        self.assertAlmostEqual(race.least_lead.median, 3)

    def test_the_lead_that_counts_is_the_least_when_the_machine_drifts(self):
        race = result("race", 1)
        race.times = {KILN: [1, 1, 2, 3, 3], ORT: [2, 2, 5, 6, 6], NCNN: [3, 3, 4, 9, 9]}
        self.assertEqual((race.fastest_rival, race.least_lead.median), (ORT, 2))

    def test_chart_shows_losses_and_gives_wrong_results_no_bar(self):
        bars = {bar.get("fill"): bar.get("width") for bar in self.chart.findall("{*}rect")[1:]}
        self.assertAlmostEqual(float(bars[chart.WIN]) / float(bars[chart.LOSS]), 8, places=1)
        texts = {text.text for text in self.chart.findall("{*}text")}
        self.assertLessEqual({"<loss>", "4.00x", "0.50x", "failed"}, texts)
        self.assertNotIn("9.00x", texts)


if __name__ == "__main__":
    unittest.main()
