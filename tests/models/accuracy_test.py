import tempfile
import unittest
from pathlib import Path

import numpy as np

from tests.models import data_sets
from tests.models.accuracy import MismatchError, judge, judge_all, largest_error
from tests.models.cache import Card


def f32(*values):
    return np.array(values, np.float32)


class LargestErrorTest(unittest.TestCase):
    def test_each_output_has_its_own_scale(self):
        self.assertEqual(largest_error([f32(1000), f32(1, -3)], [f32(1000), f32(1, -4)]), 0.25)

    def test_empty_zero_and_infinite_outputs_can_match(self):
        outputs = [f32(), f32(0), f32(-np.inf, np.nan, 1), np.array([3])]
        self.assertEqual(largest_error(outputs, outputs), 0)

    def test_infinity_does_not_hide_an_error(self):
        self.assertEqual(largest_error([f32(np.inf, 1)], [f32(np.inf, 2)]), 0.5)

    def test_any_error_in_zeros_is_too_large(self):
        self.assertEqual(largest_error([f32(1e-9)], [f32(0)]), np.inf)

    def test_mismatches(self):
        for actual, expected in [
            ([], [f32(1)]),
            ([f32(1, 1)], [f32(1)]),
            ([np.array([1.0])], [f32(1)]),
            ([f32(np.nan)], [f32(1)]),
            ([f32(1)], [f32(np.inf)]),
            ([np.array([10**9 + 1])], [np.array([10**9])]),
        ]:
            with self.subTest(actual=actual), self.assertRaises(MismatchError):
                largest_error(actual, expected)


class JudgeTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def model(self, card, *outputs):
        directory = self.root / card.name
        for index, output in enumerate(outputs):
            data_sets.write(data_sets.path(directory, index), "output", {"y": output})
        card.save(directory)
        return directory

    def test_the_worst_data_set_decides(self):
        model = self.model(Card("m", ""), f32(1), f32(1))
        close = self.model(Card("close", ""), f32(1), f32(1.00005))
        far = self.model(Card("far", ""), f32(1), f32(1.0002))
        self.assertTrue(judge_all(model, close).passed)
        self.assertFalse(judge_all(model, far).passed)

    def test_a_missing_data_set_fails(self):
        model = self.model(Card("m", ""), f32(1), f32(1))
        with self.assertRaisesRegex(MismatchError, "test_data_set_1"):
            judge_all(model, self.model(Card("short", ""), f32(1)))

    def test_a_quantised_model_is_judged_against_its_original(self):
        self.model(Card("m", ""), f32(100))
        data_set = data_sets.path(self.model(Card("q", "", original="m"), f32(104)), 0)
        self.assertTrue(judge(data_set, [f32(95.5)]).passed)
        self.assertFalse(judge(data_set, [f32(105.5)]).passed)

    def test_another_greedy_token_fails_however_small_the_error(self):
        logits = f32(1, 1.00001).reshape(1, 1, 2)
        data_set = data_sets.path(self.model(Card("m", "", greedy=True), logits), 0)
        self.assertTrue(judge(data_set, [logits]).passed)
        with self.assertRaisesRegex(MismatchError, "greedy"):
            judge(data_set, [logits[..., ::-1]])


if __name__ == "__main__":
    unittest.main()
