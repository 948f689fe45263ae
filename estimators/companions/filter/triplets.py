"""Generates training triplets: a scene, the scene under other lighting, and that with an object changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel, sample_response
from virtual_camera.imaging.weather import Weather, sample_weather_for_scene

SIDE_PX = 128
OBJECT_SIZE_RANGE_PX = (22, 110)
"""Range of the longer side of a pasted object."""
MIN_OBJECT_CONTRAST = 0.35
"""Minimum mean difference between a pasted object and the pixels that it covers, in standard deviations of the scene.

A fainter object would teach the network to react to noise.
"""


@dataclass(frozen=True)
class ImagePool:
    """The JPEG images from which triplets are generated."""

    scenes: Sequence[bytes]
    """Whole frames."""
    subjects: Sequence[bytes]
    """Labelled objects, cropped to their bounding boxes."""


class _SimulatedCamera(NamedTuple):
    """The camera properties that the three images of a triplet have in common."""

    response: ResponseModel
    resolution_scale: float
    jpeg_quality: int


def generate_triplet(pool: ImagePool, rng: np.random.Generator) -> np.ndarray:
    """Returns a random anchor, positive and negative image, stacked along the first axis.

    The positive is the anchor's scene under other lighting and camera settings. The negative is the positive with an
    object added or removed.
    """
    scene = _crop_random_region(_sample_image(pool.scenes, rng), (SIDE_PX, SIDE_PX), rng)
    scene_with_object = _paste_random_object(scene, pool, rng)
    is_removal = rng.random() < 0.3
    scene_before = scene_with_object if is_removal else scene
    scene_after = scene if is_removal else scene_with_object
    weather = sample_weather_for_scene(scene, rng)[1] if rng.random() < 0.5 else Weather(noise_levels=rng.uniform(0, 4))
    camera = _SimulatedCamera(sample_response(rng), rng.uniform(0.45, 1), int(rng.integers(35, 95)))
    # The lighting usually drifts slightly, and sometimes changes completely.
    change_scale = 1.0 if rng.random() < 0.35 else 0.25
    cast_std_stops = 0 if weather.is_infrared else 0.25 * change_scale
    later_weather = replace(
        weather,
        exposure_stops=weather.exposure_stops + change_scale * rng.normal(0, 1),
        fog_depth=weather.fog_depth * 2 ** (change_scale * rng.normal(0, 0.4)),
        backlight_stops=max(weather.backlight_stops + change_scale * rng.normal(0, 0.7), 0),
        colour_cast=tuple((weather.colour_cast * 2 ** rng.normal(0, cast_std_stops, 3)).tolist()),
    )
    adjustment = ImageAdjustment(*(50 + change_scale * rng.normal(0, 16, 4)).clip(5, 95).astype(int).tolist())
    shake_std_px = 0.45 if rng.random() < 0.4 else 0.0
    shake_px = rng.normal(0, shake_std_px, 2)
    anchor = _simulate_capture(scene_before, weather, NEUTRAL_ADJUSTMENT, np.zeros(2), camera, rng)
    positive = _simulate_capture(scene_before, later_weather, adjustment, shake_px, camera, rng)
    negative = _simulate_capture(scene_after, later_weather, adjustment, shake_px, camera, rng)
    return np.stack([anchor, positive, negative])


def _sample_image(jpegs: Sequence[bytes], rng: np.random.Generator) -> BgrImage:
    """Decodes one of `jpegs`, chosen at random."""
    return decode_jpeg(jpegs[int(rng.integers(len(jpegs)))])


def _crop_random_region(image: BgrImage, size: tuple[int, int], rng: np.random.Generator) -> BgrImage:
    """Crops a random region of `image` with the aspect ratio of `size` (width, height), and resizes it to `size`."""
    height, width = image.shape[:2]
    scale = min(width / size[0], height / size[1]) * rng.uniform(0.4, 1)
    crop_width, crop_height = (max(int(scale * side), 1) for side in size)
    left = rng.integers(width - crop_width + 1)
    top = rng.integers(height - crop_height + 1)
    return resize_image(image[top : top + crop_height, left : left + crop_width], *size)


def _paste_random_object(scene: BgrImage, pool: ImagePool, rng: np.random.Generator) -> BgrImage:
    """Returns a copy of `scene` with a subject, or a patch of another scene, blended in at a random position.

    It makes up to 10 attempts to reach `MIN_OBJECT_CONTRAST`, and returns the last.
    """
    for _ in range(10):
        long_side_px = int(np.exp(rng.uniform(*np.log(OBJECT_SIZE_RANGE_PX))))
        if pool.subjects and rng.random() < 0.6:
            subject = _sample_image(pool.subjects, rng)
            height, width = (max(long_side_px * side // max(subject.shape[:2]), 9) for side in subject.shape[:2])
            object_image = resize_image(subject, width, height)
        else:
            short_side_px = max(int(long_side_px * rng.uniform(0.35, 1)), 9)
            height, width = rng.permutation([long_side_px, short_side_px]).tolist()
            object_image = _crop_random_region(_sample_image(pool.scenes, rng), (width, height), rng)
        # The alpha mask is an ellipse with a soft, irregular edge.
        radius = np.hypot(np.linspace(-1, 1, height)[:, None], np.linspace(-1, 1, width))
        radius += cv2.resize(rng.normal(0, 0.13, (4, 3)), (width, height), interpolation=cv2.INTER_CUBIC)
        alpha = ((1 - radius) * min(height, width) / 3).clip(0, 1)[..., None]
        top = rng.integers(SIDE_PX - height + 1)
        left = rng.integers(SIDE_PX - width + 1)
        composite = scene.copy()
        covered_region = scene[top : top + height, left : left + width].astype(float)
        # The object is dimmed to match the lighting of the scene.
        dimmed_object = object_image * min(scene.mean() / 100, 1)
        difference = alpha * (dimmed_object - covered_region)
        composite[top : top + height, left : left + width] = covered_region + difference
        if abs(difference).mean() > MIN_OBJECT_CONTRAST * max(scene.std(), 15):
            break
    return composite


def _simulate_capture(
    scene: BgrImage,
    weather: Weather,
    adjustment: ImageAdjustment,
    shake_px: np.ndarray,
    camera: _SimulatedCamera,
    rng: np.random.Generator,
) -> BgrImage:
    """Returns `scene` as `camera` would record it: shifted, downsampled, in `weather`, adjusted and JPEG-compressed."""
    translation = np.column_stack([np.eye(2), shake_px])
    shifted = cv2.warpAffine(scene, translation, scene.shape[:2], borderMode=cv2.BORDER_REPLICATE)
    sensor_side_px = int(SIDE_PX * camera.resolution_scale)
    sensor_image = weather.apply(resize_image(np.asarray(shifted, np.uint8), sensor_side_px, sensor_side_px), rng)
    jpeg = encode_jpeg(camera.response.render(sensor_image, adjustment), camera.jpeg_quality)
    return resize_image(decode_jpeg(jpeg), SIDE_PX, SIDE_PX)
