"""Tests the real agent, guard and store on a simulated clock, with an estimator whose optimum is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from camtuner.agent.image_actions import get_max_difference
from camtuner.agent.policy_store import PolicyStore
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.events import EventKind, ReasonCode
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from camtuner.store.commands import Command
from estimators.quality.blend import BlendedEstimate, blend_estimates
from estimators.quality.catalogue import Estimate
from estimators.quality.views import create_views
from estimators.service.client import EstimatorError
from tests.support import Simulation, estimate_by_exposure_rule
from virtual_camera.imaging.weather import WEATHERS

RELAXED_CAPS = {"clear_bits_per_pixel": 8, "daylight_clipping_percent": 100}


@pytest.fixture
def start_simulation(camera, store, clock):
    """Returns a function that sets the camera's weather and creates a simulation, by default with `RELAXED_CAPS`."""

    def create_simulation(weather_name, **options):
        """Sets the camera's weather to `weather_name`, and returns a `Simulation` with the camera `options`."""
        camera.virtual.weather = WEATHERS[weather_name]
        return Simulation(camera, store, clock, **({"caps": RELAXED_CAPS} | options))

    return create_simulation


def raise_estimator_error(batch):
    """Raises `EstimatorError` for every `batch`, as an unavailable estimator does."""
    raise EstimatorError("No estimator.")


def estimate_constant_score(batch):
    """Returns one estimate with the score 0 for each image in `batch`, so that no adjustment has a gain."""
    return [BlendedEstimate(0.0, 100) for _ in batch]


def list_write_codes(simulation):
    """Returns the reason code of each write event in `simulation`, oldest first."""
    return [entry.event.code for entry in simulation.entries if entry.event.kind == EventKind.WRITE]


def test_controller_corrects_fog_in_few_writes_then_holds(start_simulation, camera):
    simulation = start_simulation("fog")
    baseline_spread = to_grey(camera.capture_frame()).std()
    simulation.run(12)
    write_count = len(camera.writes)
    assert to_grey(camera.capture_frame()).std() > 2 * baseline_spread
    assert simulation.run(60).kind == EventKind.HOLDING
    assert len(camera.writes) == write_count
    assert write_count <= 4
    simulation.session.close()
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_controller_writes_nothing_in_clear_weather(start_simulation, camera):
    assert start_simulation("clear").run(30).kind == EventKind.HOLDING
    assert camera.writes == []


def test_lighting_change_reverts_night_adjustment(start_simulation, camera):
    simulation = start_simulation("night")
    simulation.run(12)
    assert camera.virtual.settings.brightness >= 80
    camera.virtual.weather = WEATHERS["clear"]
    simulation.run(4)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_probe_corrects_clipped_baseline(start_simulation, camera):
    """A probe write moves a baseline that clips the image to almost neutral settings, and is kept.

    Previews cannot recover clipped pixels, so they predict no gain here.
    """

    def estimate_with_clipping_penalty(batch):
        """Scores each image -20 if over 25% of its pixels are near its highlight level, whatever that is, or else 0."""
        estimates = []
        for views in batch:
            levels = to_grey(views[0])
            clipped_fraction = (levels >= np.percentile(levels, 95) - 2).mean()
            estimates.append(BlendedEstimate(-20 * float(clipped_fraction > 0.25), 100))
        return estimates

    camera.virtual.settings = ImageAdjustment(100, 90)
    simulation = start_simulation("clear", estimate=estimate_with_clipping_penalty)
    simulation.run(3)
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert list_write_codes(simulation)[0] == ReasonCode.PROBE
    assert get_max_difference(camera.virtual.settings, NEUTRAL_ADJUSTMENT) == 1


def test_inverted_controls_cause_undo_without_score_loss(start_simulation, camera):
    """If the controls act in reverse, the first trial is undone, and the final score is at least the baseline's."""
    virtual_camera = camera.virtual
    virtual_camera.response = ResponseModel(0, -1, 0, 0, contrast_stops=-1)
    simulation = start_simulation("fog")
    simulation.run(40)
    trial_outcomes = [kind for kind in simulation.list_event_kinds() if kind in (EventKind.KEPT, EventKind.UNDO)]
    assert trial_outcomes[0] == EventKind.UNDO
    sensor_image = virtual_camera.capture_sensor_image()
    tuned_image = virtual_camera.response.render(sensor_image, virtual_camera.settings)
    baseline_estimate, tuned_estimate = estimate_by_exposure_rule(
        [create_views(sensor_image), create_views(tuned_image)]
    )
    assert tuned_estimate.score >= baseline_estimate.score
    assert len(camera.writes) <= 6


def test_ineffective_write_is_reverted_and_not_retried_in_same_lighting(start_simulation, camera):
    camera.virtual.response = ResponseModel(0, 0, 0, 0, contrast_stops=0)
    simulation = start_simulation("fog", locked=["colour", "sharpness"])
    simulation.run(40)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
    event_kinds = simulation.list_event_kinds()
    revert_count = event_kinds.count(EventKind.UNDO) + event_kinds.count(EventKind.RESTORE)
    assert revert_count == event_kinds.count(EventKind.WRITE)
    assert 1 <= revert_count <= 3
    write_count = len(camera.writes)
    simulation.restart()
    simulation.run(10)
    assert len(camera.writes) == write_count
    camera.virtual.weather = WEATHERS["night"]
    simulation.run(6)
    assert len(camera.writes) > write_count


@pytest.mark.parametrize(
    ("score_function", "is_within_cap"),
    [
        (
            lambda views: views.mean(),
            lambda before, after: (to_grey(after) > 250).mean() - (to_grey(before) > 250).mean() < 0.06,
        ),
        (
            lambda views: -1000 * np.ptp(views, axis=-1).mean() / views.std(),
            lambda before, after: np.ptp(after, axis=-1).mean() > 0.5 * np.ptp(before, axis=-1).mean(),
        ),
        (lambda views: -views.mean(), lambda _, after: to_grey(after).mean() > 65),
    ],
    ids=["clipping", "colour", "darkness"],
)
def test_caps_hold_when_estimator_rewards_violation(start_simulation, camera, score_function, is_within_cap):
    def estimate_scores(batch):
        """Returns one estimate for each image in `batch`, scored by `score_function`."""
        return [BlendedEstimate(score_function(views), 100) for views in batch]

    simulation = start_simulation("clear", estimate=estimate_scores)
    baseline_image = camera.capture_frame()
    simulation.run(15)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    assert is_within_cap(baseline_image, camera.capture_frame())


@pytest.mark.parametrize(("max_loss_points", "is_loss_expected"), [(0.5, False), (100, True)])
def test_analytic_loss_cap_protects_each_analytic(start_simulation, camera, max_loss_points, is_loss_expected):
    """Tuning raises the blended score, and lowers one analytic's score only if `analytic_loss_points` allows that."""

    def estimate_two_analytics(batch):
        """Returns a blended estimate of the analytics "a" and "b" for each image.

        Both reward a good exposure. Fine detail raises "a", and lowers "b" by a third as much.
        """
        estimates = []
        for views, exposure_estimate in zip(batch, estimate_by_exposure_rule(batch), strict=True):
            detail_points = 150 * np.diff(views[1].astype(float), axis=1).std() / views[1].std()
            estimate_a = Estimate(exposure_estimate.score + detail_points, 100)
            estimate_b = Estimate(exposure_estimate.score / 10 - detail_points / 3, 100)
            estimates.append(blend_estimates([estimate_a, estimate_b], {"a": 1, "b": 1}))
        return estimates

    caps = RELAXED_CAPS | {"analytic_loss_points": max_loss_points}
    simulation = start_simulation("night", estimate=estimate_two_analytics, caps=caps)
    simulation.run(20)
    tuned_image = camera.capture_frame()
    simulation.session.close()
    baseline_image = camera.capture_frame()
    baseline_estimate, tuned_estimate = estimate_two_analytics(
        [create_views(baseline_image), create_views(tuned_image)]
    )
    assert tuned_estimate.score > baseline_estimate.score + 2
    has_loss = tuned_estimate.scores["b"] < baseline_estimate.scores["b"] - 1.5
    assert has_loss == is_loss_expected


def test_size_cap_limits_jpeg_growth(start_simulation, camera):
    baseline_bytes = len(encode_jpeg(start_simulation("fog").camera.capture_frame()))
    start_simulation("fog", caps={"size_growth_percent": 20, "clear_bits_per_pixel": 0}).run(12)
    tuned_bytes = len(encode_jpeg(camera.capture_frame()))
    assert 1 < tuned_bytes / baseline_bytes < 1.2 * 1.25


def test_writes_respect_locks_and_ranges(start_simulation, camera):
    start_simulation("fog", locked=["sharpness"], ranges={"contrast": [0, 85]}).run(12)
    assert camera.virtual.settings.contrast == 85
    for values in camera.writes:
        assert "sharpness" not in values
        assert values.get("contrast", 0) <= 85


@pytest.mark.parametrize("options", [{}, {"policy": "paper", "writes_per_day": 20_000}])
def test_observe_mode_reports_without_writing(start_simulation, camera, options):
    simulation = start_simulation("fog", mode="observe", **options)
    simulation.run(8)
    camera.virtual.settings = ImageAdjustment(10, 20)
    simulation.run(1)
    camera.virtual.settings = NEUTRAL_ADJUSTMENT
    simulation.run(1)
    simulation.session.close()
    assert EventKind.WOULD_WRITE in simulation.list_event_kinds()
    assert camera.writes == []


def test_crash_recovery_restores_baseline_then_recalls_adjustment(start_simulation, camera, store):
    simulation = start_simulation("fog", locked=["sharpness"])
    simulation.run(10)
    tuned_adjustment = camera.virtual.settings
    first_estimate_count = simulation.estimate_count
    simulation.restart()
    simulation.run(1)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
    simulation.run(3)
    assert camera.virtual.settings == tuned_adjustment
    assert simulation.estimate_count - first_estimate_count < 0.6 * first_estimate_count
    experiences = PolicyStore(store, simulation.config).load_policy().agent.experiences
    write_codes = list_write_codes(simulation)
    assert write_codes[-1] == ReasonCode.REMEMBERED
    assert sum(experience.writes for experience in experiences) == len(write_codes) - 1


def test_snapshot_failure_is_reported_once_and_blocks_writes(start_simulation, camera):
    camera.failing.add("snapshot")
    simulation = start_simulation("fog")
    assert simulation.run(30).reason == "No snapshot."
    assert camera.writes == []
    assert simulation.list_event_kinds().count(EventKind.FAILING) == 1
    camera.failing.clear()
    simulation.run(4)
    assert camera.writes


def test_long_estimator_outage_restores_baseline(start_simulation, camera):
    simulation = start_simulation("fog")
    simulation.run(8)
    simulation.estimate = raise_estimator_error
    assert simulation.run(3).reason == "No estimator."
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    simulation.run(20)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_unverifiable_write_is_undone(start_simulation, camera):
    """If the estimator fails after a write, a second write restores the baseline."""

    def estimate_until_first_write(batch):
        """Returns exposure estimates until the camera has had a write, and raises `EstimatorError` afterwards."""
        if camera.writes:
            raise_estimator_error(batch)
        return estimate_by_exposure_rule(batch)

    start_simulation("fog", estimate=estimate_until_first_write).run(3)
    assert len(camera.writes) == 2
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_ignored_writes_are_limited_and_not_calibrated_from(start_simulation, camera, store):
    ignored_writes = []
    camera.write_settings = ignored_writes.append
    start_simulation("fog").run(40)
    assert 0 < len(ignored_writes) <= 6
    device_key = store.list_records()[0].identity.key
    assert store.load_learnt_state(device_key, "response") is None


def test_single_outlier_frame_causes_no_write(start_simulation, camera):
    simulation = start_simulation("clear")
    simulation.run(5)
    camera.virtual.weather = replace(WEATHERS["glare"], glare=1)
    simulation.run(1)
    camera.virtual.weather = WEATHERS["clear"]
    simulation.run(5)
    assert camera.writes == []


def test_restore_command_pauses_tuning(start_simulation, camera):
    """The `restore` command writes the baseline, and the session then stays paused."""
    simulation = start_simulation("fog")
    simulation.run(5)
    simulation.session.execute_command(Command("gate", "restore"))
    assert simulation.run(10).kind == EventKind.PAUSED
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_paper_agent_writes_single_steps_within_ranges(start_simulation, camera):
    simulation = start_simulation("fog", policy="paper", writes_per_day=20_000, ranges={"brightness": [40, 60]})
    simulation.run(60)
    assert len(camera.writes) > 30
    for values in camera.writes:
        assert len(values) == 1
        assert 40 <= values.get("brightness", 50) <= 60
    assert EventKind.UNDO not in simulation.list_event_kinds()
    simulation.session.close()
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


def test_oscillating_estimator_is_limited_to_six_writes_per_lighting(start_simulation, camera):
    def estimate_with_alternating_optimum(batch):
        """Scores by the distance from a mean grey level that alternates between 70 and 150 with each write."""
        target_level = (70, 150)[len(camera.writes) % 2]
        return [BlendedEstimate(-abs(views.mean() - target_level), 100) for views in batch]

    caps = RELAXED_CAPS | {"darkest_level": 0}
    start_simulation("fog", estimate=estimate_with_alternating_optimum, caps=caps).run(150)
    assert 2 <= len(camera.writes) <= 6


@pytest.mark.parametrize("weather_name", ["fog", "night"])
def test_unmodelled_response_gets_single_probe(start_simulation, camera, weather_name):
    """A camera whose response no model fits gets exactly two writes: one probe, and the return to the baseline."""
    capture_original_frame = camera.capture_frame

    def capture_equalized_frame():
        """Equalizes the histogram under any non-neutral adjustment, which no `ResponseModel` can represent."""
        image = capture_original_frame()
        if camera.virtual.settings == NEUTRAL_ADJUSTMENT:
            return image
        equalized_levels = cv2.equalizeHist(to_grey(image)) // 4 * 3
        return cv2.cvtColor(equalized_levels, cv2.COLOR_GRAY2BGR) + 30

    camera.capture_frame = capture_equalized_frame
    start_simulation(weather_name, estimate=estimate_constant_score).run(40)
    assert len(camera.writes) == 2
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


@pytest.mark.parametrize(
    ("options", "expected_kind"),
    [({"mode": "observe"}, EventKind.WOULD_WRITE), ({"least_gain_points": 5}, EventKind.HOLDING)],
)
def test_probe_is_skipped_in_observe_mode_or_with_high_min_gain(start_simulation, camera, options, expected_kind):
    event = start_simulation("fog", estimate=estimate_constant_score, **options).run(8)
    assert event.kind == expected_kind
    assert camera.writes == []


def test_unverifiable_writes_count_towards_write_limit(start_simulation, camera):
    """If the estimator fails after every trial write, the camera gets only six writes in 60 decisions."""

    def estimate_only_under_baseline(batch):
        """Returns exposure estimates while the camera has neutral settings, and raises `EstimatorError` otherwise."""
        if camera.virtual.settings != NEUTRAL_ADJUSTMENT:
            raise_estimator_error(batch)
        return estimate_by_exposure_rule(batch)

    start_simulation("fog", estimate=estimate_only_under_baseline).run(60)
    assert len(camera.writes) == 6


def test_camera_reset_pauses_tuning_without_write(start_simulation, camera):
    camera.virtual.settings = ImageAdjustment(55, 60, 45, 50)
    simulation = start_simulation("clear", estimate=estimate_constant_score)
    simulation.run(5)
    camera.virtual.settings = NEUTRAL_ADJUSTMENT
    assert simulation.run(10).kind == EventKind.PAUSED
    assert camera.writes == []


def test_neutral_probe_from_strong_preset_is_undone_without_gain(start_simulation, camera):
    camera.virtual.settings = ImageAdjustment(50, 10)
    start_simulation("clear", estimate=estimate_constant_score).run(3)
    assert camera.writes == [{"contrast": 49}, {"contrast": 10}]
