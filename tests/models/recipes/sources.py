"""Pinned models on the hub, and real inputs that ship in the pinned packages."""

import wave
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import huggingface_hub
import numpy as np
from PIL import Image

from tests.models.data_sets import Array

SAMPLE_RATE = 16000
PHOTOS = ("chelsea.png", "coffee.png", "astronaut.png", "motorcycle_left.png")
TEXT = (
    "A kiln is an oven that turns soft clay into pottery. The potter stacks the dry "
    "pieces on shelves, closes the door and raises the heat slowly, so that the last "
    "water can leave without cracking them. By evening the inside glows orange and the "
    "glaze begins to melt. Nobody may open the door until the next day, because cold "
    "air would shatter everything. When the shelves are finally unloaded, some bowls "
    "have come out better than anyone hoped and a few have stuck fast to their "
    "neighbours. The potter writes down what happened, mixes a new batch of glaze, and "
    "starts again on Monday with forty cups for the cafe across the river. Her "
    "apprentice, who has been there for a year, is at last allowed to light the fire."
)


@dataclass(frozen=True)
class Hub:
    """A repository on huggingface.co at one revision."""

    repository: str
    revision: str

    def __str__(self) -> str:
        return self.repository

    def file(self, name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(self.repository, name, revision=self.revision))

    def snapshot(self) -> Path:
        """Returns a folder with the configuration, the tokenizer and any safetensors."""
        patterns = ["*.json", "*.txt", "*.model", "model.safetensors"]
        return Path(
            huggingface_hub.snapshot_download(
                self.repository, revision=self.revision, allow_patterns=patterns
            )
        )


def package_file(package: str, name: str) -> Path:
    return Path(str(metadata.distribution(package).locate_file(name)))


def picture(name: str, height: int, width: int, rows: tuple[int, int] | None = None) -> Array:
    """Returns one of scikit-image's pictures, or a band of it, as f32[3,H,W] in 0..1."""
    image = Image.open(package_file("scikit-image", f"skimage/data/{name}")).convert("RGB")
    if rows:
        image = image.crop((0, rows[0], image.width, rows[1]))
    pixels = np.asarray(image.resize((width, height)), dtype=np.float32)
    return pixels.transpose(2, 0, 1) / np.float32(255)


def photos(batch: int, height: int = 224, width: int = 224) -> Array:
    """Returns photographs with ImageNet's normalisation."""
    mean = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
    deviation = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
    pixels: Array = np.stack([picture(name, height, width) for name in PHOTOS[:batch]])
    return (pixels - mean) / deviation


def speech(batch: int, samples: int) -> Array:
    """Returns f32[batch,samples] of a recorded conversation, each row from a later second."""
    file = package_file("pyannote-audio", "pyannote/audio/sample/sample.wav")
    with wave.open(str(file)) as recording:
        signal = np.frombuffer(recording.readframes(recording.getnframes()), np.int16)
    starts = (np.arange(batch) + 9) * SAMPLE_RATE
    return np.asarray(signal[starts[:, None] + np.arange(samples)] / 32768, np.float32)
