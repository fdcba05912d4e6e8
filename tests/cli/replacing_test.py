"""No command replaces a file that it reads or that Kiln did not write, or breaks a bundle."""

import fcntl
import os
import shutil
import signal
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from tests.cli.workspace import IS_WASM, TargetWorkspace, Workspace, signal_on_change

NEGATE = "g (float[4] x) => (float[4] y) { y = Neg(x) }"
DOUBLE = "g (float[4] x) => (float[4] y) { y = Add(x, x) }"
COMPILE = ["compile", "net.onnx", "-o", "out"]
EXTRAS = [] if IS_WASM else ["--static-library", "--shared-library", "--python", "--thread-pool"]
RUN = ["run", "net.onnx", "--inputs=in", "--outputs=out"]
FOREIGN = "Kiln did not write"


class ReplacingTest(TargetWorkspace):
    def setUp(self):
        super().setUp()
        self.model(NEGATE, "net.onnx")
        self.model(DOUBLE, "other/net.onnx")
        self.save_tensor("in/input_0.pb", np.float32([1, 2, 3, 4]))

    def refuses(self, message, *command):
        before = self.contents()
        self.assertIn(message, self.fails(1, *command))
        self.assertTrue(self.contents() == before)

    def bundle(self, model, folder):
        self.succeeds("compile", model, "-o", folder)
        return self.contents(folder)

    def test_each_file_replaces_only_one_of_its_own_kind(self):
        trace = ["bench", "net.onnx", "--runs=1", "--seconds=0", "--trace=out/trace.json"]
        for command in [[*COMPILE, *EXTRAS], RUN, trace]:
            self.succeeds(*command)
            self.succeeds(*command)
            for name, written in self.contents("out").items():
                with self.subTest(name):
                    self.write(f"out/{name}", "/* Mine, for use with Kiln. */\n")
                    self.refuses(f"{name}: it would replace a file that {FOREIGN}", *command)
                    self.write(f"out/{name}", written)
            shutil.rmtree(self.folder / "out")

    def test_dumps(self):
        command = [*COMPILE, "--dump-ir=ir"]
        self.succeeds(*command)
        self.succeeds(*command)
        self.write("ir/00-import.graph", "my notes")
        self.refuses(FOREIGN, *command)

    def test_the_models_own_files(self):
        model = onnx.load(self.folder / self.model("g (float[4] x) => (y) { y = Add(x, w) }"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "f"), "w"))
        external = {"location": "net.weights.bin", "size_threshold": 0}
        onnx.save(model, self.folder / "net.onnx", save_as_external_data=True, **external)
        (self.folder / "link").symlink_to(".")
        for folder in ".", "link":
            self.refuses("reads that file", "compile", "net.onnx", "-o", folder)
        self.refuses(FOREIGN, "compile", "other/net.onnx", "-o", ".")
        self.refuses(FOREIGN, "bench", "net.onnx", "--trace=net.onnx")

    def test_expected_outputs_and_an_output_that_is_an_input(self):
        self.save_tensor("in/output_0.pb", np.float32([-1, -2, -3, -4]))
        self.refuses(FOREIGN, "run", "net.onnx", "--inputs=in", "--outputs=in")
        self.succeeds(*RUN)
        self.assertEqual(list(self.load_tensor("out/output_0.pb")), [-1, -2, -3, -4])
        self.refuses("reads that file", "run", "net.onnx", "--input=x=out/output_0.pb", "-o=out")

    def test_names_that_give_one_identifier(self):
        first, second = self.model(NEGATE, "模型.onnx"), self.model(DOUBLE, "网络.onnx")
        (weights,) = (name for name in self.bundle(first, "out") if name.endswith(".bin"))
        self.succeeds("compile", first, "-o", "out")
        self.refuses("another model", "compile", second, "-o", "out")
        self.refuses("another model", *COMPILE, "--name=网络")
        self.succeeds("compile", second, "-o", "out", f"--name={weights.split('.')[0]}")

    def test_a_new_build_leaves_nothing_of_the_old(self):
        self.succeeds(*COMPILE, *(extra for extra in EXTRAS if extra != "--thread-pool"))
        self.write("out/net.txt", "mine")
        expected = self.bundle("other/net.onnx", "fresh") | {"net.txt": b"mine"}
        self.assertTrue(self.bundle("other/net.onnx", "out") == expected)

    def test_a_bundle_that_does_not_say_what_it_was_named_after(self):
        """Those of version 0.1 do not."""
        named = self.bundle("net.onnx", "out")
        file = "net.d.mts" if IS_WASM else "net.h"
        self.write(f"out/{file}", named[file][: named[file].index(b"/* Named after")])
        self.assertTrue(self.bundle("net.onnx", "out") == named)

    def test_the_scratch_of_a_killed_command_goes_with_the_next(self):
        for name in "killed", "living":
            self.write(f"tmp/kiln-scratch-{name}/.kiln-in-use", "")
        with (self.folder / "tmp/kiln-scratch-living/.kiln-in-use").open() as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)
            command = RUN if IS_WASM else [*COMPILE, *EXTRAS]
            self.succeeds(*command, env=os.environ | {"TMPDIR": f"{self.folder}/tmp"})
        self.assertEqual(os.listdir(self.folder / "tmp"), ["kiln-scratch-living"])

    def test_compiles_at_once(self):
        models = ["net.onnx", "other/net.onnx"]
        whole = [self.bundle(model, f"alone{i}") for i, model in enumerate(models)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda model: self.succeeds("compile", model, "-o", "out"), models * 2))
        self.assertTrue(self.contents("out") in whole)

    def test_a_compile_waits_for_one_that_is_writing(self):
        lock = self.folder / self.write("out/.kiln-lock", "")
        with ThreadPoolExecutor(1) as pool, lock.open() as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)
            waiting = pool.submit(self.succeeds, *COMPILE)
            whole = self.bundle("net.onnx", "alone")
            self.assertRaises(TimeoutError, waiting.result, timeout=0.3)
            self.assertEqual(os.listdir(lock.parent), [lock.name])
        waiting.result()
        self.assertTrue(self.contents("out") == whole)

    def test_the_next_command_mends_what_a_killed_one_left(self):
        out = self.folder / "out"
        new = self.bundle("other/net.onnx", "new")
        for change in fcntl.DN_CREATE, fcntl.DN_DELETE:
            with self.subTest(change):
                old = self.bundle("net.onnx", "out")
                kill = signal_on_change(out, signal.SIGKILL, change)
                result = self.call("compile", "other/net.onnx", "-o", "out", **kill)
                self.assertEqual(result.returncode, -signal.SIGKILL)
                self.assertTrue(list(out.glob(".*")))
                self.succeeds(*RUN)
                (out / "output_0.pb").unlink()
                self.assertEqual(list(out.glob(".*")), [])
                self.assertTrue(self.contents("out") in (old, new))

    def test_a_native_and_a_web_bundle(self):
        self.succeeds(*COMPILE)
        before = self.contents()
        other = [*COMPILE, "--target=native" if IS_WASM else "--target=wasm"]
        result = Workspace.call(self, *other)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"bundle out/net\.(o|mjs) needs that file")
        self.assertTrue(self.contents() == before)
        self.assertEqual(Workspace.call(self, *other, "--name=second").returncode, 0)


if __name__ == "__main__":
    unittest.main()
