"""Frames that come from JPEG data share a bounded cache of decoded images."""

import weakref
from dataclasses import replace

import numpy as np

from camtuner.cameras.frames.jpeg import decode_snapshot
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.cached_image import MAX_DECODED_IMAGES
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.previews import Frame

IMAGES = np.random.default_rng(0).integers(0, 255, (3 * MAX_DECODED_IMAGES, 48, 64, 3), np.uint8)


def test_cache_limits_decoded_images_and_decodes_evicted_images_exactly():
    jpegs = list(map(encode_jpeg, IMAGES))
    frames = [
        replace(Frame(decode_snapshot(jpeg), NEUTRAL_ADJUSTMENT, ResponseModel()), cached_metrics={}) for jpeg in jpegs
    ]
    image_references = [weakref.ref(frame.image) for frame in frames]
    assert sum(reference() is not None for reference in image_references) == MAX_DECODED_IMAGES
    assert all(np.array_equal(frame.image, decode_snapshot(jpeg)) for frame, jpeg in zip(frames, jpegs, strict=True))
    del frames
    assert not any(reference() is not None for reference in image_references)


def test_frame_retains_image_without_jpeg_source():
    images = list(IMAGES)
    frames = [Frame(image, NEUTRAL_ADJUSTMENT, ResponseModel()) for image in images]
    assert all(frame.image is image for frame, image in zip(frames, images, strict=True))
