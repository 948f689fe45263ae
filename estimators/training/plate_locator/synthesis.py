"""Composites rendered plates and distractors onto photographs, under daylight, night and infrared light."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import to_grey
from camtuner.core.sampling import sample_log_uniform
from estimators.labels.coco import read_coco
from estimators.labels.ground_truth import Boxes
from estimators.training.plate_locator import distractors
from estimators.training.plate_locator.degradation import (
    Levels,
    Radiance,
    apply_gaussian_blur,
    apply_motion_blur,
    capture_levels,
)
from virtual_camera.imaging.plates import render_plate
from virtual_camera.imaging.weather import TO_LINEAR

PLATE_WIDTH_RANGE_PX = (22.0, 110.0)
"""Wider plates are located in a coarser level of the image pyramid."""
OVERSIZED_WIDTH_RANGE_PX = (190.0, 400.0)
"""Plates of these widths are negatives, so that a few large characters are not taken for a plate."""
RENDERED_WIDTH_PX = 240
MIN_CAR_WIDTH_PX = 50
"""The minimum width of a photographed car onto which a plate is composited."""
MAX_ZOOM = 5.0
MAX_NOISE_PER_PX = 0.006
HELD_OUT_INTERVAL = 10
"""One photograph in this many is held out of training."""


class Background(NamedTuple):
    """A grey photograph, and its cars, whose real plates have no labels."""

    levels: Levels
    car_boxes: Boxes


class Example(NamedTuple):
    """One synthetic frame."""

    levels: Levels
    plate_boxes: Boxes
    """The composited plates, without their motion blur."""
    car_boxes: Boxes
    """The photographed cars, each of which may show one unlabelled plate."""


class Lighting(NamedTuple):
    """The linear levels of one frame, where 1 is the clipping point."""

    scene_level: float
    """The level of the photograph's white."""
    plate_level: float
    relative_noise: float
    """The noise's standard deviation on a plate's ground, as a fraction of its clipped level."""

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Lighting":
        """Returns random daylight (40%), a dark and noisy night (25%), or infrared light (35%)."""
        mode = rng.random()
        if mode < 0.4:
            scene_level = sample_log_uniform(0.4, 2, rng)
            plate_level = scene_level * sample_log_uniform(0.2, 1.3, rng)
            return cls(scene_level, plate_level, sample_log_uniform(0.003, 0.1, rng))
        if mode < 0.65:
            scene_level = sample_log_uniform(0.015, 1, rng)
            plate_level = scene_level * sample_log_uniform(0.3, 2, rng)
            return cls(scene_level, plate_level, sample_log_uniform(0.04, 0.6, rng))
        plate_level = sample_log_uniform(0.02, 80, rng)
        scene_level = min(plate_level / sample_log_uniform(2, 300, rng), rng.uniform(0.3, 1.2))
        return cls(scene_level, plate_level, sample_log_uniform(0.005, 0.25, rng))


def load_backgrounds(directories: Sequence[Path], *, is_held_out: bool) -> list[Background]:
    """Returns the training or the held-out photographs of `directories`, which each have an `annotations.json`."""
    backgrounds = []
    for directory in directories:
        label_set = read_coco(directory / "annotations.json", directory)
        for index, (path, labels) in enumerate(label_set.labels_by_image.items()):
            if (index % HELD_OUT_INTERVAL == 0) == is_held_out:
                car_boxes = np.array([label.box for label in labels.labels if label.name == "car"]).reshape(-1, 4)
                backgrounds.append(Background(to_grey(read_image(Path(str(path)))), car_boxes))
    return backgrounds


class _Canvas:
    """A background, and a foreground layer that can be blurred separately."""

    def __init__(self, background: Radiance) -> None:
        self.background = background
        self.size_px = np.array(background.shape[::-1])
        self._foreground = np.zeros_like(background)
        self._opacity = np.zeros_like(background)

    def draw_sprite(
        self, sprite: distractors.Sprite, level: float, centre_px: np.ndarray, width_px: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws `sprite` with random rotation, shear and softness, and returns its box (left, top, width, height)."""
        reflectance, opacity = sprite
        aspect_ratio = reflectance.shape[1] / reflectance.shape[0] * math.exp(rng.normal(-0.03, 0.1))
        size = np.rint((width_px, width_px / aspect_ratio)).clip(2).astype(int)
        interpolation = cv2.INTER_AREA if size[0] < reflectance.shape[1] else cv2.INTER_LINEAR
        layers = cv2.resize(cv2.merge([reflectance * opacity, opacity]), size.tolist(), interpolation=interpolation)
        slope = rng.normal(0, 0.03 if rng.random() < 0.7 else 0.13)
        skew = np.array([[1, rng.normal(0, 0.06) - slope * rng.random()], [slope, 1]])
        box_size = np.abs(skew) @ size
        start = np.floor(centre_px - box_size / 2 - 4).clip(0, self.size_px).astype(int)
        end = np.ceil(centre_px + box_size / 2 + 4).clip(0, self.size_px).astype(int)
        if (end > start).all():
            transform = np.column_stack([skew, centre_px - 0.5 - start - skew @ (size - 1) / 2])
            warped_layers = np.asarray(cv2.warpAffine(layers, transform, (end - start).tolist()), np.float32)
            # Zoomed photographs are soft, so sharpness must not distinguish what was composited.
            softness_px = 0.3 + min(0.014 * width_px, 2) * rng.random() ** 2
            premultiplied, coverage = cv2.split(apply_gaussian_blur(warped_layers, softness_px))
            region = np.s_[start[1] : end[1], start[0] : end[0]]
            self._foreground[region] = self._foreground[region] * (1 - coverage) + level * premultiplied
            self._opacity[region] = self._opacity[region] * (1 - coverage) + coverage
        return np.concatenate([centre_px - box_size / 2, box_size])

    def render_radiance(self, blur_px: float, angle_rad: float, *, is_background_moving: bool) -> Radiance:
        """Returns the composite, with motion blur on the foreground, and on the background if it is moving."""
        if is_background_moving:
            return apply_motion_blur(self._foreground + self.background * (1 - self._opacity), blur_px, angle_rad)
        opacity = apply_motion_blur(self._opacity, blur_px, angle_rad)
        return apply_motion_blur(self._foreground, blur_px, angle_rad) + self.background * (1 - opacity)


class ExampleGenerator:
    """Generates random frames of `size_px` (width, height) from `backgrounds` and `plate_count` rendered plates."""

    def __init__(
        self, backgrounds: Sequence[Background], plate_count: int, size_px: tuple[int, int], rng: np.random.Generator
    ) -> None:
        self._backgrounds = list(backgrounds)
        self._size_px = size_px
        self._plates = [to_grey(render_plate(rng, RENDERED_WIDTH_PX).image) for _ in range(plate_count)]
        self._vehicles = [distractors.draw_vehicle(rng) for _ in range(plate_count // 4 + 1)]
        self._cars = [
            (background, box)
            for background in backgrounds
            for box in background.car_boxes
            if box[2] >= MIN_CAR_WIDTH_PX
        ]

    def generate_example(self, rng: np.random.Generator) -> Example:
        """Returns a frame with up to three plates of similar width, some of them truncated by its edge."""
        min_width_px, max_width_px = PLATE_WIDTH_RANGE_PX
        width_px = min_width_px * (max_width_px / min_width_px) ** rng.beta(1.5, 1.5)
        lighting = Lighting.sample(rng)
        centres_px = self._sample_plate_centres(width_px, rng)
        is_on_car = bool(centres_px and self._cars) and rng.random() < 0.4
        background, car_boxes = self._crop_background((centres_px[0], width_px) if is_on_car else None, rng)
        canvas = _Canvas(background * np.float32(lighting.scene_level))
        for centre_px in centres_px[is_on_car:]:
            if rng.random() < 0.4:
                vehicle_centre_px = centre_px - width_px * rng.uniform((-0.2, 0), (0.2, 0.7))
                vehicle = self._vehicles[rng.integers(len(self._vehicles))]
                canvas.draw_sprite(vehicle, lighting.scene_level, vehicle_centre_px, width_px * rng.uniform(2, 4), rng)
        for _ in range(rng.integers(3)):
            self._draw_distractor(canvas, lighting, width_px, rng)
        plate_boxes = [
            canvas.draw_sprite(
                self._sample_plate(lighting, rng),
                lighting.plate_level * rng.uniform(0.7, 1.3),
                centre_px,
                width_px * rng.uniform(0.85, 1.15),
                rng,
            )
            for centre_px in centres_px
        ]
        blur_widths = 0.0 if rng.random() < 0.45 else 0.8 * rng.random() ** 2
        angle_rad = rng.normal(0, 0.15) if rng.random() < 0.75 else rng.uniform(0, math.pi)
        blur_px = blur_widths * width_px * (1 - 0.6 * abs(math.sin(angle_rad)))
        radiance = canvas.render_radiance(blur_px, angle_rad, is_background_moving=is_on_car or rng.random() < 0.4)
        # A small plate in more noise is invisible, and its label would teach false detections.
        relative_noise = min(lighting.relative_noise, MAX_NOISE_PER_PX * width_px)
        levels = capture_levels(radiance, min(lighting.plate_level, 1), relative_noise, rng)
        return Example(levels, np.reshape(plate_boxes, (-1, 4)), car_boxes)

    def _sample_plate_centres(self, width_px: float, rng: np.random.Generator) -> list[np.ndarray]:
        """Returns up to three positions at which plates of `width_px` do not overlap."""
        centres_px: list[np.ndarray] = []
        for _ in range(rng.choice(4, p=(0.25, 0.4, 0.2, 0.15))):
            centre_px = rng.beta(2.2, 2.2, 2) * self._size_px
            if all((np.abs(centre_px - other) > (1.6 * width_px, 0.9 * width_px)).any() for other in centres_px):
                centres_px.append(centre_px)
        return centres_px

    def _crop_background(
        self, plate: tuple[np.ndarray, float] | None, rng: np.random.Generator
    ) -> tuple[Radiance, Boxes]:
        """Returns a random crop and its cars. If `plate` (centre, width) is given, a car's bumper is behind it."""
        if plate:
            background, car_box = self._cars[rng.integers(len(self._cars))]
            target_px, plate_width_px = plate
            source_px = car_box[:2] + car_box[2:] * rng.uniform((0.35, 0.4), (0.65, 0.8))
            zoom = min(plate_width_px * rng.uniform(2.8, 5.5) / car_box[2], MAX_ZOOM)
        else:
            background = self._backgrounds[rng.integers(len(self._backgrounds))]
            # Most of a night photograph is black, so a second draw favours the more detailed one.
            alternative = self._backgrounds[rng.integers(len(self._backgrounds))]
            background = max(background, alternative, key=lambda option: option.levels[::32, ::32].std())
            target_px = np.divide(self._size_px, 2)
            source_px = rng.uniform(0.1, 0.9, 2) * background.levels.shape[::-1]
            zoom = sample_log_uniform(0.55, 2, rng)
        scales = zoom * np.exp(rng.normal(0, 0.1, 2)) * (rng.choice((-1, 1)), 1)
        offsets = target_px - scales * source_px
        transform = np.column_stack([np.diag(scales), offsets])
        car_sizes = background.car_boxes[:, 2:] * np.abs(scales)
        car_centres = (background.car_boxes[:, :2] + background.car_boxes[:, 2:] / 2) * scales + offsets
        car_boxes = np.hstack([car_centres - car_sizes / 2, car_sizes])
        is_plate_free = not len(car_boxes)
        if is_plate_free and rng.random() < 0.5:
            # Rotation turns the many vertical structures, such as legs and posts, into plate-like ones.
            rotation = cv2.getRotationMatrix2D(target_px.tolist(), 90 * rng.integers(4) + rng.normal(0, 12), 1)
            transform = rotation @ np.vstack([transform, (0, 0, 1)])
        levels = cv2.warpAffine(background.levels, transform, self._size_px, borderMode=cv2.BORDER_REFLECT)
        if is_plate_free and rng.random() < 0.15:
            levels = 255 - levels
        tone_curve = (TO_LINEAR ** sample_log_uniform(0.6, 1.4, rng)).astype(np.float32)
        return np.asarray(cv2.LUT(levels, tone_curve), np.float32), car_boxes

    def _sample_plate(self, lighting: Lighting, rng: np.random.Generator) -> distractors.Sprite:
        """Returns a rendered plate, sometimes with a shadow, a dark holder, or light characters on a dark ground."""
        reflectance = np.asarray(cv2.LUT(self._plates[rng.integers(len(self._plates))], TO_LINEAR), np.float32)
        height, width = reflectance.shape
        if rng.random() < 0.04 and lighting.plate_level < 1:
            reflectance = (1 - reflectance / reflectance.max()) ** 3 + np.float32(0.03)
        if rng.random() < 0.25:
            reflectance[: int(height * rng.uniform(0.1, 0.6))] *= rng.uniform(0.25, 0.9)
        if rng.random() < 0.25:
            holder_level = sample_log_uniform(0.01, 0.3, rng) * min(lighting.scene_level / lighting.plate_level, 1)
            cv2.rectangle(reflectance, (0, 0), (width - 1, height - 1), (holder_level,), int(rng.integers(2, 8)))
        opacity = np.ones_like(reflectance)
        if rng.random() < 0.4:
            corner_px = int(rng.integers(2, 7))
            opacity[np.ix_(np.r_[:corner_px, -corner_px:0], np.r_[:corner_px, -corner_px:0])] = 0
        return reflectance, opacity

    def _draw_distractor(self, canvas: _Canvas, lighting: Lighting, width_px: float, rng: np.random.Generator) -> None:
        """Draws one object that is not a plate, with the same compositing as a plate."""
        centre_px = rng.random(2) * self._size_px
        width_px *= sample_log_uniform(0.5, 1.8, rng)
        # A clipped rectangle is indistinguishable from a clipped plate, so rectangles stay below the clipping point.
        level = min(lighting.scene_level * sample_log_uniform(0.2, 1.3, rng), 0.7)
        kind = rng.random()
        if kind < 0.35:
            lamp = distractors.draw_lamp(rng)
            level = max(lighting.plate_level, lighting.scene_level) * sample_log_uniform(0.3, 20, rng)
            canvas.draw_sprite(lamp, level, centre_px, width_px, rng)
            if rng.random() < 0.4:
                canvas.draw_sprite(lamp, level, centre_px + width_px * rng.uniform((1, -0.2), (3, 0.2)), width_px, rng)
        elif kind < 0.6:
            text = distractors.draw_text(rng)
            text_width_px = text[0].shape[1] * sample_log_uniform(0.3, 1.2, rng)
            canvas.draw_sprite(text, level if rng.random() < 0.5 else 1.0, centre_px, text_width_px, rng)
        elif kind < 0.64:
            plate = self._sample_plate(lighting, rng)
            canvas.draw_sprite(plate, lighting.plate_level, centre_px, rng.uniform(*OVERSIZED_WIDTH_RANGE_PX), rng)
        elif kind < 0.76:
            canvas.draw_sprite(distractors.draw_grille(rng), level, centre_px, width_px, rng)
        else:
            photograph = self._backgrounds[rng.integers(len(self._backgrounds))].levels
            top, left = rng.integers(np.maximum(np.subtract(photograph.shape, (50, 100)), 1))
            patch = photograph[top : top + rng.integers(18, 50), left : left + 100]
            reflectance = np.asarray(cv2.LUT(patch, TO_LINEAR), np.float32)
            canvas.draw_sprite((reflectance, np.ones_like(reflectance)), level, centre_px, width_px, rng)
