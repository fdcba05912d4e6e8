"""Two builds that share only the model and the options give the same files."""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from tests.determinism.builds import BUILDS, build, differing, write_sources

ABSOLUTE_PATH = re.compile(rb"/(?:home|root|tmp|usr|opt|var|proc)/|bazel-out|execroot|kiln_sdk")


class DeterminismTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.here, cls.elsewhere = scratch / "a", scratch / "zwölf Boxkämpfer" / ("deep" * 30)
        write_sources(cls.here)
        write_sources(cls.elsewhere)
        for file in cls.elsewhere.rglob("*"):
            os.utime(file, (10**9, 10**9))
        library = scratch / "elsewhere.so"
        source = Path(__file__).with_name("elsewhere.c")
        subprocess.run(["clang", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
        cls.environment = os.environ | {
            "LD_PRELOAD": str(library),
            "LC_ALL": "C.UTF-8",
            "LANGUAGE": "tr",
            "TZ": "XYZ-13",
            "HOME": str(cls.elsewhere),
            "TMPDIR": str(cls.elsewhere),
            "USER": "somebody",
            "SOURCE_DATE_EPOCH": "86400",
            # Memory is not zero, objects lie in another order, and glibc does without FMA.
            "GLIBC_TUNABLES": "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0"
            ":glibc.malloc.mmap_threshold=4096:glibc.cpu.hwcaps=-AVX2,-FMA",
        }

    def build_elsewhere(self, name):
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        try:
            return build(name, self.elsewhere, Path("/"), self.environment)
        finally:
            os.sched_setaffinity(0, cores)

    def test_the_other_machine_is_another(self):
        program = "import math, time; print(math.exp(1), time.time())"
        answer = subprocess.check_output([sys.executable, "-c", program], env=self.environment)
        e, now = map(float, answer.split())
        self.assertNotAlmostEqual(e, math.e)
        self.assertGreater(now, time.time() + 365 * 86400)

    def test_files_are_the_same_and_hold_no_path(self):
        for name in BUILDS:
            with self.subTest(name):
                files = build(name, Path("."), self.here, {})
                self.assertGreaterEqual(len(files), 3)
                self.assertEqual(differing(files, self.build_elsewhere(name)), [])
                for file, contents in files.items():
                    self.assertEqual(ABSOLUTE_PATH.findall(contents), [], file)


if __name__ == "__main__":
    unittest.main()
