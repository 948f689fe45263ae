"""The controller and the VAPIX driver, against a loopback camera server that reproduces real cameras' faults."""

from contextlib import closing

import pytest

from camtuner.cameras.drivers.vapix import VapixCamera
from camtuner.cameras.http import CameraHttp
from camtuner.core.events import EventKind
from tests.endurance.axis import AUTHENTICATION_OPTIONS, BAD_FRAMES, serve_axis_camera
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import PASSWORD, Simulation, create_camera_config


@pytest.fixture
def toy_camera():
    """Returns a new `ToyCamera`, an in-memory fake camera, with its default settings."""
    return ToyCamera()


@pytest.fixture
def simulation(toy_camera, store, clock):
    """A simulation that reaches `toy_camera` through the VAPIX driver and a loopback HTTP server."""
    with (
        serve_axis_camera(toy_camera) as server,
        closing(
            CameraHttp(create_camera_config(url=server.url, timeout_s=2, **AUTHENTICATION_OPTIONS), PASSWORD)
        ) as http,
    ):
        yield Simulation(VapixCamera(http), store, clock, estimate_toy_quality, caps={"clear_bits_per_pixel": 8})


def has_saved_calibration(store):
    """Returns whether `store` holds a response calibration for its first camera."""
    camera_key = store.list_records()[0].identity.key
    return store.load_learnt_state(camera_key, "response") is not None


@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_bad_frames_are_skipped_and_fail_only_when_persistent(simulation, toy_camera, store, fault):
    toy_camera.conditions.add(fault)
    assert simulation.run(2).kind == EventKind.WAITING
    assert simulation.run(10).kind == EventKind.FAILING
    assert toy_camera.writes == []
    assert not has_saved_calibration(store)


@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_tuning_succeeds_with_alternating_bad_frames(simulation, toy_camera, fault):
    def set_fault_on_alternate_frames():
        """Enables `fault` on the toy camera if its frame count is odd, and clears its faults otherwise."""
        toy_camera.conditions = {fault} if toy_camera.frames % 2 else set()

    toy_camera.before_call = set_fault_on_alternate_frames
    simulation.run(8)
    event_kinds = simulation.list_event_kinds()
    assert EventKind.KEPT in event_kinds
    assert EventKind.UNDO not in event_kinds
    assert EventKind.FAILING not in event_kinds


@pytest.mark.parametrize("fault", ["refuses writes", "ignores writes", "loses replies"])
def test_failed_write_does_not_update_calibration(simulation, toy_camera, store, fault):
    """The failure is reported, and the camera and its stored baseline keep their original values."""
    toy_camera.conditions.add(fault)
    simulation.run(20)
    assert EventKind.FAILING in simulation.list_event_kinds()
    assert not has_saved_calibration(store)
    assert toy_camera.values == BASELINE_VALUES
    assert store.list_records()[0].ownership.baseline == BASELINE_VALUES


def test_wrong_password_is_reported_once_and_retried_every_minute(simulation, toy_camera, clock):
    toy_camera.conditions.add("new password")
    start_s = clock.now()
    assert "refused the password" in simulation.run(5).reason
    assert clock.now() - start_s == 300
    assert simulation.list_event_kinds() == [EventKind.FAILING]


@pytest.mark.parametrize("fault", ["hung", "offline"])
def test_session_backs_off_from_unresponsive_camera_and_resumes(simulation, toy_camera, clock, fault):
    toy_camera.conditions.add(fault)
    assert simulation.session.run_poll(5) == 5
    clock.sleep(100)
    assert simulation.session.run_poll(5) == 20
    toy_camera.conditions.clear()
    simulation.run(3)
    assert EventKind.KEPT in simulation.list_event_kinds()


def test_baseline_value_of_zero_is_restored(simulation, toy_camera):
    toy_camera.values["brightness"] = 0
    toy_camera.light = "day"
    simulation.run(5)
    assert toy_camera.values["brightness"] > 0
    simulation.session.close()
    assert toy_camera.values == BASELINE_VALUES | {"brightness": 0}
