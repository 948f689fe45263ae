"""Tests the whole tuner under camera faults, clock jumps and concurrent changes by users and recorders."""

import cv2
import pytest

from camtuner.agent.policy_store import PolicyStore
from camtuner.core.events import EventKind
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.guard.budget import MAX_BURST_WRITE_COUNT
from camtuner.store.commands import Command
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, create_scene, estimate_toy_quality
from tests.support import DirectCamera, Simulation, load_shipped_estimator

DECISIONS_PER_HOUR = 720


@pytest.fixture
def toy_camera():
    """Returns a new `ToyCamera`, an in-memory fake camera, with its default settings."""
    return ToyCamera()


@pytest.fixture
def start_simulation(toy_camera, store, clock):
    """Returns a function that creates a simulation for `toy_camera`, with a relaxed cap on the frame size."""

    def create_simulation(**options):
        """Returns a `Simulation` of `toy_camera` with the camera `options` and a relaxed cap on the frame size."""
        return Simulation(toy_camera, store, clock, estimate_toy_quality, caps={"clear_bits_per_pixel": 8}, **options)

    return create_simulation


def has_learnt_state(simulation):
    """Returns whether the store of `simulation` holds a policy with a recorded write, or a response calibration."""
    store = simulation.store
    experiences = PolicyStore(store, simulation.config).load_policy().agent.experiences
    write_count = sum(experience.writes for experience in experiences)
    device_key = store.list_records()[0].identity.key
    return bool(write_count or store.load_learnt_state(device_key, "response"))


def collect_event_kinds(simulation, decision_count):
    """Runs `decision_count` decisions, and returns the kinds of the events that they emit."""
    start_index = len(simulation.entries)
    simulation.run(decision_count)
    return simulation.list_event_kinds()[start_index:]


@pytest.mark.parametrize(
    "recorder_values", [BASELINE_VALUES, dict.fromkeys(BASELINE_VALUES, 50), BASELINE_VALUES | {"contrast": 45}]
)
def test_repeated_write_conflicts_stop_tuning_until_resume(start_simulation, toy_camera, store, recorder_values):
    """A recorder overwrites the camera's settings with `recorder_values` every minute."""
    simulation = start_simulation(pause_s=60)
    for minute in range(30):
        simulation.run(12)
        toy_camera.values = dict(recorder_values)
        if minute == 20:
            simulation.run(1)
            simulation.session.close()
            assert toy_camera.values == store.list_records()[0].ownership.baseline
            write_count = len(toy_camera.writes)
            toy_camera.values = dict(recorder_values)
            simulation.restart()
    event = simulation.run(1)
    assert event.kind == EventKind.FAILING
    assert "camtuner resume" in event.reason
    assert len(toy_camera.writes) == write_count
    assert write_count <= 12
    simulation.session.execute_command(Command("gate", "resume"))
    simulation.run(10)
    assert len(toy_camera.writes) > write_count


def test_distinct_manual_changes_are_not_write_conflicts(start_simulation, toy_camera):
    """Five different manual sharpness values do not stop tuning, and the last one survives the restore."""
    simulation = start_simulation(pause_s=30, writes_per_day=20_000)
    for sharpness in (11, 22, 33, 44, 55):
        simulation.run(12)
        toy_camera.values["sharpness"] = sharpness
    assert simulation.run(12).kind == EventKind.HOLDING
    simulation.session.close()
    assert toy_camera.values == BASELINE_VALUES | {"sharpness": 55}


@pytest.mark.parametrize("mask_level", [0, 128])
def test_shipped_estimator_corrects_fog_despite_overlays(foggy_camera, store, clock, mask_level):
    def capture_frame_with_overlays():
        """Returns a frame with a privacy mask at `mask_level`, and a timestamp that changes every second."""
        image = foggy_camera.capture().copy()
        image[:18] = 0
        image[100:, :200] = mask_level
        image = cv2.putText(image, f"{clock.now():.0f}", (4, 14), 0, 0.45, (255, 255, 255))
        return decode_jpeg(encode_jpeg(image))

    camera = DirectCamera(foggy_camera)
    baseline_spread = foggy_camera.capture().std()
    foggy_camera._clock = clock.now
    camera.capture_frame = capture_frame_with_overlays
    simulation = Simulation(camera, store, clock, load_shipped_estimator())
    simulation.run(8)
    assert foggy_camera.capture().std() > 1.8 * baseline_spread
    assert EventKind.UNDO not in simulation.list_event_kinds()


def test_write_lost_in_reboot_preserves_baseline(start_simulation, toy_camera, store):
    """If a camera loses its last write during an outage, the original baseline is still restored at shutdown."""
    simulation = start_simulation()
    simulation.run(12)
    toy_camera.conditions.add("offline")
    simulation.run(5)
    toy_camera.conditions = set()
    toy_camera.values = store.journal.find_last_change("gate").event.old
    assert toy_camera.values != BASELINE_VALUES
    simulation.run(1)
    simulation.session.close()
    assert toy_camera.values == BASELINE_VALUES


def test_offline_reset_pauses_tuning_without_write(start_simulation, toy_camera, store):
    baseline_values = dict.fromkeys(BASELINE_VALUES, 50) | {"sharpness": 70}
    toy_camera.light = "day"
    toy_camera.values = baseline_values
    simulation = start_simulation()
    simulation.run(1)
    toy_camera.conditions.add("offline")
    simulation.run(5)
    toy_camera.conditions = set()
    toy_camera.values = dict.fromkeys(BASELINE_VALUES, 50)
    assert simulation.run(3).kind == EventKind.PAUSED
    simulation.stop()
    assert toy_camera.writes == []
    assert store.list_records()[0].ownership.first_values == baseline_values


def test_control_hidden_temporarily_by_firmware_is_restored(start_simulation, toy_camera):
    simulation = start_simulation()
    simulation.run(12)
    tuned_contrast = toy_camera.values.pop("contrast")
    simulation.restart()
    simulation.session.close()
    toy_camera.values["contrast"] = tuned_contrast
    simulation.restart()
    simulation.run(1)
    assert toy_camera.values == BASELINE_VALUES


@pytest.mark.parametrize("disturbance", ["moved", "infrared", "frozen"])
def test_disturbed_trial_is_undone_without_learning(start_simulation, toy_camera, disturbance):
    """The undo's reason names the disturbance, and tuning then continues unless the image is frozen."""

    def apply_disturbance_after_first_write():
        """Moves the scene, or makes the camera infrared or frozen, if exactly one write has been made."""
        if len(toy_camera.writes) != 1:
            return
        if disturbance == "moved":
            toy_camera.scene = create_scene(1)
        else:
            toy_camera.conditions.add(disturbance)

    toy_camera.values["colour"] = 50
    toy_camera.after_write = apply_disturbance_after_first_write
    simulation = start_simulation()
    simulation.run(3)
    assert toy_camera.values == BASELINE_VALUES | {"colour": 50}
    assert not has_learnt_state(simulation)
    undo_event = next(entry.event for entry in simulation.entries if entry.event.kind == EventKind.UNDO)
    assert disturbance in undo_event.reason
    simulation.run(20)
    has_stopped_writing = len(toy_camera.writes) == 2
    assert has_stopped_writing == (disturbance == "frozen")


def test_trial_tolerates_headlight_in_single_frame(start_simulation, toy_camera):
    def add_headlight_to_single_frame():
        """Overexposes only the fifth frame, which is captured for the evaluation of the first trial."""
        toy_camera.conditions = {"dazzled"} if toy_camera.frames == 4 else set()

    toy_camera.before_call = add_headlight_to_single_frame
    simulation = start_simulation()
    assert EventKind.KEPT in collect_event_kinds(simulation, decision_count=3)
    assert has_learnt_state(simulation)


@pytest.mark.parametrize("overlay_conditions", [set(), {"overlaid"}])
def test_frozen_image_restores_baseline(start_simulation, toy_camera, overlay_conditions):
    """A frozen image is reported, the baseline is restored after a delay, and tuning resumes on recovery."""
    toy_camera.conditions = overlay_conditions
    simulation = start_simulation()
    simulation.run(12)
    toy_camera.conditions = overlay_conditions | {"frozen"}
    assert "frozen" in simulation.run(10).reason
    assert toy_camera.values != BASELINE_VALUES
    simulation.run(20)
    assert toy_camera.values == BASELINE_VALUES
    toy_camera.conditions = overlay_conditions
    simulation.run(12)
    assert toy_camera.values != BASELINE_VALUES


def test_noiseless_source_is_not_reported_frozen(start_simulation, toy_camera):
    def reset_frame_count():
        """Makes every frame use the same noise pattern."""
        toy_camera.frames = 0

    toy_camera.before_call = reset_frame_count
    simulation = start_simulation()
    simulation.run(60)
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert EventKind.FAILING not in simulation.list_event_kinds()


def test_covered_lens_restores_baseline_without_further_writes(start_simulation, toy_camera):
    simulation = start_simulation()
    simulation.run(12)
    write_count = len(toy_camera.writes)
    toy_camera.conditions = {"covered"}
    assert "covered" in simulation.run(40).reason
    assert toy_camera.values == BASELINE_VALUES
    assert len(toy_camera.writes) == write_count + 1


@pytest.mark.parametrize("jump_s", [-1e8, 1e8])
def test_clock_jump_preserves_pause_duration(start_simulation, toy_camera, clock, jump_s):
    simulation = start_simulation(pause_s=100)
    simulation.run(1)
    toy_camera.values["sharpness"] = 11
    simulation.run(1)
    clock.wall_offset_s = jump_s
    assert simulation.run(10).kind == EventKind.PAUSED
    simulation.run(12)
    assert toy_camera.writes


@pytest.mark.parametrize("fault", ["none", "clock jump", "power failure"])
def test_write_budget_persists_through_crash_loop(start_simulation, toy_camera, clock, fault):
    simulation = start_simulation()
    for crash_index in range(12):
        simulation.run(3)
        clock.wall_offset_s = 1e6 * crash_index if fault == "clock jump" else 0
        clock.boot_time_s = clock.now_s if fault == "power failure" else 0
        simulation.restart()
    assert MAX_BURST_WRITE_COUNT - 1 <= len(toy_camera.writes) <= MAX_BURST_WRITE_COUNT + 2
    assert toy_camera.values == BASELINE_VALUES
    clock.sleep(4 * 3600)
    simulation.run(3)
    assert toy_camera.values != BASELINE_VALUES


def test_ignored_restore_is_retried_indefinitely_within_budget(start_simulation, toy_camera):
    simulation = start_simulation()
    simulation.run(12)
    toy_camera.conditions.add("ignores writes")
    simulation.restart()
    # This takes one hour, since a failing camera is polled every 20 s instead of every 5 s.
    simulation.run(DECISIONS_PER_HOUR // 4)
    assert len(toy_camera.writes) <= MAX_BURST_WRITE_COUNT + 2 + 4
    toy_camera.conditions = set()
    toy_camera.light = "day"
    simulation.run(DECISIONS_PER_HOUR // 10)
    assert toy_camera.values == BASELINE_VALUES


def test_holding_uses_few_estimates_and_reacts_to_lighting_change(start_simulation, toy_camera):
    """An idle controller makes at most one estimate per two decisions, and keeps a change within three decisions of
    fog.
    """
    toy_camera.light = "day"
    simulation = start_simulation()
    simulation.run(20)
    simulation.estimate_count = 0
    simulation.run(120)
    assert 0 < simulation.estimate_count <= 120 / 2
    toy_camera.light = "fog"
    assert EventKind.KEPT in collect_event_kinds(simulation, decision_count=3)
