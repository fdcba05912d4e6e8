"""compile, run, test and bench, on the target that KILN_OPTIONS selects."""

import json
import unittest

import numpy as np

from tests.cli.workspace import ADD, IS_WASM, TargetWorkspace

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)


class CaseWorkspace(TargetWorkspace):
    def add_case(self, name, error=0.0):
        self.model(ADD, f"{name}/model.onnx")
        for index, rows in enumerate([ROWS, ROWS[:1]]):
            data_set = f"{name}/test_data_set_{index}"
            self.save_tensor(f"{data_set}/input_0.pb", rows)
            self.save_tensor(f"{data_set}/input_1.pb", rows + 1)
            self.save_tensor(f"{data_set}/output_0.pb", 2 * rows + 1 + np.float32(index * error))
        return name


class CompileTest(CaseWorkspace):
    def test_writes_the_bundle_and_lists_it(self):
        model = self.model(ADD, "müde modelle/My Net.ONNX")
        summary = self.succeeds("compile", model, "-o", "a b/out")
        web = ["mjs", "d.ts", "d.mts", "wasm", "threads.wasm", "workers.mjs", "ort.mjs"]
        endings = web if IS_WASM else ["o", "h"]
        names = {f"My_Net.{ending}" for ending in [*endings, "weights.bin"]}
        self.assertEqual(set(self.contents("a b/out")), names)
        for name in names:
            self.assertIn(name, summary)

    def test_is_repeatable_and_keeps_other_files(self):
        compile_model = ["compile", self.model(ADD), "-o", "out", "--name", "net"]
        self.assertEqual(self.succeeds(*compile_model, "-q"), "")
        (self.folder / "out/notes.txt").write_text("mine")
        before = self.contents("out")
        self.assertIn("kernels", self.succeeds(*compile_model, "-v"))
        self.assertEqual(self.contents("out"), before)


class RunTest(CaseWorkspace):
    def test_runs_every_data_set(self):
        case = self.add_case("case")
        self.succeeds("run", "case/model.onnx", "--inputs", case, "--outputs", "out")
        for name in ("test_data_set_0/output_0.pb", "test_data_set_1/output_0.pb"):
            expected = self.load_tensor(f"case/{name}")
            np.testing.assert_array_equal(self.load_tensor(f"out/{name}"), expected, strict=True)

    def test_an_inputs_folder_may_be_empty(self):
        model = self.model("g () => (int64 y) { y = Constant<value = int64 {7}>() }")
        (self.folder / "in").mkdir()
        self.succeeds("run", model, "--inputs", "in", "--outputs", "in")
        self.assertEqual(self.load_tensor("in/output_0.pb"), 7)

    def test_summarises_outputs_of_any_npy_layout(self):
        np.save(self.folder / "a.npy", np.asfortranarray(ROWS))
        np.save(self.folder / "b.npy", ROWS.astype(">f4"))
        summary = self.succeeds(
            "run", self.model(ADD), "--input", "left=a.npy", "--input=right=b.npy"
        )
        self.assertEqual(summary, "sum: f32[2,3]\n  0, 2, 4, 6, 8, 10\n")

    def test_ranks_scores(self):
        np.save(self.folder / "a.npy", np.float32([[1, 4, 2]]))
        summary = self.succeeds("run", self.model(ADD), "--input=left=a.npy", "--input=right=a.npy")
        self.assertIn("top: 1 (8), 2 (4), 0 (2)", summary)

    def test_refuses_inputs_that_do_not_fit(self):
        np.save(self.folder / "good.npy", ROWS)
        run = [
            "run",
            self.model(ADD),
            "--outputs=out",
            "--input=left=good.npy",
            "--input=right=b.npy",
        ]
        for values, complaint in [
            (ROWS.astype(np.float64), "must be f32[N,3], but is f64[2,3]"),
            (ROWS.T, "must be f32[N,3], but is f32[3,2]"),
            (ROWS[0], "must be f32[N,3], but is f32[3]"),
            (np.ones((3, 3), np.float32), "cannot broadcast"),
        ]:
            with self.subTest(complaint):
                np.save(self.folder / "b.npy", values)
                self.assertIn(complaint, self.fails(1, *run))
        self.assertIn("N must be at least 3", self.fails(1, *run, "--dim", "N=3..8"))
        self.assertFalse((self.folder / "out").exists())

    def test_an_error_at_run_time_names_the_node(self):
        graph = "g (float[2,3] x, int64[1] i) => (float[1,3] y) { [pick] y = Gather(x, i) }"
        self.save_tensor("in/input_0.pb", ROWS)
        self.save_tensor("in/input_1.pb", np.int64([2]))
        message = self.fails(1, "run", self.model(graph), "--inputs", "in")
        self.assertIn('model.onnx: node "pick" (Gather, opset 17)', message)

    def test_the_seed_decides_random_numbers(self):
        model = self.model("g () => (float[4] y) { y = RandomUniform<shape = [4]>() }")
        first, again, other = (self.succeeds("run", model, "--seed", seed) for seed in "112")
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)


class TestTest(CaseWorkspace):
    def test_reports_each_case_and_goes_on(self):
        cases = [self.add_case("off", error=0.5), "missing", self.add_case("good")]
        result = self.call("test", *cases)
        self.assertEqual((result.returncode, result.stderr), (1, ""))
        self.assertEqual(
            result.stdout.splitlines(),
            [
                'FAIL off: test_data_set_1: output "sum" differs in 3 of 3 values: '
                "[0,0] is 1, expected 1.5",
                "FAIL missing: expected a folder with model.onnx and test_data_set_0",
                "ok   good",
                "1 passed, 2 failed",
            ],
        )

    def test_tolerances_come_from_options_and_then_from_the_case(self):
        case = self.add_case("case", error=0.5)
        self.succeeds("test", case, "--atol", "0.6")
        (self.folder / "case/data.json").write_text('{"atol": 0, "rtol": 0.4}')
        self.succeeds("test", case)
        self.assertEqual(self.call("test", case, "--rtol", "0.01").returncode, 1)

    def test_survives_a_case_that_never_ends(self):
        graph = """g (bool go, float x) => (float y) {
          y = Loop("", go, x) <body = b (int64 i, bool on, float v) => (bool again, float w) {
            again = Identity(on)
            w = Neg(v)
          }>
        }"""
        self.model(graph, "endless/model.onnx")
        self.save_tensor("endless/test_data_set_0/input_0.pb", np.array(True))
        self.save_tensor("endless/test_data_set_0/input_1.pb", np.array(1, np.float32))
        result = self.call("test", "endless", self.add_case("good"), "--timeout", "10")
        self.assertEqual(
            result.stdout, "FAIL endless: no result after 10 s\nok   good\n1 passed, 1 failed\n"
        )


class BenchTest(CaseWorkspace):
    PRODUCT = "g (float[N,64] a, float[64,32] b) => (float[N,32] c) { [project] c = MatMul(a, b) }"

    def test_times_a_size_of_a_symbolic_model(self):
        bench = ["bench", self.model(self.PRODUCT), "--at=N=8", "--runs=3", "--seconds=0"]
        self.assertRegex(self.succeeds(*bench), r"at N=8: [\d.]+ [num]?s .*median of 3 runs")
        result = json.loads(self.succeeds(*bench, "--json"))
        self.assertEqual((result["dims"], result["runs"]), ({"N": 8}, 3))
        self.assertTrue(0 < result["min_ms"] <= result["median_ms"] <= result["p90_ms"])

    def test_a_dense_block_copies_no_channels(self):
        block = """g (float[1,16,5,5] x, float[16,16,1,1] u, float[16,32,1,1] v)
            => (float[1,48,1,1] y) {
          first = Conv(x, u)
          active = Relu(first)
          second = Conv(active, u)
          two = Concat<axis = 1>(first, second)
          both_active = Relu(two)
          third = Conv(both_active, v)
          three = Concat<axis = 1>(two, third)
          y = GlobalAveragePool(three)
        }"""
        report = self.succeeds("bench", self.model(block), "--seconds=0", "--profile", "--json")
        self.assertIn("product", report)
        self.assertNotIn("concat", report)

    def test_a_profile_fits_a_terminal(self):
        name = "/encoder" + "/schicht_ü" * 20
        nodes = "".join(f'["{name}/{k}"] x{k + 1} = CumSum(x{k}, axis) ' for k in range(30))
        graph = f"g (float[4,8] x0) => (float[4,8] x30) <int64 axis = {{1}}> {{ {nodes} }}"
        bench = ["bench", self.model(graph), "--runs=1", "--seconds=0", "--profile"]
        *lines, _ = self.succeeds(*bench).splitlines()
        self.assertRegex(lines[1], r" 100.0% +30  CumSum$")
        self.assertLessEqual(max(map(len, lines)), 80)
        times = [float(line.split()[0]) for line in lines if "prefix_scan" in line]
        self.assertEqual((len(times), times), (10, sorted(times, reverse=True)))
        self.assertEqual(self.call(*bench, "-v").stdout.count("prefix_scan"), 30)

    def test_a_profile_predicts_the_speed_up_from_the_tasks(self):
        graph = "g (float[N,4096] x) => (float[N,8] y, int64[N,8] i) <int64[1] k = {8}>"
        model = self.model(graph + "{ y, i = TopK(x, k) }")
        bench = ["bench", model, "--runs=3", "--seconds=0", "--profile", "--json"]
        few, many = (
            json.loads(self.succeeds(*bench, f"--at=N={rows}"))["predicted_speed_up"]
            for rows in (1, 1024)
        )
        self.assertEqual(set(few.values()), {1})
        self.assertTrue(1 < many["2"] <= 2 < many["16"] <= 16, many)

    def test_threads_share_the_rows_of_a_sort(self):
        graph = "g (float[N,3000] x) => (float[N,8] y, int64[N,8] i) <int64[1] k = {8}>"
        model = self.model(graph + "{ y, i = TopK(x, k) }")
        x = np.random.default_rng(1).permutation(67 * 3000).reshape(67, -1).astype(np.float32)
        self.save_tensor("x.pb", x)
        self.succeeds("run", model, "--input=x=x.pb", "--threads=3", "-o", "out")
        np.testing.assert_array_equal(self.load_tensor("out/output_1.pb"), np.argsort(-x)[:, :8])

    def test_threads_share_the_classes_of_a_suppression(self):
        graph = """g (float[N,200,4] b, float[N,30,200] s) => (int64[K,3] y)
            <int64[1] most = {3}, float[1] overlap = {0.5}>"""
        model = self.model(graph + "{ y = NonMaxSuppression(b, s, most, overlap) }")
        # Image n has n + 1 different boxes, which do not meet.
        groups = np.arange(200) % np.arange(1, 5)[:, None]
        self.save_tensor("b.pb", (2 * groups[..., None] + [0, 0, 1, 1]).astype(np.float32))
        scores = np.random.default_rng(1).permutation(4 * 30 * 200).reshape(4, 30, 200)
        self.save_tensor("s.pb", scores.astype(np.float32))
        expected = []
        for image, label in np.ndindex(4, 30):
            order = np.argsort(-scores[image, label])
            firsts = np.sort(np.unique(groups[image, order], return_index=True)[1])
            expected += [[image, label, box] for box in order[firsts[:3]]]
        self.succeeds("run", model, "--input=b=b.pb", "--input=s=s.pb", "--threads=3", "-o", "out")
        np.testing.assert_array_equal(self.load_tensor("out/output_0.pb"), expected)

    def test_profiles_kernels_under_their_nodes(self):
        bench = ["bench", self.model(self.PRODUCT), "--at=N=8", "--seconds=0", "--profile"]
        self.assertIn("project (MatMul)", self.succeeds(*bench))
        report = json.loads(self.succeeds(*bench, "--json", "--trace=trace.json"))
        kernels = report["kernels"]
        self.assertGreater(report["peak_gflops"], 0)
        for kernel in kernels:
            share = kernel["gflops"] / report["peak_gflops"]
            self.assertAlmostEqual(kernel["share_of_peak"], share, places=3)
        self.assertGreaterEqual(sum(kernel["operations"] for kernel in kernels), 2 * 8 * 64 * 32)
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual(len(events), sum(kernel["calls"] for kernel in kernels))


if __name__ == "__main__":
    unittest.main()
