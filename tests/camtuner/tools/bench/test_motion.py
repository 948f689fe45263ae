"""Tests each site's subject speeds, and the rendering of their motion."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests import blobs

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.core.clock import SimulatedClock
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.images import to_grey
from camtuner.tools.bench.camera import SiteCamera
from camtuner.tools.bench.scenario import Scenario
from camtuner.tools.bench.schedule import DECISION_INTERVAL_S, PHASE_DURATION_S, PHASES
from camtuner.tools.bench.site import CachingSensor, Site
from camtuner.tools.bench.speeds import get_median_speed
from estimators.labels.discovery import load_label_set
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.sources import load_footage_source
from virtual_camera.footage.clip_size import measure_h264_bytes
from virtual_camera.imaging.sensor import Exposure
from virtual_camera.imaging.weather import Weather
from virtual_camera.traffic.speeds import SpeedDistribution

BOX_HEIGHT_PX = 44
BOX_WIDTH_PX = 20


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Footage of a fixed view, with one subject near its centre."""
    directory = blobs.write_coco(tmp_path_factory.mktemp("footage") / "boxes", count=6)
    label_set = load_label_set(directory, None, "box")
    source = load_footage_source(directory, label_set, ("box",), directory, lambda *_: None)
    source_images = []
    for index, source_image in enumerate(source.images):
        left_px = 60 + 24 * index
        image = np.full((blobs.HEIGHT, blobs.WIDTH, 3), 70, np.uint8)
        image[50 : 50 + BOX_HEIGHT_PX, left_px : left_px + BOX_WIDTH_PX] = 170
        cv2.imwrite(str(source_image.path), image)
        boxes = np.array([[left_px, 50, BOX_WIDTH_PX, BOX_HEIGHT_PX]], float)
        source_images.append(replace(source_image, ground_truth=GroundTruth(boxes, np.zeros(1, bool))))
    return replace(source, images=source_images, is_fixed_view=True)


def create_site(source, speed, **sensor_options):
    """Returns a `Site` whose subjects all move at `speed`, in subject heights per second."""
    site = Site(Scenario(source, 0, selection_count=3, scored_count=3), speed)
    site.speeds = SpeedDistribution(speed, spread_stops=0)
    site.sensor = CachingSensor(**sensor_options)
    return site


def measure_centre_px(image):
    """Returns the mean x coordinate of the bright subject's pixels in `image`."""
    return np.nonzero(to_grey(image) > 120)[1].mean()


def capture_snapshots(site, start_s, interval_s, snapshot_count):
    """Returns `snapshot_count` images from the site's camera, captured every `interval_s` from `start_s`."""
    clock = SimulatedClock(start_s)
    camera = SiteCamera(site, clock)
    images = []
    for _ in range(snapshot_count):
        images.append(camera.capture_frame())
        clock.sleep(interval_s)
    return images


@pytest.mark.parametrize(("category", "min_speed", "max_speed"), [("person", 0.07, 3), ("car", 0.3, 12)])
def test_site_speeds_span_category_range(category, min_speed, max_speed):
    speeds = [get_median_speed(category, index) for index in range(12)]
    assert min_speed <= min(speeds) < 1.5 * min_speed
    assert max_speed / 1.5 < max(speeds) <= max_speed


def test_half_of_sites_have_walking_speed():
    speeds = [get_median_speed("person", index) for index in range(100)]
    assert sum(0.3 <= speed <= 0.8 for speed in speeds) == pytest.approx(50, abs=2)


def test_subject_speeds_spread_around_site_median():
    velocities = SpeedDistribution(0.5, spread_stops=0.6).sample_velocities(2000, np.random.default_rng(0))
    assert np.median(np.abs(velocities)) == pytest.approx(0.5, rel=0.05)
    assert np.log2(np.abs(velocities)).std() == pytest.approx(0.6, rel=0.05)
    assert (velocities > 0).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("speed", "interval_s"), [(0.07, 0.3), (0.8, 0.2), (3, 0.1)])
def test_burst_shows_site_speed(source, speed, interval_s):
    """The subject's displacement across five snapshots matches the site's subject speed within 10%."""
    images = capture_snapshots(create_site(source, speed), 0, interval_s, 5)
    centres_px = [measure_centre_px(image) for image in images]
    slope_px = np.polyfit(range(5), centres_px, 1)[0]
    assert abs(slope_px) / interval_s / BOX_HEIGHT_PX == pytest.approx(speed, rel=0.1)


def test_burst_frames_have_independent_noise(source):
    images = capture_snapshots(create_site(source, 0.8, full_well_e=2000), 0, 0, 2)
    assert not np.array_equal(*images)


def test_regular_polls_repeat_cached_frames(source):
    """Snapshots at the regular decision interval cycle through three frames: the second differs from the first, and the
    fourth equals it.
    """
    images = capture_snapshots(create_site(source, 0.8), 0, DECISION_INTERVAL_S, 4)
    assert not np.array_equal(images[0], images[1])
    assert np.array_equal(images[0], images[3])


def test_empty_phase_shows_no_subject_in_burst(source):
    site = create_site(source, 0.8)
    site.lighting_schedule.get_weather = lambda _: Weather()
    empty_phase_start_s = PHASES.index("infrared") * PHASE_DURATION_S
    assert np.max(capture_snapshots(site, empty_phase_start_s, 0.2, 4)) < 100


@pytest.mark.parametrize("frame_count", [1, 6])
@pytest.mark.parametrize("frames_name", ["busy_frames", "scored_frames"])
def test_blur_length_equals_speed_times_blur_time(source, frames_name, frame_count):
    site = create_site(source, 10, full_well_e=1e9, smoothing=0, temporal_frame_count=frame_count)
    site.lighting_schedule.get_weather = lambda _: Weather(required_exposure_s=1)
    capture = site.create_capture(getattr(site.scenario, frames_name)[0], 0, Exposure(1 / 50))
    row = to_grey(site.render_uncompressed(capture, NEUTRAL_ADJUSTMENT))[70]
    expected_px = 10 * BOX_HEIGHT_PX * site.sensor.get_blur_time_s(capture.exposure, capture.metering)
    blur_length_px = np.count_nonzero(row > row[0] + 2) - BOX_WIDTH_PX
    assert blur_length_px == pytest.approx(expected_px, abs=2)


def test_clip_size_includes_motion(source):
    def measure_clip_bytes(speed):
        """Returns the H.264 size, in bytes, of a simulated 20-frame clip whose subjects move at `speed`."""
        site = create_site(source, speed)
        capture = site.create_capture(site.scenario.busy_frames[0], 0, Exposure())
        return measure_h264_bytes(site.render_clip(capture, NEUTRAL_ADJUSTMENT, np.arange(20) / 10))

    assert measure_clip_bytes(0.8) > 1.1 * measure_clip_bytes(0)


def test_collage_boxes_cover_subjects(source):
    """For footage without a fixed view, the centre of each ground truth box in a composed frame lies on a subject."""
    frames = Scenario(replace(source, is_fixed_view=False), 0, selection_count=3, scored_count=3).busy_frames
    boxes = frames[0].ground_truth.boxes
    centres = (boxes[:, :2] + boxes[:, 2:] / 2).astype(int)
    assert len(centres) > 0
    assert (to_grey(frames[0].image)[centres[:, 1], centres[:, 0]] > 120).all()
