"""Separates a labelled image into its subjects, as sprites, and the background behind them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from camtuner.core.imaging.images import BgrImage
from virtual_camera.imaging.sprites import Sprite

FOREGROUND_THRESHOLD_LEVELS = 14
MIN_FOREGROUND_FRACTION = 0.25
"""The minimum fraction of its box that a silhouette must cover.

A smaller one is a failed segmentation, and the whole box is used instead.
"""
CLOSING_HEIGHT_FRACTION = 0.05
"""The size of the holes that are filled in a silhouette, as a fraction of its height."""
MARGIN_HEIGHT_FRACTIONS = (0.2, 0.05)
"""The horizontal and vertical margin around a box, as fractions of its height.

Limbs often extend beyond a labelled box, and would otherwise remain in the background.
"""
MIN_VISIBLE_FRACTION = 0.6
"""The minimum unoccluded fraction of a silhouette for it to become a sprite."""
INPAINTING_SCALE = 4
"""Inpainting runs on an image that is smaller by this factor, since its cost grows with the area."""

Region = tuple[slice, slice]


class Layers(NamedTuple):
    """An image separated into a static background and moving subjects."""

    background: BgrImage
    sprites: list[Sprite]
    """The subjects, from the farthest to the nearest."""


def estimate_background(images: Sequence[BgrImage], box_lists: Sequence[np.ndarray]) -> BgrImage:
    """Returns each pixel's median over the `images` of one view in which no box covers it. The rest is inpainted."""
    masks = np.array([_create_box_mask(image, boxes) for image, boxes in zip(images, box_lists, strict=True)])
    # Covered pixels sort last, so the median of the others is at half of their count.
    sorted_levels = np.sort(np.where(masks[..., None], np.uint8(255), np.array(images)), axis=0)
    uncovered_counts = len(images) - masks.sum(0)
    median = np.take_along_axis(sorted_levels, (uncovered_counts // 2)[None, ..., None], axis=0)[0]
    return _fill_masked_pixels(median, uncovered_counts == 0)


def extract_boxes(image: BgrImage, boxes: np.ndarray, velocities: np.ndarray, empty_view: BgrImage | None) -> Layers:
    """Splits `image` into layers, with one opaque sprite for each of `boxes` (left, top, width, height).

    The layers reproduce `image` exactly at time 0. `velocities` are signed, in box heights per second. The background
    behind a box comes from `empty_view`, or is inpainted if that is None.
    """
    box_mask = _create_box_mask(image, boxes)
    background = (
        _fill_masked_pixels(image, box_mask) if empty_view is None else np.where(box_mask[..., None], empty_view, image)
    )
    sprites = []
    for index in np.argsort(boxes[:, 3], kind="stable"):  # The tallest is taken to be the nearest.
        rows, columns = _get_region(boxes[index])
        crop = image[rows, columns]
        if crop.size:
            alpha = np.full(crop.shape[:2], 255, np.uint8)
            velocity_px_per_s = float(velocities[index] * boxes[index, 3])
            sprites.append(Sprite.create(crop, alpha, columns.start, rows.start, velocity_px_per_s))
    return Layers(background, sprites)


def extract_silhouettes(image: BgrImage, boxes: np.ndarray, velocities: np.ndarray, empty_view: BgrImage) -> Layers:
    """Splits `image` into layers, with sprites of only the pixels in and near each box that differ from `empty_view`.

    The arguments are those of `extract_boxes`. A subject that nearer ones mostly occlude is removed, since it would
    move as a fragment.
    """
    margins_px = boxes[:, 3:] * MARGIN_HEIGHT_FRACTIONS
    padded_boxes = boxes + np.hstack([-margins_px, 2 * margins_px])
    box_mask = _create_box_mask(image, boxes)
    occlusion_mask = np.zeros(image.shape[:2], bool)
    sprites = []
    for index in np.argsort(-boxes[:, 3], kind="stable"):
        region = _get_region(padded_boxes[index])
        own_box_mask = _create_box_mask(image, boxes[[index]])[region]
        if not own_box_mask.any():
            continue
        silhouette = _find_silhouette(image[region], empty_view[region], own_box_mask)
        silhouette &= own_box_mask | ~box_mask[region]
        visible_mask = silhouette & ~occlusion_mask[region]
        occlusion_mask[region] |= silhouette
        if visible_mask.sum() >= MIN_VISIBLE_FRACTION * silhouette.sum():
            rows, columns = region
            alpha = 255 * visible_mask.astype(np.uint8)
            velocity_px_per_s = float(velocities[index] * boxes[index, 3])
            sprites.append(Sprite.create(image[region], alpha, columns.start, rows.start, velocity_px_per_s))
    background = np.where((box_mask | occlusion_mask)[..., None], empty_view, image)
    return Layers(background, sprites[::-1])


def _get_region(box: np.ndarray) -> Region:
    """Converts `box` (left, top, width, height) to row and column slices."""
    left, top, width, height = box.tolist()
    rows = slice(max(round(top), 0), max(round(top + height), 0))
    columns = slice(max(round(left), 0), max(round(left + width), 0))
    return rows, columns


def _create_box_mask(image: BgrImage, boxes: np.ndarray) -> np.ndarray:
    """Returns a Boolean mask of the size of `image` that is true inside any of `boxes` (left, top, width, height)."""
    mask = np.zeros(image.shape[:2], bool)
    for box in boxes:
        mask[_get_region(box)] = True
    return mask


def _find_silhouette(crop: BgrImage, background_crop: BgrImage, box_mask: np.ndarray) -> np.ndarray:
    """Returns a Boolean mask of the pixels where `crop` differs from `background_crop`, with small holes filled.

    If that covers less than `MIN_FOREGROUND_FRACTION` of the subject's `box_mask`, it returns a copy of `box_mask`.
    """
    difference = cv2.blur(cv2.absdiff(crop, background_crop).max(2), (3, 3))
    mask = (difference > FOREGROUND_THRESHOLD_LEVELS).astype(np.uint8)
    kernel_size_px = 2 * round(CLOSING_HEIGHT_FRACTION * len(crop) / 2) + 1
    kernel = np.ones((kernel_size_px, kernel_size_px), np.uint8)
    silhouette = np.asarray(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, kernel), bool)
    return silhouette if silhouette[box_mask].mean() >= MIN_FOREGROUND_FRACTION else box_mask.copy()


def _fill_masked_pixels(image: BgrImage, mask: np.ndarray) -> BgrImage:
    """Returns `image` with the pixels where `mask` is true inpainted from their surroundings."""
    if not mask.any():
        return image
    small_image = np.ascontiguousarray(image[::INPAINTING_SCALE, ::INPAINTING_SCALE])
    small_mask = mask[::INPAINTING_SCALE, ::INPAINTING_SCALE].astype(np.uint8)
    filled = cv2.resize(cv2.inpaint(small_image, small_mask, 2, cv2.INPAINT_TELEA), image.shape[1::-1])
    return np.asarray(np.where(mask[..., None], filled, image), np.uint8)
