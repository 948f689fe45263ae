"""Tests the plate reader and the plate recognition model on real photographs, which trained neither.

The directory holds OpenALPR's end-to-end benchmark: NAME.jpg, and NAME.txt with a file name, a box and a text.
It requires the `tesseract` program and PP-OCRv6_rec_small.onnx from the `rapidocr` 3.10.1 wheel.
"""

import argparse
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from camtuner.cli.common import show_progress_bar
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage, resize_image, to_grey
from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.tools.bench.ctc_reader import read_alphabet
from estimators.analytics.plate_reader import PlateReader, decode_ctc, normalize_plate_text
from estimators.onnx_sessions import open_session
from estimators.training.plates.subject import PlateSubject
from estimators.training.signal.recognition import CROP_MARGIN, SubjectSample
from estimators.training.signal.recognition_evaluation import format_evaluation
from estimators.training.signal.recognition_job import LabellingJob
from virtual_camera.imaging.weather import TO_LINEAR

PPOCR_HEIGHT_PX = 48
GROUND_QUANTILE = 0.85
"""The quantile of a plate's levels that is taken as its white ground."""


@dataclass(frozen=True)
class PhotographSubject(PlateSubject):
    """Photographed plates, read by PP-OCR."""

    directory: Path = Path()
    ppocr_path: Path = Path()
    height_range_px: tuple[float, float] = (50 / PLATE_ASPECT_RATIO, 160 / PLATE_ASPECT_RATIO)
    """Most of the photographed plates have no detail beyond this range."""

    def draw_sample(self, rng: np.random.Generator, height_px: float, *, is_test: bool) -> SubjectSample:
        """Returns a random photographed plate, resized to `height_px`."""
        plates = read_plates(self.directory, margin=0)
        crop, text = plates[rng.integers(len(plates))]
        width_px = round(PLATE_ASPECT_RATIO * height_px)
        image = resize_image(crop, width_px, round(width_px * crop.shape[0] / crop.shape[1]))
        ground_level = float(np.quantile(TO_LINEAR[to_grey(image)], GROUND_QUANTILE))
        return SubjectSample(TO_LINEAR[image] / ground_level, text)

    def recognise_crops(self, crops: Sequence[BgrImage], identities: Sequence[str]) -> list[bool]:
        """Returns whether PP-OCR reads each of `crops` exactly."""
        texts = [normalize_plate_text(read_with_ppocr(crop, self.ppocr_path)) for crop in crops]
        return [text == identity for text, identity in zip(texts, identities, strict=True)]


@cache
def read_plates(directory: Path, margin: float) -> list[tuple[BgrImage, str]]:
    """Returns the crop, with `margin` heights around its box, and the text of each plate in `directory`."""
    plates = []
    for path in sorted(directory.glob("*.txt")):
        _, *box, text = path.read_text().split()
        left, top, width, height = map(int, box)
        margin_px = round(margin * width / PLATE_ASPECT_RATIO)
        image = np.asarray(cv2.imread(str(path.with_suffix(".jpg"))), np.uint8)
        rows = slice(max(top - margin_px, 0), top + height + margin_px)
        columns = slice(max(left - margin_px, 0), left + width + margin_px)
        plates.append((image[rows, columns].copy(), normalize_plate_text(text)))
    if not plates:
        raise InvalidInputError(f"{directory} holds no .txt labels. Give the benchmark's endtoend/eu directory.")
    return plates


def read_with_tesseract(crop: BgrImage) -> str:
    """Returns Tesseract's text for `crop`, which is enlarged and treated as one line."""
    image = resize_image(crop, round(64 * crop.shape[1] / crop.shape[0]), 64)
    command = ["tesseract", "-", "-", "--psm", "7"]
    png = cv2.imencode(".png", to_grey(image))[1].tobytes()
    return subprocess.run(command, input=png, capture_output=True, check=True).stdout.decode()


def read_with_ppocr(crop: BgrImage, model_path: Path) -> str:
    """Returns the text that PP-OCR's recognition network at `model_path` finds in `crop`."""
    session, alphabet = _load_ppocr(model_path)
    width_px = round(PPOCR_HEIGHT_PX * crop.shape[1] / crop.shape[0])
    levels = cv2.resize(crop, (width_px, PPOCR_HEIGHT_PX)).astype(np.float32) / 127.5 - 1
    (scores,) = session.run(None, {session.get_inputs()[0].name: levels.transpose(2, 0, 1)[None]})[0]
    return decode_ctc(scores.T, alphabet)


@cache
def _load_ppocr(model_path: Path) -> tuple[onnxruntime.InferenceSession, list[str]]:
    """Returns PP-OCR's session, and the character of each of its classes."""
    session = open_session(model_path)
    return session, read_alphabet(session)


def main() -> None:
    """Prints each reader's exact reads, and the recognition model's results when a simulated sensor degrades plates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("ppocr", type=Path, help="the ONNX file of PP-OCR's recognition network")
    parser.add_argument("labels", type=Path, help="a cache directory")
    parser.add_argument("--backgrounds", type=Path, nargs="+", required=True, help="directories of JPEG files")
    parser.add_argument("--sites", type=int, default=40)
    arguments = parser.parse_args()
    crops, texts = zip(*read_plates(arguments.photographs, CROP_MARGIN), strict=True)
    results = {
        "The plate reader": PlateReader().read_texts(crops),
        "Tesseract": list(map(read_with_tesseract, crops)),
        "PP-OCR": [read_with_ppocr(crop, arguments.ppocr) for crop in crops],
    }
    for name, read_texts in results.items():
        exact_count = sum(normalize_plate_text(result) == text for result, text in zip(read_texts, texts, strict=True))
        print(f"{name} reads {exact_count} of {len(texts)} plates exactly.")
    if arguments.sites:
        subject = PhotographSubject(directory=arguments.photographs, ppocr_path=arguments.ppocr)
        job = LabellingJob(subject, arguments.backgrounds, arguments.labels, 1, show_progress_bar)
        print(format_evaluation(subject.name, job.label_sites(arguments.sites, is_test=True, subject_count=12)))


if __name__ == "__main__":
    main()
