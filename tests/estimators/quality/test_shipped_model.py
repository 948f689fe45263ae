"""Tests of the shipped quality estimator and its backbone."""

import hashlib

import numpy as np
import pytest

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from estimators.quality.catalogue import BACKBONE_PATH, SHIPPED_MODEL_PATHS
from estimators.quality.runtime import QualityModel
from estimators.quality.views import VIEWS_SHAPE, create_views
from virtual_camera.camera import DEFAULT_RESPONSE
from virtual_camera.imaging.weather import WEATHERS


@pytest.mark.parametrize(
    ("weather_name", "better_settings", "worse_settings"),
    [
        ("fog", ImageAdjustment(35, 90), NEUTRAL_ADJUSTMENT),
        ("night", ImageAdjustment(85, 70), ImageAdjustment(50, 70)),
        ("night", NEUTRAL_ADJUSTMENT, ImageAdjustment(40, 70)),
        ("clear", NEUTRAL_ADJUSTMENT, ImageAdjustment(100, 100)),
        ("clear", NEUTRAL_ADJUSTMENT, ImageAdjustment(0, 0, 0, 0)),
    ],
)
def test_shipped_model_ranks_settings_on_unseen_footage(street_image, weather_name, better_settings, worse_settings):
    sensor_image = WEATHERS[weather_name].apply(street_image, np.random.default_rng(0))
    images = [DEFAULT_RESPONSE.render(sensor_image, settings) for settings in (better_settings, worse_settings)]
    views = [create_views(decode_jpeg(encode_jpeg(image))) for image in images]
    better_estimate, worse_estimate = QualityModel(SHIPPED_MODEL_PATHS["person"]).estimate(np.stack(views))
    assert better_estimate.score > worse_estimate.score + 2
    assert 0 <= worse_estimate.quality <= 200


@pytest.mark.parametrize("frame_shape", [(32, 32), (144, 192), (145, 193), (2160, 3840), (1920, 1080), (40, 4000)])
def test_create_views_accepts_any_frame_size(frame_shape):
    assert create_views(np.zeros((*frame_shape, 3), np.uint8)).shape == VIEWS_SHAPE


def test_backbone_file_is_unchanged():
    """The backbone file has the expected SHA-256 prefix. The estimators that users have trained depend on the features
    of exactly this backbone.
    """
    digest = hashlib.sha256(BACKBONE_PATH.read_bytes()).hexdigest()
    assert digest.startswith("7eb281ef9b5a78b1")
