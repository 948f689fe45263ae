"""Tests the model of a camera's subjects: their speeds, heights and positions, and its reset after a view change."""

import numpy as np
import pytest

from camtuner.config.camera import Region
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES, PRIOR_SPEED_ERRORS_STOPS
from camtuner.scene.subjects.frames import reduce_image
from camtuner.scene.subjects.model import HALF_LIFE_S, MAX_RECORD_COUNT, SubjectModel
from camtuner.scene.subjects.posterior import SYSTEMATIC_ERROR_STOPS
from camtuner.scene.subjects.regions import DetectionArea
from camtuner.scene.subjects.summary import summarize_subjects
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.scene.subjects.view import ViewDescriptor
from tests.moving_scenes import MovingScene, create_movers

LOWER_LEFT_POLYGON = ((0.0, 0.7), (0.5, 0.7), (0.5, 1.0), (0.0, 1.0))


def create_track(speed=1.0, left=0.1, height=0.2, **fields):
    """Returns a person's track with one box, whose left edge is at the fraction `left` of the image width."""
    return Track("person", speed, height, (Box(left, 0.6, left + 0.05, 0.9),), **fields)


def create_model(speeds):
    """Returns a subject model with one person track at time 0 for each of `speeds`, in heights per second."""
    model = SubjectModel()
    model.add_tracks([create_track(speed, object_id=str(index)) for index, speed in enumerate(speeds)], 0)
    return model


def get_person_estimate(model, time_s=0):
    """Returns the subject model's `SubjectEstimate` (speeds, heights and positions) for people at `time_s`."""
    return model.get_estimates(time_s)["person"]


def add_views(model, images, start_s, is_monochrome=False):
    """Adds the view descriptor of each of `images` to `model`, at 10 s intervals from `start_s`."""
    for index, image in enumerate(images):
        model.add_view(ViewDescriptor.measure(reduce_image(image), is_monochrome), start_s + 10 * index)


def render_images(**options):
    """Returns six images, 10 s apart, of a `MovingScene` that is created with `options`."""
    scene = MovingScene(**options)
    return [scene.render_image(10 * index) for index in range(6)]


def test_unseen_subject_keeps_prior():
    assert create_model([1.0]).get_estimates(0)["car"] is PRIOR_ESTIMATES["car"]


def test_speed_error_decreases_to_systematic_error():
    """The speed estimate's error starts at the prior's and falls as tracks are added, but not below
    `SYSTEMATIC_ERROR_STOPS`.
    """
    errors_stops = [get_person_estimate(create_model([1.0] * count)).speed_error_stops for count in (0, 1, 4, 100)]
    assert errors_stops[0] == PRIOR_SPEED_ERRORS_STOPS["person"]
    assert errors_stops == sorted(errors_stops, reverse=True)
    assert errors_stops[2] <= 0.5
    assert errors_stops[3] >= SYSTEMATIC_ERROR_STOPS


def test_quantiles_follow_two_populations():
    """With equally many slow, tall subjects and fast, short ones, the first and last quantiles have each group's speed
    and height.
    """
    model = SubjectModel()
    for index in range(40):
        loiterer = create_track(0.1, height=0.3, object_id=f"loiterer {index}")
        model.add_tracks([loiterer, create_track(3.0, height=0.1, object_id=f"cyclist {index}")], 0)
    assert get_person_estimate(model).speeds[[0, -1]] == pytest.approx([0.1, 3.0], rel=0.15)
    assert get_person_estimate(model).heights[[0, -1]] == pytest.approx([0.3, 0.1], rel=0.05)


def test_subject_in_several_bursts_counts_once():
    model = SubjectModel()
    for time_s in range(0, 10, 2):
        model.add_tracks([create_track(0.4, left=0.1 + 0.08 * time_s, velocity=(0.08, 0.0))], time_s)
    assert get_person_estimate(model, 8).track_count == 1


def test_successive_subjects_at_one_position_count_separately():
    model = SubjectModel()
    for time_s in (0, 4):
        model.add_tracks([create_track(0.8, velocity=(0.16, 0.0))], time_s)
    assert get_person_estimate(model, 4).track_count == pytest.approx(2, abs=0.01)


def test_evidence_decays():
    """The track count halves after `HALF_LIFE_S`, and the estimate reverts to the prior after ten half-lives."""
    model = create_model([2.0] * 10)
    assert get_person_estimate(model, HALF_LIFE_S).track_count == pytest.approx(5)
    assert get_person_estimate(model, 10 * HALF_LIFE_S) is PRIOR_ESTIMATES["person"]


def test_full_history_retains_earlier_days_after_busy_hour():
    model = SubjectModel()
    for index, time_s in enumerate([*range(0, 500_000, 5000), *range(500_000, 503_000, 10)]):
        model.add_tracks([create_track(object_id=str(index))], time_s)
    assert len(model.history.records) == MAX_RECORD_COUNT
    assert sum(record.time_s < 500_000 for record in model.history.records) >= 90


def test_position_weights_follow_tracks():
    weights = get_person_estimate(create_model([1.0] * 30)).position_weights
    assert weights.sum() == pytest.approx(1)
    assert weights[7:11, 1:3].sum() > 0.85


def test_zone_sets_position_weights_before_any_track():
    model = SubjectModel()
    model.set_areas({"person": DetectionArea(zones=(LOWER_LEFT_POLYGON,))})
    weights = get_person_estimate(model).position_weights
    assert weights[5:, :9].sum() == pytest.approx(1)
    assert weights[6, 0] > 0


def test_track_in_object_mask_is_discarded():
    """A track inside an object mask is not added to the model, and the masked cells have zero position weight."""
    model = SubjectModel()
    model.set_areas({"person": DetectionArea(object_masks=(LOWER_LEFT_POLYGON,))})
    assert model.add_tracks([create_track()], 0) == []
    assert not get_person_estimate(model).position_weights[9:, :8].any()


def test_track_in_ignored_region_is_discarded():
    """Only a track outside the ignored region is added to the model. Ignored cells have no position weight."""
    model = SubjectModel(ignored_regions=[Region(left=0, top=0, right=50, bottom=100)])
    assert model.add_tracks([create_track(left=0.1), create_track(left=0.7)], 0) == ["person"]
    assert not get_person_estimate(model).position_weights[:, :8].any()


@pytest.mark.parametrize("pan_px", [60, 200])
def test_moved_camera_resets_to_prior(pan_px):
    model = create_model([2.0] * 5)
    images = render_images()
    add_views(model, images, 0)
    add_views(model, [np.roll(image, pan_px, axis=1) for image in images], 100)
    assert get_person_estimate(model, 200) is PRIOR_ESTIMATES["person"]


def test_brief_obstruction_keeps_subjects():
    """Three frames of a different view, followed by the original view, do not clear the model's subject records."""
    model = create_model([2.0] * 5)
    add_views(model, [*render_images(), *render_images(seed=1)[:3], *render_images()], 0)
    assert len(model.history.records) == 5


@pytest.mark.parametrize("change", ["contrast", "inverted", "night", "side light", "crowd", "infrared"])
def test_unmoved_camera_keeps_subjects(change):
    """A change of contrast or lighting, a crowd, or a switch to infrared does not count as camera movement, so the
    subject records remain.
    """
    model = create_model([2.0] * 5)
    images = render_images()
    add_views(model, images, 0)
    create_images = {
        "contrast": lambda: [np.clip(1.5 * image - 40, 0, 255).astype(np.uint8) for image in images],
        "inverted": lambda: [255 - image for image in images],
        "night": lambda: [image // 3 for image in render_images(noise_level=25)],
        "side light": lambda: [(image * np.linspace(0.3, 1.2, 480)[:, None]).astype(np.uint8) for image in images],
        "crowd": lambda: render_images(movers=create_movers(12, 0.001, height_px=120)),
        "infrared": lambda: render_images(seed=1),
    }[change]
    add_views(model, create_images(), 100, is_monochrome=change == "infrared")
    assert len(model.history.records) == 5


def test_camera_movement_in_new_lighting_is_detected_when_old_lighting_returns():
    model = create_model([2.0] * 5)
    add_views(model, render_images(), 0)
    add_views(model, render_images(seed=1), 100, is_monochrome=True)
    add_views(model, render_images(seed=1), 200)
    assert model.history.records == []


def test_summary_reports_median_speed_and_track_count():
    (summary,) = summarize_subjects(create_model([0.45] * 4).history)
    text = summary.format_text()
    assert text.startswith("Subjects (person): median speed 0.45 heights/s")
    assert text.endswith("4 measured by frigate.")
