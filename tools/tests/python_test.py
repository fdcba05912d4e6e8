"""The pinned Python has onnx and numpy, and ONNX's backend tests are in reach."""

import unittest
from pathlib import Path

import numpy as np
import onnx


class PythonTest(unittest.TestCase):
    def test_reads_a_backend_test(self):
        data = Path("../kiln_sdk/onnx_test_data/node/test_abs/test_data_set_0")
        given, expected = (
            onnx.numpy_helper.to_array(onnx.load_tensor(data / name))
            for name in ("input_0.pb", "output_0.pb")
        )
        np.testing.assert_array_equal(np.abs(given), expected)


if __name__ == "__main__":
    unittest.main()
