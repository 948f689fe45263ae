"""Stores a detector's labelled training images next to its model, so that adaptation cannot make it forget them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtuner.core.archives import ArchiveFormat, ArchiveHeader, Arrays
from camtuner.core.files import write_output_file
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from estimators.labels.ground_truth import GroundTruth

FORMAT = ArchiveFormat(
    "detector's examples",
    ArchiveHeader,
    version=1,
    max_size_mb=2048,
    remedy="Keep it beside its model, or train again.",
)


@dataclass(frozen=True)
class Example:
    """A labelled JPEG image, at the scale of the detector's input."""

    jpeg: bytes
    ground_truth: GroundTruth
    is_held_out: bool = False

    @classmethod
    def from_image(
        cls, image: BgrImage, ground_truth: GroundTruth, size: tuple[int, int], is_held_out: bool = False
    ) -> "Example":
        """Returns an example with `image` and its boxes scaled to fit a detector input of `size` (height, width)."""
        height, width = image.shape[:2]
        scale = min(size[0] / height, size[1] / width)
        resized = resize_image(image, max(round(scale * width), 1), max(round(scale * height), 1))
        return cls(
            encode_jpeg(resized, 95), GroundTruth(ground_truth.boxes * scale, ground_truth.is_ignored), is_held_out
        )

    def decode_image(self) -> BgrImage:
        """Decodes the training example's JPEG bytes, and returns the BGR image."""
        return decode_jpeg(self.jpeg)


def get_examples_path(model_path: Path) -> Path:
    """Returns the path of the file that holds the training examples of the model at `model_path`."""
    return model_path.with_name(f"{model_path.name}.examples")


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    """Writes a detector's labelled training images to `path`, as an archive that only its owner can read."""
    write_output_file(path, FORMAT.pack(ArchiveHeader(version=FORMAT.version), _to_arrays(examples)), private=True)


def read_examples(path: Path) -> list[Example]:
    """Returns the labelled training images in the archive at `path`. Raises `InvalidInputError` if it is invalid."""
    with FORMAT.unpack(FORMAT.read(path), str(path)) as (_, arrays):
        return _from_arrays(arrays)


def _to_arrays(examples: Sequence[Example]) -> Arrays:
    """Serializes training `examples` to a dict of three arrays: the concatenated `jpegs` and `boxes`, and an `index`.

    The index has a row for each example: JPEG length, box count and held-out flag.
    """
    index_rows = [(len(example.jpeg), len(example.ground_truth.boxes), example.is_held_out) for example in examples]
    box_rows = [np.column_stack([example.ground_truth.boxes, example.ground_truth.is_ignored]) for example in examples]
    return {
        "index": np.array(index_rows, np.int64).reshape(-1, 3),
        "jpegs": np.frombuffer(b"".join(example.jpeg for example in examples), np.uint8),
        "boxes": np.vstack([np.zeros((0, 5)), *box_rows]),
    }


def _from_arrays(arrays: Arrays) -> list[Example]:
    """Splits the concatenated JPEG and box `arrays` of `_to_arrays` back into a list of labelled `Example` images."""
    jpeg_lengths, box_counts, held_out_flags = arrays["index"].T
    jpegs = np.split(arrays["jpegs"], jpeg_lengths.cumsum())
    boxes = np.split(arrays["boxes"], box_counts.cumsum())
    return [
        Example(jpeg.tobytes(), GroundTruth(box_rows[:, :4], box_rows[:, 4] > 0), bool(is_held_out))
        for jpeg, box_rows, is_held_out in zip(jpegs[:-1], boxes[:-1], held_out_flags, strict=True)
    ]
