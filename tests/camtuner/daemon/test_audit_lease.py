"""The daemon's side of an audit, and the `pause` command, on a simulated clock."""

import numpy as np
import pytest

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.errors import CamtunerError
from camtuner.core.events import EventKind
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.daemon.audit_lease import LEASE_TIMEOUT_S, AuditState, AuditStep
from camtuner.store.commands import Command
from camtuner.tools.audit.blocks import AuditDesign, capture_frame_block, collect_pairs
from camtuner.tools.audit.leased_camera import AuditTimeoutError, LeasedCamera, LightingChangedError
from tests.support import Simulation
from virtual_camera.imaging.weather import WEATHERS


class LowTrafficCamera:
    """A camera with a static background, which one dark subject crosses for 4 s every 10 minutes."""

    def __init__(self, clock):
        """Stores `clock`, and creates the camera's static background of random noise."""
        self._clock = clock
        self._background = np.random.default_rng(0).integers(100, 140, (72, 96, 3), np.uint8)

    def capture_frame(self):
        """Returns the background, with a moving dark rectangle during the first 4 s of every 10 minutes."""
        elapsed_s = self._clock.now_s % 600
        if elapsed_s < 4:
            image = self._background.copy()
            left_px = int(22 * elapsed_s)
            image[20:40, left_px : left_px + 8] = 0
            return image
        return self._background


def collect_frame_pairs(design, request_step, camera, clock, report_progress=lambda *_: None):
    """Captures the baseline and tuned frame blocks of the audit `design`, and returns them as `CollectedPairs`."""
    leased_camera = LeasedCamera(camera, request_step, clock, design.timeout_s)
    rng = np.random.default_rng(0)
    return collect_pairs(
        design, leased_camera, lambda: capture_frame_block(leased_camera, design), rng, report_progress
    )


def create_step_requester(simulation, audit_id="one"):
    """Returns a function that sends a step of the audit `audit_id` to `simulation`, and returns the `AuditState`."""

    def send_step(step_name):
        """Executes the audit step `step_name` in the session, and returns the resulting `AuditState`."""
        data = AuditStep(audit=audit_id, name=step_name).model_dump_json().encode()
        response = simulation.session.execute_command(Command("gate", "audit", data))
        return AuditState.model_validate_json(response)

    return send_step


@pytest.fixture
def simulation(camera, store, clock):
    """A simulation of a camera in fog, in observe mode."""
    camera.virtual.weather = WEATHERS["fog"]
    return Simulation(camera, store, clock, mode="observe")


@pytest.fixture
def request_step(simulation, camera):
    """Starts an audit of `simulation`, lets it tune the camera, and returns the function that sends further steps."""
    send_step = create_step_requester(simulation)
    send_step("begin")
    simulation.run(5)
    assert camera.writes == []
    while not send_step("tune").settled:
        simulation.run(1)
    assert send_step("tuned").tuned == camera.virtual.settings
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
    return send_step


def test_audit_writes_are_journalled_exempt_from_budget_and_restored(simulation, request_step, camera, store, clock):
    initial_spent_writes = store.list_records()[0].budget.spent_writes
    initial_write_count = len(camera.writes)
    design = AuditDesign(pair_count=12, frames_per_block=1, settle_s=0.1)
    pairs = collect_frame_pairs(design, request_step, camera, clock, lambda *_: simulation.run(1)).pairs
    request_step("end")

    assert {tuple(pair) for pair in pairs} == {("owner", "tuned"), ("tuned", "owner")}
    assert 12 <= len(camera.writes) - initial_write_count <= design.max_write_count
    write_kinds = (EventKind.WRITE, EventKind.RESTORE, EventKind.UNDO)
    journalled_write_count = sum(kind in write_kinds for kind in simulation.list_event_kinds())
    assert len(camera.writes) == journalled_write_count
    assert store.list_records()[0].budget.spent_writes <= initial_spent_writes
    assert simulation.run(8).kind == EventKind.WOULD_WRITE
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


@pytest.mark.usefixtures("request_step")
def test_expired_lease_restores_baseline(simulation, camera):
    """The daemon restores the baseline if an audit stops sending steps."""
    simulation.run(26)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


@pytest.mark.parametrize("action", ["restore", "pause"])
def test_user_command_aborts_audit(simulation, request_step, camera, action):
    """`restore` or `pause` ends the audit and restores the baseline. A concurrent audit is rejected, and so is a new
    one before `resume`.
    """
    request_second_audit_step = create_step_requester(simulation, "two")
    with pytest.raises(CamtunerError, match="Another audit"):
        request_second_audit_step("begin")
    simulation.session.execute_command(Command("gate", action))
    with pytest.raises(CamtunerError, match="cut short"):
        request_step("tuned")
    simulation.run(1)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
    with pytest.raises(CamtunerError, match="resume"):
        request_step("begin")


def test_manual_change_aborts_audit_and_is_preserved(simulation, request_step, camera):
    camera.virtual.settings = camera.virtual.settings._replace(colour=13)
    for step_name in ("owner", "end"):
        with pytest.raises(CamtunerError, match="Somebody else"):
            request_step(step_name)
    simulation.run(1)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT._replace(colour=13)


def test_audit_stops_on_lighting_change(request_step, camera, clock):
    def switch_to_night_after_third_pair(completed_pair_count, _):
        """Sets the camera's weather to night once three pairs are complete, and to fog before that."""
        camera.virtual.weather = WEATHERS["night" if completed_pair_count >= 3 else "fog"]

    design = AuditDesign(pair_count=12, frames_per_block=2, settle_s=0.1)
    result = collect_frame_pairs(design, request_step, camera, clock, switch_to_night_after_third_pair)
    assert len(result.pairs) == 3
    assert type(result.stop_cause) is LightingChangedError


def test_low_traffic_audit_waits_for_motion_and_switches_between_subjects(request_step, clock):
    """Blocks start with a subject in view, and settings change only without one. The audit renews its lease while it
    waits, and times out after three pairs.
    """
    requests = []

    def record_and_request_step(step_name):
        """Records `step_name` with the current time, sends that audit step, and returns the `AuditState`."""
        requests.append((step_name, clock.now_s))
        return request_step(step_name)

    design = AuditDesign(pair_count=8, frames_per_block=2, settle_s=0.1, timeout_s=3600)
    result = collect_frame_pairs(design, record_and_request_step, LowTrafficCamera(clock), clock)
    assert len(result.pairs) == 3
    assert type(result.stop_cause) is AuditTimeoutError

    # Each block starts with the dark subject in view, and no later switch occurs while the subject is in view.
    first_images = [decode_jpeg(block[0]) for pair in result.pairs for block in pair.values()]
    assert all(image.min() < 20 for image in first_images)
    switch_times_s = [time_s for step_name, time_s in requests[1:] if step_name != "hold"]
    assert all(time_s % 600 >= 4 for time_s in switch_times_s)
    request_intervals_s = np.diff([time_s for _, time_s in requests])
    assert request_intervals_s.max() < LEASE_TIMEOUT_S


def test_daemon_keeps_tuned_settings_after_audit_without_new_search(camera, store, clock):
    camera.virtual.weather = WEATHERS["fog"]
    simulation = Simulation(camera, store, clock)
    request_step = create_step_requester(simulation)
    simulation.run(15)
    tuned_adjustment = camera.virtual.settings
    search_count = simulation.session.learning.policy.agent.camera_experiences[0].decisions

    request_step("begin")
    request_step("owner")
    simulation.run(3)
    assert request_step("return").is_left_tuned

    write_count = len(camera.writes)
    assert simulation.run(10).kind == EventKind.HOLDING
    assert camera.virtual.settings == tuned_adjustment
    assert len(camera.writes) == write_count
    assert simulation.session.learning.policy.agent.camera_experiences[0].decisions == search_count


def test_pause_survives_restart_and_still_reverts_constraint_violation(camera, store, clock):
    camera.virtual.weather = WEATHERS["night"]
    simulation = Simulation(camera, store, clock)
    simulation.run(10)
    simulation.session.execute_command(Command("gate", "pause"))
    assert simulation.run(5).kind == EventKind.PAUSED
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT

    camera.virtual.weather = WEATHERS["clear"]
    simulation.run(5)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT

    camera.virtual.weather = WEATHERS["fog"]
    simulation.restart()
    assert simulation.run(8).kind == EventKind.PAUSED
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT

    simulation.session.execute_command(Command("gate", "resume"))
    simulation.run(8)
    assert camera.virtual.settings != NEUTRAL_ADJUSTMENT
