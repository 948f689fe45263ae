"""Generates the plate reader's training crops.

Their blur and noise are moderate, so that the reader does not learn to deblur, and fails like a general-purpose one.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.imaging.images import DISPLAY_GAMMA, BgrImage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.sampling import sample_log_uniform
from estimators.analytics.plate_reader import ALPHABET, resize_crop
from estimators.training.signal.recognition import RecognitionSubject
from virtual_camera.imaging.compositing import composite_subject

MAX_TEXT_LENGTH = 10
HEIGHT_RANGE_PX = (11.0, 45.0)
MAX_BLUR_HEIGHTS = 0.22
"""This is about half of a character's width."""
MAX_NOISE_FRACTION = 0.14
"""The maximum deviation of the noise, as a fraction of the ground's grey level."""
CROPS_PER_PLATE = 2


@dataclass(frozen=True)
class ReaderExampleTask:
    """Renders and degrades `plate_count` plates."""

    seed: tuple[int, ...]
    plate_count: int

    def run(self, subject: RecognitionSubject) -> Arrays:
        """Returns the network's inputs as `images`, and the zero-padded class indices of their texts as `targets`."""
        rng = np.random.default_rng(self.seed)
        images = []
        targets = []
        for _ in range(self.plate_count):
            height_px = sample_log_uniform(*HEIGHT_RANGE_PX, rng)
            sample = subject.draw_sample(rng, height_px, is_test=False)
            classes = [ALPHABET.index(character) for character in sample.identity.ljust(MAX_TEXT_LENGTH, ALPHABET[0])]
            for _ in range(CROPS_PER_PLATE):
                images.append(resize_crop(_degrade_plate(sample.radiance, height_px, rng)))
                targets.append(classes)
        return {"images": np.array(images), "targets": np.array(targets, np.uint8)}


def _degrade_plate(plate_radiance: np.ndarray, height_px: float, rng: np.random.Generator) -> BgrImage:
    """Returns a crop of the plate with a random margin, rotation, exposure, blur, noise and JPEG quality."""
    plate_size = np.array(plate_radiance.shape[1::-1])
    margins_px = height_px * rng.random() * rng.uniform(0, (1.4, 0.9))
    width, height = (plate_size + margins_px).astype(int).tolist()
    surround = sample_log_uniform(0.01, 1, rng) * rng.random((3, 4, 1), np.float32).repeat(3, axis=2)
    radiance = cv2.resize(surround, (width, height))
    centre_x, centre_y = (plate_size + margins_px * rng.uniform(0.4, 1.6, 2)) / 2
    blur_px = MAX_BLUR_HEIGHTS * height_px * rng.random() ** 2
    angle = rng.normal(0, 0.5)
    lens_blur_px = rng.uniform(0.3, 0.5 + 0.04 * height_px)
    displacement_px = (blur_px * np.cos(angle), blur_px * np.sin(angle))
    composite_subject(radiance, plate_radiance, (centre_x, centre_y), displacement_px, lens_blur_px)
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 1.3), 1)
    radiance = cv2.warpAffine(radiance, rotation, (width, height), borderMode=cv2.BORDER_REPLICATE)
    level = 2 ** rng.uniform(-4.5, 1)
    ground_level = 255 * min(level, 1) ** (1 / DISPLAY_GAMMA)
    noise = cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), rng.uniform(0.2, 0.7))
    noise *= MAX_NOISE_FRACTION * ground_level * rng.random() ** 2
    levels = 255 * cv2.pow((level * radiance).clip(0, 1), 1 / DISPLAY_GAMMA) + noise[..., None]
    return decode_jpeg(encode_jpeg(levels.clip(0, 255).astype(np.uint8), int(rng.integers(40, 96))))
