"""Labels short clips from one simulated camera, under two sets of settings, with their size in H.264."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from camtuner.core.archives import Arrays
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.sampling import sample_log_uniform
from estimators.quality.signal import TileSignal
from estimators.training.labelling.sources import SourceImage
from estimators.training.signal.scenes import SimulatedCamera
from estimators.training.signal.tables import stack_signals
from virtual_camera.footage.clip_size import CLIP_FRAME_RATE_HZ, measure_h264_bytes

FRAME_COUNT = 20
"""Number of frames in a clip. It is one H.264 GOP of 2 s, which is usual for cameras."""
CLIP_SHAPE = (192, 288)
"""Height and width of a clip. It is an unscaled crop, which is sufficient since the label is in bits per pixel."""
VIEW_WIDTH_RANGE_PX = (480, 960)
MAX_SUBJECT_COUNT = 3
SUBJECT_HEIGHT_RANGE_PX = (40, 150)
SPEED_RANGE_HEIGHTS_PER_S = (0.05, 3.0)
ADJUSTMENT_PROBABILITY = 0.4
"""Probability that a scene's two clips differ in the image adjustment. Otherwise they differ in the shutter limit."""


@dataclass(frozen=True)
class _MovingPatch:
    """A textured ellipse that moves at a constant velocity, to simulate a subject."""

    texture: BgrImage
    start_px: np.ndarray
    velocity_px_per_s: np.ndarray

    def draw(self, canvas: BgrImage, time_s: float, shutter_s: float) -> None:
        """Draws the patch on `canvas` at its position at `time_s`, with the horizontal motion blur of `shutter_s`."""
        height, width = self.texture.shape[:2]
        layer = np.zeros((height, width, 4), np.float32)
        cv2.ellipse(layer, ((width / 2, height / 2), (width, height), 0), (1, 1, 1, 1), -1)
        layer[..., :3] *= self.texture
        blur_px = max(round(abs(self.velocity_px_per_s[0]) * shutter_s), 1)
        padded_layer = cv2.copyMakeBorder(layer, 0, 0, blur_px, blur_px, cv2.BORDER_CONSTANT)
        left, top = (self.start_px + time_s * self.velocity_px_per_s) % canvas.shape[1::-1]
        transform = np.array([[1, 0, left - width / 2 - blur_px], [0, 1, top - height / 2]])
        placed_layer = cv2.warpAffine(cv2.blur(padded_layer, (blur_px, 1)), transform, canvas.shape[1::-1])
        canvas[:] = (canvas * (1 - placed_layer[..., 3:]) + placed_layer[..., :3]).clip(0, 255)


@dataclass(frozen=True)
class VideoTask:
    """A worker task that produces one training scene for the video size model."""

    source_image: SourceImage
    seed: tuple[int, ...]

    def run(self, _: object) -> Arrays:
        """Simulates one clip under two settings, and returns the tile signals and H.264 bits per pixel of each."""
        rng = np.random.default_rng(self.seed)
        original = self.source_image.read()
        random_scale = rng.uniform(*VIEW_WIDTH_RANGE_PX) / original.shape[1]
        min_scales = np.divide(CLIP_SHAPE, original.shape[:2])
        scale = max(random_scale, *min_scales)
        view = resize_image(original, *(int(scale * side) + 1 for side in original.shape[1::-1]))
        background = _crop_randomly(view, CLIP_SHAPE, rng)
        patches = [_create_patch(view, rng) for _ in range(rng.integers(MAX_SUBJECT_COUNT + 1))]
        camera = SimulatedCamera.create_random(rng)
        exposures = camera.list_exposures(4, rng)
        variants = [(camera, exposures[0]), (camera, exposures[rng.integers(1, len(exposures))])]
        if rng.random() < ADJUSTMENT_PROBABILITY:
            adjustment = ImageAdjustment(*rng.integers((25, 40, 30, 20), (85, 100, 100, 90)).tolist())
            variants[0] = variants[rng.integers(2)]
            variants[1] = (replace(camera, adjustment=adjustment), variants[0][1])

        frame_gap = int(rng.integers(2, FRAME_COUNT // 2))
        signals = []
        bits_per_pixel = []
        for variant_camera, exposure in variants:
            metering = variant_camera.compute_metering(background, exposure)
            frames = []
            for index in range(FRAME_COUNT):
                scene = background.copy()
                for patch in patches:
                    patch.draw(scene, index / CLIP_FRAME_RATE_HZ, metering.shutter_s)
                frames.append(variant_camera.capture_frame(scene, metering, rng))
            signals.append(TileSignal.measure(frames[: 2 * frame_gap + 1 : frame_gap]))
            bits_per_pixel.append(8 * measure_h264_bytes(frames) / (FRAME_COUNT * np.prod(CLIP_SHAPE)))
        tile_arrays = stack_signals(signals)
        return tile_arrays | {
            "bits_per_pixel": np.array(bits_per_pixel),
            "is_held_out": np.array(self.source_image.is_held_out),
        }


def _crop_randomly(image: BgrImage, shape: tuple[int, int], rng: np.random.Generator) -> BgrImage:
    """Returns a crop of `shape` (height, width) from a random position in `image`."""
    top, left = rng.integers(np.subtract(image.shape[:2], shape) + 1)
    return np.ascontiguousarray(image[top : top + shape[0], left : left + shape[1]])


def _create_patch(view: BgrImage, rng: np.random.Generator) -> _MovingPatch:
    """Returns a moving patch with a random size, position and velocity, and a texture that is cropped from `view`."""
    height = round(sample_log_uniform(*SUBJECT_HEIGHT_RANGE_PX, rng))
    speed_px_per_s = height * sample_log_uniform(*SPEED_RANGE_HEIGHTS_PER_S, rng)
    direction = np.array([rng.choice([-1, 1]), rng.uniform(-0.3, 0.3)])
    texture = _crop_randomly(view, (height, round(0.4 * height)), rng)
    return _MovingPatch(texture, rng.random(2) * CLIP_SHAPE[::-1], speed_px_per_s * direction)
