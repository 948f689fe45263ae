"""Tests the properties of the simulated cameras that keep the bench's comparison unbiased."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import blobs

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.response import ResponseModel
from camtuner.tools.bench.camera_models import CameraModel
from camtuner.tools.bench.scenario import LabelledFrame, Scenario
from camtuner.tools.bench.schedule import PHASE_DURATION_S, PHASES, iter_decision_times
from camtuner.tools.bench.site import Site
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.sources import load_footage_source
from virtual_camera.imaging.sensor import Exposure, Sensor

GREY_RAMP_IMAGE = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3).repeat(16, 0)
PERCENTAGES = st.integers(0, 100)
NIGHT_START_S = PHASES.index("night") * PHASE_DURATION_S


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A simulated camera site on a synthetic video of bright boxes, whose subjects move at 0.8 heights/s."""
    directory = tmp_path_factory.mktemp("footage")
    source = load_footage_source(blobs.write_video(directory / "gate.avi"), None, ("box",), directory, lambda *_: None)
    return Site(Scenario(source, 0, selection_count=10, scored_count=1), 0.8)


@given(st.integers(0, 999), PERCENTAGES, PERCENTAGES)
def test_camera_model_is_identity_at_neutral_and_monotonic(camera_index, brightness, contrast):
    camera_model = CameraModel.from_index(camera_index)
    assert np.array_equal(camera_model.apply_adjustment(GREY_RAMP_IMAGE, NEUTRAL_ADJUSTMENT), GREY_RAMP_IMAGE)
    levels = camera_model.apply_adjustment(GREY_RAMP_IMAGE, ImageAdjustment(brightness, contrast))[0, :, 0]
    assert (np.diff(levels.astype(int)) >= 0).all()


@pytest.mark.parametrize("camera_index", range(6))
def test_camera_model_differs_from_prior(camera_index):
    """Each simulated camera renders an adjustment more than 10 grey levels away from camtuner's default
    `ResponseModel`, at some pixel.
    """
    adjustment = ImageAdjustment(90, 80)
    image = CameraModel.from_index(camera_index).apply_adjustment(GREY_RAMP_IMAGE, adjustment)
    assert cv2.absdiff(image, ResponseModel().render(GREY_RAMP_IMAGE, adjustment)).max() > 10


def test_scored_frames_are_hidden_from_methods(tmp_path):
    video_path = blobs.write_video(tmp_path / "gate.avi", count=12)
    source = load_footage_source(video_path, None, ("box",), tmp_path, lambda *_: None)
    scenario = Scenario(source, 0, selection_count=10, scored_count=16)
    visible_images = {frame.image.tobytes() for frame in scenario.busy_frames + scenario.selection_frames}
    scored_images = {frame.image.tobytes() for frame in scenario.scored_frames}
    assert len(visible_images) == 4
    assert len(scored_images) == 8
    assert not visible_images & scored_images


def test_long_shutter_blurs_subjects_only(site):
    image, boxes = blobs.draw_blob_image(0, fixed=True)
    corners = np.array([(left, top, left + width, top + height) for left, top, width, height in boxes], float)
    busy_frame = LabelledFrame(image, GroundTruth(corners, np.zeros(2, bool)), 0)
    long_exposure = site.factory_settings.exposure
    short_exposure = long_exposure._replace(shutter_s=1 / 30)

    def measure_max_difference(frame):
        """Returns the largest pixel difference between smoothed captures of `frame` at the two shutter limits."""
        captures = [site.create_capture(frame, NIGHT_START_S, exposure) for exposure in (long_exposure, short_exposure)]
        smoothed_images = [cv2.blur(site.render_image(capture, NEUTRAL_ADJUSTMENT), (5, 5)) for capture in captures]
        return cv2.absdiff(*smoothed_images).max()

    assert measure_max_difference(busy_frame) > 2 * measure_max_difference(site.scenario.empty_frames[0])


def test_capture_key_preserves_sensor_output(site):
    """`Capture` drops the exposure controls that act only through metering, yet gives the same metering and the same
    sensor image as the full exposure settings.
    """
    frame = site.scenario.empty_frames[0]
    exposure = Exposure(shutter_s=1 / 60, gain=80, exposure=70, wdr=True, defog=True, denoise=80)
    exposure = site.sensor.get_effective_exposure(exposure, site.factory_settings.exposure)
    capture = site.create_capture(frame, NIGHT_START_S, exposure)
    assert capture.metering == Sensor.compute_metering(site.sensor, frame.image, capture.weather, exposure)
    images = [
        site.sensor.capture(frame.image, capture.weather, variant, capture.metering, np.random.default_rng(0))
        for variant in (exposure, capture.exposure)
    ]
    assert np.array_equal(*images)


def test_interval_spaces_decisions_evenly():
    times_s = list(iter_decision_times(len(PHASES), interval_s=30))
    assert len(times_s) == 2880
    assert set(np.diff(times_s)) == {30}
