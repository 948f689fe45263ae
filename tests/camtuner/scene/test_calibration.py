"""Tests the calibration of a camera's response from its writes, and the masks that exclude parts of a frame."""

import numpy as np
import pytest

from camtuner.config.camera import Region
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel, sample_response
from camtuner.scene.calibration import Calibration
from camtuner.scene.overlays import OverlayDetector, create_interest_mask
from camtuner.scene.previews import Frame
from virtual_camera.imaging.weather import WEATHERS

PRIVACY_MASK_REGION = np.s_[40:200, 40:300]


def capture_images(scene, response, adjustment, weather_name="fog", has_privacy_mask=False):
    """Returns three JPEG-compressed images of `scene`, as a camera with `response` renders it under `adjustment`."""
    images = []
    for seed in range(3):
        sensor_image = WEATHERS[weather_name].apply(scene, np.random.default_rng(seed))
        image = response.render(sensor_image, adjustment)
        if has_privacy_mask:
            image[PRIVACY_MASK_REGION] = 90
        images.append(decode_jpeg(encode_jpeg(image)))
    return images


def create_frames(images, adjustment, overlay_mask=None):
    """Wraps `images`, which were captured under `adjustment`, in frames with the default response model."""
    return [Frame(image, adjustment, ResponseModel(), overlay_mask) for image in images]


def capture_frames(scene, response, adjustment, weather_name="fog"):
    """Returns three frames of `scene`, as a camera with `response` renders it under `adjustment`."""
    return create_frames(capture_images(scene, response, adjustment, weather_name), adjustment)


def measure_preview_error(scene, estimated_response, true_response, adjustment):
    """Returns the mean absolute difference, in grey levels, between the two responses' images under `adjustment`."""
    neutral_image = capture_images(scene, true_response, NEUTRAL_ADJUSTMENT)[0]
    preview_image = estimated_response.render(neutral_image, adjustment)
    true_image = true_response.render(neutral_image, adjustment)
    return np.abs(preview_image.astype(int) - true_image).mean()


def test_calibration_from_two_writes_predicts_unseen_adjustment(street_image):
    writes = [
        (NEUTRAL_ADJUSTMENT, ImageAdjustment(40, 80, 60)),
        (ImageAdjustment(40, 80, 60), ImageAdjustment(20, 90, 50, 70)),
    ]
    unseen_adjustment = ImageAdjustment(30, 100)
    default_errors = []
    calibrated_errors = []
    for seed in range(5):
        true_response = sample_response(np.random.default_rng(seed))
        calibration = Calibration()
        for old_adjustment, new_adjustment in writes:
            old_frames = capture_frames(street_image, true_response, old_adjustment)
            new_frames = capture_frames(street_image, true_response, new_adjustment)
            calibration = calibration.with_observed_write(old_frames, new_frames)
        default_errors.append(measure_preview_error(street_image, ResponseModel(), true_response, unseen_adjustment))
        calibrated_errors.append(
            measure_preview_error(street_image, calibration.response, true_response, unseen_adjustment)
        )
    assert np.mean(calibrated_errors) < np.mean(default_errors) / 3
    assert np.mean(calibrated_errors) < 4


def test_calibration_ignores_write_during_lighting_change(street_image):
    old_frames = capture_frames(street_image, ResponseModel(), NEUTRAL_ADJUSTMENT)
    new_frames = capture_frames(street_image, ResponseModel(), ImageAdjustment(60, 60), "night")
    assert Calibration().with_observed_write(old_frames, new_frames) == Calibration()


def test_privacy_mask_is_detected_and_excluded_from_fits_and_previews(street_image):
    true_response = sample_response(np.random.default_rng(1))
    new_adjustment = ImageAdjustment(30, 80)
    old_images = capture_images(street_image, true_response, NEUTRAL_ADJUSTMENT, has_privacy_mask=True)
    new_images = capture_images(street_image, true_response, new_adjustment, has_privacy_mask=True)
    detector = OverlayDetector()
    assert detector.find_mask(new_images[0]) is None

    detector.fit_mask(old_images, new_images)
    overlay_mask = detector.find_mask(new_images[0])
    assert overlay_mask[PRIVACY_MASK_REGION].mean() > 0.9
    assert overlay_mask.sum() == pytest.approx(overlay_mask[PRIVACY_MASK_REGION].size, rel=0.15)

    old_frames = create_frames(old_images, NEUTRAL_ADJUSTMENT, overlay_mask)
    new_frames = create_frames(new_images, new_adjustment, overlay_mask)
    fitted_response = Calibration().with_observed_write(old_frames, new_frames).response
    assert measure_preview_error(street_image, fitted_response, true_response, new_adjustment) < 2
    preview_image = new_frames[0].render_preview(ImageAdjustment(100, 50))
    assert preview_image[100, 100] == pytest.approx([90] * 3, abs=2)


def test_interest_mask_excludes_ignored_region(street_image):
    interest_mask = create_interest_mask([Region(left=50, top=0, right=100, bottom=25)], street_image)
    assert not interest_mask[:68, 320:].any()
    assert interest_mask.mean() == 0.875


@pytest.mark.parametrize(
    "true_response",
    [
        ResponseModel(colour_follows_tone=0),
        ResponseModel(0, 0, 0, 0.3, 1.5, pivot_follows_mean=0, clips_after_contrast=1),
    ],
    ids=["tone acts on luma alone", "contrast clips before brightness"],
)
def test_calibration_fits_colour_coupling_and_clipping_order(street_image, true_response):
    """One observed write is enough to fit `colour_follows_tone` and `clips_after_contrast` approximately. With the
    default values of these two parameters, previews would overestimate the gain.
    """
    old_frames = capture_frames(street_image, true_response, NEUTRAL_ADJUSTMENT, "clear")
    new_frames = capture_frames(street_image, true_response, ImageAdjustment(80, 90), "clear")
    fitted_response = Calibration().with_observed_write(old_frames, new_frames).response
    assert fitted_response.colour_follows_tone == pytest.approx(true_response.colour_follows_tone, abs=0.4)
    assert max(fitted_response.clips_after_contrast, 0) == pytest.approx(true_response.clips_after_contrast, abs=0.3)


def test_calibration_loads_from_earlier_release():
    stored_json = (
        '{"version":1,"response":[0.2,0.3,0.08,0.08,1.4,0,0.5,0.2,1.3,-0.2,1.4,0,1],"observations":[{"old":[50,50,50,50],'
        '"new":[60,70,50,50],"before":[0.4],"after":[0.5],"noise":[0],"colour_stops":null,"sharpness_stops":0.1}]}'
    )
    calibration = Calibration.model_validate_json(stored_json)
    assert calibration.response == ResponseModel(gamma_stops=0.2, contrast_stops=1.4)
    assert calibration.observations[0].new == ImageAdjustment(60, 70)
