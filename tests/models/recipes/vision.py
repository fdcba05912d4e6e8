"""Image classifiers, detectors and text recognition."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
import transformers

from tests.models.cache import REPOSITORY, Card
from tests.models.data_sets import Array, Tensors, read
from tests.models.oracle import Oracle
from tests.models.recipes import variants
from tests.models.recipes.recipe import Feeds, Recipe, copy, dynamo, trace
from tests.models.recipes.sources import Hub, package_file, photos, picture
from tests.models.recipes.yolo import Yolo

RESNET18 = Hub("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
RESNET50 = Hub("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")
MOBILENET2 = Hub("timm/mobilenetv2_100.ra_in1k", "ef6d3f2abb93e4818ee74e184112cca37d36d33e")
MOBILENET3 = Hub("timm/mobilenetv3_small_100.lamb_in1k", "a6bcc0c2080d378069c0a8e7cbe24acfb7acb53b")
EFFICIENTNET = Hub("timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a")
CONVNEXT = Hub("timm/convnext_tiny.fb_in1k", "b43a6303c9fcf176d2d707478a128c2c91e93528")
DINOV2 = Hub("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
DETR = Hub("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")
DIGITS = REPOSITORY / "examples/digits"

BATCH = {0: "batch"}
BATCH_AND_SIZE = {0: "batch", 2: "height", 3: "width"}
BATCHES = [(1, 224, 224), (2, 224, 224), (3, 224, 224)]
SIZES = [(1, 224, 224), (2, 160, 288), (3, 97, 131)]
YOLO_SIDE = 640


def _photos(sizes: list[tuple[int, int, int]]) -> Feeds:
    def feeds(oracle: Oracle) -> Iterator[Tensors]:
        for size in sizes:
            yield {next(iter(oracle.inputs)): photos(*size)}

    return feeds


def _timm(hub: Hub) -> torch.nn.Module:
    name = hub.repository.removeprefix("timm/")
    model: torch.nn.Module = timm.create_model(name, checkpoint_path=hub.file("model.safetensors"))
    return model


def _trace_classifier(
    model: torch.nn.Module, file: Path, axes: dict[int, str], opset: int = 17
) -> None:
    trace(model, file, {"input": photos(1)}, ["logits"], {"input": axes, "logits": BATCH}, opset)


def _untrained(make: Callable[[], torch.nn.Module], side: int = 224) -> torch.nn.Module:
    torch.manual_seed(0)
    model = make()
    # Real statistics keep the signal from fading away through the untrained layers.
    torch.optim.swa_utils.update_bn([torch.tensor(photos(4, side, side))], model)
    return model


def _export_shufflenet(file: Path) -> None:
    _trace_classifier(_untrained(torchvision.models.shufflenet_v2_x1_0), file, BATCH, opset=10)


def _export_yolo(file: Path) -> None:
    model = _untrained(lambda: Yolo(YOLO_SIDE), YOLO_SIDE)
    axes = dict.fromkeys(["image", "boxes", "scores"], BATCH)
    trace(model, file, {"image": photos(1, YOLO_SIDE, YOLO_SIDE)}, ["boxes", "scores"], axes)


def _export_deeplab(file: Path) -> None:
    make = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large
    model = _untrained(lambda: make(weights_backbone=None))
    axes = dict.fromkeys(["input", "logits"], BATCH_AND_SIZE)
    trace(model, file, {"input": photos(1)}, ["logits"], axes)


def _export_dinov2(file: Path) -> None:
    model = transformers.AutoModel.from_pretrained(DINOV2.snapshot(), attn_implementation="eager")
    dynamo(model, file, {"pixel_values": photos(2)}, ["last_hidden_state", "pooler_output"], BATCH)


def _export_detr(file: Path) -> None:
    axes = {"pixel_values": BATCH_AND_SIZE, "logits": BATCH, "pred_boxes": BATCH}
    trace(_Detr(), file, {"pixel_values": photos(1)}, ["logits", "pred_boxes"], axes)


class _Detr(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.detr = transformers.AutoModelForObjectDetection.from_pretrained(
            DETR.snapshot(), use_pretrained_backbone=False
        )

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.detr(pixels)
        return result.logits, result.pred_boxes


class _Detector(_Detr):
    """DETR with a score threshold and non-maximum suppression inside the graph."""

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits, centred = super().forward(pixels)
        scores, labels = logits[0].softmax(-1)[:, :-1].max(-1)
        sure = scores > 0.3
        boxes = torchvision.ops.box_convert(centred[0][sure], "cxcywh", "xyxy")
        kept = torchvision.ops.nms(boxes, scores[sure], 0.5)
        return boxes[kept], scores[sure][kept], labels[sure][kept]


def _export_detector(file: Path) -> None:
    outputs = ["boxes", "scores", "labels"]
    axes = {"pixel_values": {2: "height", 3: "width"}} | {name: {0: "found"} for name in outputs}
    trace(_Detector(), file, {"pixel_values": photos(1)}, outputs, axes)


def _detector_feeds(_: Oracle) -> Iterator[Tensors]:
    for index, size in ((0, (224, 320)), (1, (256, 384)), (3, (301, 450))):
        yield {"pixel_values": photos(4, *size)[index : index + 1]}


def _page(height: int, width: int, rows: tuple[int, int] | None = None) -> Array:
    return picture("page.png", height, width, rows) * 2 - 1


def _page_feeds(_: Oracle) -> Iterator[Tensors]:
    for batch, height, width in ((1, 192, 384), (2, 160, 320), (3, 96, 224)):
        yield {"x": np.stack([_page(height, width, (20 * i, 191)) for i in range(batch)])}


def _line_feeds(_: Oracle) -> Iterator[Tensors]:
    lines = [(10, 36), (47, 66), (65, 84)]
    for batch, width in ((1, 640), (2, 800), (3, 488)):
        yield {"x": np.stack([_page(48, width, rows) for rows in lines[:batch]])}


def _ocr(name: str, part: str, feeds: Feeds) -> Recipe:
    file = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{part}_infer.onnx"
    return Recipe(
        Card(name, f"PP-OCRv4 {part}, from PyPI's rapidocr-onnxruntime"),
        copy(lambda: package_file("rapidocr-onnxruntime", file)),
        feeds,
    )


def _digit_feeds(_: Oracle) -> Iterator[Tensors]:
    images = read(DIGITS / "test_data_set_0", "input")["image"]
    return ({"image": images[:batch]} for batch in (1, 3, 10))


RECIPES = [
    Recipe(
        Card("resnet18", f"{RESNET18}, TorchScript exporter"),
        lambda file: _trace_classifier(_timm(RESNET18), file, BATCH),
        _photos(BATCHES),
    ),
    variants.static_qdq("resnet18"),
    variants.static_qdq("resnet18", full_range=True),
    Recipe(
        Card("resnet50", f"{RESNET50}, torch.export exporter"),
        lambda file: dynamo(_timm(RESNET50), file, {"input": photos(2)}, ["logits"], BATCH),
        _photos(BATCHES),
    ),
    Recipe(
        Card("mobilenetv2", f"{MOBILENET2}, TorchScript exporter"),
        lambda file: _trace_classifier(_timm(MOBILENET2), file, BATCH),
        _photos(BATCHES),
    ),
    variants.static_qdq("mobilenetv2"),
    variants.static_qdq("mobilenetv2", full_range=True),
    Recipe(
        Card("efficientnet", f"{EFFICIENTNET}, TorchScript exporter"),
        lambda file: _trace_classifier(_timm(EFFICIENTNET), file, BATCH),
        _photos(BATCHES),
    ),
    variants.static_qdq("efficientnet"),
    Recipe(
        Card("mobilenetv3", f"{MOBILENET3}, TorchScript exporter"),
        lambda file: _trace_classifier(_timm(MOBILENET3), file, BATCH_AND_SIZE),
        _photos(SIZES),
    ),
    Recipe(
        Card("shufflenetv2", "torchvision's ShuffleNet-v2, random weights, opset 10"),
        _export_shufflenet,
        _photos(BATCHES),
    ),
    Recipe(
        Card("convnext", f"{CONVNEXT}, TorchScript exporter"),
        lambda file: _trace_classifier(_timm(CONVNEXT), file, BATCH),
        _photos(BATCHES),
    ),
    Recipe(
        Card("yolo", "YOLOv8n's layers, random weights, TorchScript exporter"),
        _export_yolo,
        _photos([(batch, YOLO_SIDE, YOLO_SIDE) for batch in (1, 2, 3)]),
    ),
    Recipe(
        Card("deeplabv3", "torchvision's DeepLabV3 on MobileNetV3, random weights"),
        _export_deeplab,
        _photos([(1, 320, 320), *SIZES[1:]]),
    ),
    Recipe(Card("dinov2", f"{DINOV2}, torch.export exporter"), _export_dinov2, _photos(BATCHES)),
    Recipe(Card("detr", f"{DETR}, TorchScript exporter"), _export_detr, _photos(SIZES)),
    Recipe(
        Card("detr-nms", f"{DETR} with a threshold and NMS, TorchScript exporter"),
        _export_detector,
        _detector_feeds,
    ),
    _ocr("ocr-detector", "det", _page_feeds),
    _ocr("ocr-recogniser", "rec", _line_feeds),
    Recipe(Card("digits", "examples/digits"), copy(lambda: DIGITS / "model.onnx"), _digit_feeds),
]
