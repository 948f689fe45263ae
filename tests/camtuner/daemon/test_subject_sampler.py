"""How a session measures subject speeds from bursts of frames, on a simulated clock and with a stub controller."""

from dataclasses import replace

import numpy as np
import pytest

from camtuner.cameras.base import CameraError, LoginRefusedError, NotFoundError, UnusableFrameError
from camtuner.control.interface import create_wait
from camtuner.core.events import EventKind, ReasonCode
from camtuner.daemon.context import CameraContext
from camtuner.daemon.session import LOGIN_RETRY_S, CameraSession
from camtuner.daemon.subject_state import STORE_KEY
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES
from camtuner.scene.subjects.tracks import Box, Track
from camtuner.store.commands import Command
from camtuner.store.status import UNASSESSED
from tests.moving_scenes import MovingScene, create_movers, draw_rain
from tests.sensors import SensorCamera
from tests.support import create_camera_config, estimate_by_exposure_rule


class SceneCamera(SensorCamera):
    """A camera that renders a `MovingScene` with a random snapshot latency and a fixed frame period."""

    def __init__(self, clock, scene, latency_range_s=(0.03, 0.03), frame_period_s=0.01):
        """Creates a camera that renders `scene` every `frame_period_s`, with a snapshot latency within
        `latency_range_s`.
        """
        super().__init__(scene.render_image(0), clock)
        self.moving_scene = scene
        self.latency_range_s = latency_range_s
        self.frame_period_s = frame_period_s
        self.start_s = clock.now_s
        self.snapshot_count = 0
        self.errors_by_snapshot = {}
        """The exceptions to raise, keyed by the 1-based snapshot number."""
        self._frame_index = None

    def capture_frame(self):
        """Advances the clock by a random latency, and returns the scene's image for the frame period of the capture.

        It counts each snapshot, and raises any exception that `errors_by_snapshot` holds for its number.
        """
        self.snapshot_count += 1
        if self.snapshot_count in self.errors_by_snapshot:
            raise self.errors_by_snapshot[self.snapshot_count]
        latency_s = self.rng.uniform(*self.latency_range_s)
        capture_time_s = self.clock.now_s - self.start_s + latency_s * self.rng.random()
        index = capture_time_s // self.frame_period_s
        self.clock.sleep(latency_s)
        if index != self._frame_index:
            self._frame_index = index
            self._image = self.moving_scene.render_image(index * self.frame_period_s)
        return self._image


class RecordingController:
    """A stub controller that records each observation and always decides to wait."""

    quality = None

    def __init__(self):
        """Creates a stub controller with no observations and no requested poll delay."""
        self.observations = []
        self.next_poll_s = None

    def step(self, observation):
        """Records `observation`, and returns a decision to wait, with the delay `next_poll_s`."""
        self.observations.append(observation)
        return create_wait(ReasonCode.COLLECTING_FRAMES, "Collecting frames.", self.next_poll_s)

    def get_assessment(self, settings, baseline):
        """Returns `UNASSESSED` for any settings."""
        return UNASSESSED

    def abort_write(self, *, was_refused=False):
        """Returns False, because this stub never has a write to abort."""
        return False


class SessionHarness:
    """A `CameraSession` with a `RecordingController`. `context_fields` override fields of its `CameraContext`."""

    def __init__(self, camera, store, config_options=None, **context_fields):
        """Creates a `CameraSession` for `camera` that uses a new `RecordingController`."""
        self.camera = camera
        self.controller = RecordingController()
        config = create_camera_config(**config_options or {})
        rng = np.random.default_rng(0)
        context = CameraContext(
            config, camera, estimate_by_exposure_rule, store, camera.clock, rng, print, estimate_by_exposure_rule
        )
        self.session = CameraSession(replace(context, **context_fields), lambda _: self.controller)

    @property
    def person_estimate(self):
        """The `SubjectEstimate` for people in the latest observation."""
        return self.controller.observations[-1].subjects["person"]

    @property
    def burst_frame_count(self):
        """The number of snapshots in addition to the one that each poll takes."""
        return self.camera.snapshot_count - len(self.controller.observations)

    def poll_for(self, duration_s, interval_s=1):
        """Polls the session for `duration_s` of simulated time, and returns the delay that the last poll requested."""
        clock = self.camera.clock
        end_s = clock.now_s + duration_s
        while clock.now_s < end_s:
            poll_start_s = clock.now_s
            delay_s = self.session.run_poll(interval_s)
            clock.now_s = max(clock.now_s, poll_start_s + delay_s)
        return delay_s


def create_moving_scene_camera(clock, speed=1.2, **options):
    """Returns a `SceneCamera` with six subjects that move at `speed`, in subject heights per second."""
    return SceneCamera(clock, MovingScene(create_movers(6, speed, height_px=50)), **options)


@pytest.mark.parametrize(
    ("speed", "camera_options"),
    [(0.05, {}), (3.0, {}), (1.2, {"latency_range_s": (0.1, 0.4)}), (1.2, {"frame_period_s": 0.2})],
    ids=["loiterers", "cyclists", "latency", "repeated frames"],
)
def test_speed_estimate_converges_within_15_s(clock, store, speed, camera_options):
    harness = SessionHarness(create_moving_scene_camera(clock, speed, **camera_options), store, {"mode": "observe"})
    harness.poll_for(15)
    is_measuring_flags = [observation.is_measuring_subjects for observation in harness.controller.observations]
    assert harness.person_estimate.median_speed == pytest.approx(speed, rel=0.25)
    assert harness.person_estimate.speed_error_stops <= 0.5
    assert is_measuring_flags[1]
    assert not is_measuring_flags[-1]


def test_single_slow_subject_completes_measurement(clock, store):
    """One slow subject counts as a single track, and the speed measurement ends within 12 s."""
    harness = SessionHarness(SceneCamera(clock, MovingScene(create_movers(1, 0.05))), store)
    harness.poll_for(12)
    assert harness.person_estimate.track_count == pytest.approx(1, abs=0.01)
    assert not harness.controller.observations[-1].is_measuring_subjects


@pytest.mark.parametrize("source", ["rain", "low frame rate"])
def test_sampler_backs_off_on_untrackable_motion(clock, store, source):
    """In rain or at a low frame rate, the prior speed estimate stays, and bursts take at most 60 frames in 200 s."""
    if source == "rain":
        camera = SceneCamera(clock, MovingScene(disturbance=draw_rain))
    else:
        camera = create_moving_scene_camera(clock, frame_period_s=0.5)
    harness = SessionHarness(camera, store)
    harness.poll_for(200, interval_s=5)
    assert harness.person_estimate is PRIOR_ESTIMATES["person"]
    assert sum(observation.is_measuring_subjects for observation in harness.controller.observations) == 2
    assert harness.burst_frame_count <= 60


def test_sampler_skips_burst_for_empty_scene(clock, store):
    harness = SessionHarness(SceneCamera(clock, MovingScene(noise_level=8)), store)
    harness.poll_for(5)
    assert harness.burst_frame_count == 0
    assert not any(observation.is_measuring_subjects for observation in harness.controller.observations)


@pytest.mark.parametrize("options", [{"policy": "paper", "writes_per_day": 100}, {"locked": ["shutter"]}], ids=str)
def test_sampler_skips_burst_without_tunable_shutter(clock, store, options):
    harness = SessionHarness(create_moving_scene_camera(clock), store, options)
    harness.poll_for(4)
    assert harness.burst_frame_count == 0
    assert not harness.controller.observations[-1].is_measuring_subjects


def test_sampler_skips_burst_when_controller_requests_early_poll(clock, store):
    harness = SessionHarness(create_moving_scene_camera(clock), store)
    harness.controller.next_poll_s = 1
    harness.poll_for(8)
    assert harness.burst_frame_count == 0
    assert not harness.controller.observations[-1].is_measuring_subjects


def test_sampler_skips_burst_while_paused(clock, store):
    harness = SessionHarness(create_moving_scene_camera(clock), store, {"mode": "tune"})
    harness.poll_for(1)
    harness.session.execute_command(Command("gate", "pause"))
    harness.poll_for(3)
    assert harness.burst_frame_count == 0


def test_command_interrupts_burst(clock, store):
    command_at_s = clock.now_s + 1.1
    harness = SessionHarness(
        create_moving_scene_camera(clock), store, is_interrupted=lambda: clock.now_s >= command_at_s
    )
    harness.poll_for(1)
    harness.session.run_poll(1)
    assert harness.burst_frame_count == 1
    assert clock.now_s - command_at_s < 0.5


@pytest.mark.parametrize(
    ("error", "expected_kind", "expected_delay_s"),
    [
        (LoginRefusedError("Refused."), EventKind.FAILING, LOGIN_RETRY_S),
        (CameraError("Timeout."), EventKind.WAITING, 1),
        (NotFoundError("No such path."), EventKind.FAILING, 1),
        (UnusableFrameError("HTTP 503."), EventKind.WAITING, 1),
    ],
)
def test_burst_frame_error_sets_status_and_retry_delay(clock, store, error, expected_kind, expected_delay_s):
    harness = SessionHarness(create_moving_scene_camera(clock), store)
    harness.camera.errors_by_snapshot = {4: error}
    assert harness.poll_for(2) == expected_delay_s
    assert store.load_status("gate").event.kind == expected_kind
    assert harness.camera.snapshot_count == 4


def test_estimate_survives_restart(clock, store):
    """A new session loads the subject speed estimate that the previous session saved."""
    first_harness = SessionHarness(create_moving_scene_camera(clock), store)
    first_harness.poll_for(3)
    first_harness.session.close()
    second_harness = SessionHarness(first_harness.camera, store)
    second_harness.poll_for(1)
    assert second_harness.person_estimate.median_speed == pytest.approx(
        first_harness.person_estimate.median_speed, rel=0.05
    )
    assert second_harness.person_estimate.track_count > 2


@pytest.mark.parametrize("data", [b"\xff\x00", b'{"version": 2}', b'{"records": [{"subject": "person", "speed": 0}]}'])
def test_corrupt_saved_state_falls_back_to_prior(clock, store, data):
    first_harness = SessionHarness(create_moving_scene_camera(clock), store)
    first_harness.poll_for(1)
    store.save_learnt_state(first_harness.session.record.identity.key, STORE_KEY, data)
    second_harness = SessionHarness(first_harness.camera, store)
    second_harness.poll_for(1)
    assert second_harness.person_estimate is PRIOR_ESTIMATES["person"]


def test_frigate_tracks_replace_bursts(clock, store):
    """The subject speed comes from Frigate's tracks, and no burst of frames is captured."""
    box = Box(0.1, 0.5, 0.2, 0.9)
    batches = iter([[Track("person", 2.0, 0.2, (box,), object_id=str(index)) for index in range(10)]])
    harness = SessionHarness(create_moving_scene_camera(clock), store, pop_frigate_tracks=lambda: next(batches, []))
    harness.poll_for(4)
    assert harness.person_estimate.median_speed == pytest.approx(2.0, rel=0.1)
    assert harness.burst_frame_count == 0
