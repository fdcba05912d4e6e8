"""Models derived from another of the suite with onnxruntime's tools."""

from collections.abc import Callable
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.models.accuracy import HALF_TOLERANCE
from tests.models.cache import Card
from tests.models.data_sets import Tensors
from tests.models.recipes.recipe import Export, Recipe, inputs_of, model_file


def derived(card: Card, base: str, export: Export) -> Recipe:
    """A model that takes the same inputs as `base`."""
    return Recipe(card, export, lambda _: inputs_of(base), needs=base)


def _quantised(base: str, suffix: str, method: str, export: Callable[[Path], None]) -> Recipe:
    return derived(Card(f"{base}-{suffix}", f"{base}, {method}", original=base), base, export)


class _Calibration:
    def __init__(self, base: str) -> None:
        self._feeds = iter(inputs_of(base))

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


def static_qdq(base: str, full_range: bool = False) -> Recipe:
    """Weights of seven bits, unless `full_range`, keep AVX2's byte product from saturating."""

    def export(file: Path) -> None:
        quantization.quantize_static(
            model_file(base),
            file,
            _Calibration(base),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=not full_range,
        )

    if full_range:
        return _quantised(base, "qdq8", "static QDQ int8 of full range", export)
    return _quantised(base, "qdq", "static QDQ int8", export)


def dynamic_int8(base: str) -> Recipe:
    def export(file: Path) -> None:
        quantization.quantize_dynamic(model_file(base), file, reduce_range=True)

    return _quantised(base, "int8", "dynamic int8", export)


def four_bit(base: str) -> Recipe:
    def export(file: Path) -> None:
        model = onnx.load(model_file(base))
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(file))

    return _quantised(base, "q4", "4-bit MatMulNBits", export)


def half(base: str) -> Recipe:
    def export(file: Path) -> None:
        model = OnnxModel(onnx.load(model_file(base)))
        model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
        model.save_model_to_file(str(file))

    return derived(Card(f"{base}-fp16", f"{base}, fp16", tolerance=HALF_TOLERANCE), base, export)


def fused_bert(base: str) -> Recipe:
    def export(file: Path) -> None:
        model = optimizer.optimize_model(str(model_file(base)), "bert", opt_level=0)
        model.save_model_to_file(str(file))

    return derived(Card(f"{base}-fused", f"{base}, com.microsoft operators"), base, export)
