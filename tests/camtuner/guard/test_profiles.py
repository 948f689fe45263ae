"""Specific sequences of profile switches and manual edits, each with its expected settings and report."""

import json
import re
import shlex

import pytest

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.times import DAY_S
from camtuner.guard.commands import Guard, IncompleteRestoreError
from camtuner.guard.recovery import create_restore_command
from camtuner.store.camera_state import CameraState
from camtuner.store.commands import Command
from camtuner.store.export import SettingsFile
from camtuner.store.past_settings import find_baseline_at
from tests.camtuner.guard.model_camera import DAY_VALUES, NIGHT_VALUES, ModelCamera
from tests.endurance.toy import SimulatedCrash
from tests.support import WRITE_REASON, create_camera_config

SLOW_SHUTTER_VALUES = DAY_VALUES | {"shutter": "1/6 s"}
"""A night profile that differs from the day profile only in its shutter time."""


class GuardHarness:
    """Drives a `Guard` on a `ModelCamera` as the daemon and the command line do."""

    def __init__(self, camera, store, clock):
        """Stores `camera`, `store` and `clock`, and creates the first `Guard`."""
        self.camera = camera
        self.store = store
        self.clock = clock
        self.restart_process()

    def restart_process(self):
        """Replaces the guard without closing it, as a crash and a restart would."""
        self.guard = Guard(create_camera_config(pause_s=1), self.camera, self.store, self.clock)

    def poll_camera(self):
        """Reads the settings and a frame as the daemon does, advances the clock by 60 s, and returns the writer."""
        writer = self.guard.get_writer()
        writer.poll_camera()
        writer.monitor.observe_frame(self.camera.capture_frame())
        writer.poll_camera()
        self.clock.sleep(60)
        return writer

    def apply_change(self, **values):
        """Polls the camera, writes `values` through the guard, and returns whether the change was applied."""
        return self.poll_camera().apply_change(values, *WRITE_REASON)

    def switch_profile(self):
        """Advances the clock by 60 s, toggles between day and night, and polls the camera."""
        self.clock.sleep(60)
        self.camera.toggle_lighting()
        self.poll_camera()

    def edit_value(self, name, value):
        """Simulates a manual edit of the control `name`, and polls the camera."""
        self.camera.edit_value(name, value)
        self.poll_camera()

    def run_command(self, action, data=b""):
        """Executes the command `action` in a new guard, as the command line does, and returns its message."""
        self.restart_process()
        return self.guard.execute_command(Command("gate", action, data), is_final=True)

    def resolve_ambiguity(self, forget_inactive=False, **values):
        """Runs the `resolve` command with `values`, the user's value for each ambiguous control, and returns its
        message.
        """
        data = json.dumps({"values": values, "forget_inactive": forget_inactive}).encode()
        return self.run_command("resolve", data)

    def run_before_read_back(self, action):
        """Installs a camera hook that calls `action` once, between the next write and the reading that follows it."""
        calls = []

        def record_call(call):
            """Records the name of the camera `call`, and calls `action` at the read that follows the first write."""
            calls.append(call)
            if calls[-2:] == ["write", "read"] and calls.count("write") == 1:
                action()

        self.camera.before_call = record_call

    def switch_to_night_before_write(self):
        """Makes the camera activate its night profile immediately before it applies the next write."""

        def switch_on_write(call):
            """Switches the camera from day to night if `call` is "write"."""
            if call == "write" and not self.camera.is_night:
                self.camera.toggle_lighting()

        self.camera.before_call = switch_on_write

    def is_status_failing(self):
        """Returns whether `camtuner status` would report the camera as failing."""
        record = self.store.list_records()[0]
        return CameraState.from_store(create_camera_config(), record, self.store, None).is_failing


@pytest.fixture
def create_harness(store, clock):
    """A function that creates a `GuardHarness`. Without `night_values`, its camera has only a day profile."""

    def create_with_profiles(night_values=None, **options):
        """Returns a `GuardHarness` whose camera has a day profile, and a night profile if `night_values` is given."""
        profiles = {"day": DAY_VALUES} | ({"night": night_values} if night_values else {})
        return GuardHarness(ModelCamera(profiles, **options), store, clock)

    return create_with_profiles


@pytest.mark.parametrize("detection_option", ["has_infrared", "has_signature"])
def test_single_tuned_value_is_restored_after_months_in_inactive_profile(create_harness, clock, detection_option):
    harness = create_harness(SLOW_SHUTTER_VALUES, **{detection_option: True})
    harness.apply_change(shutter="1/25 s")
    harness.switch_profile()
    with pytest.raises(IncompleteRestoreError, match="inactive one may still hold camtuner's shutter 1/25 s"):
        harness.run_command("restore")
    assert harness.is_status_failing()
    clock.sleep(200 * DAY_S)
    harness.camera.toggle_lighting()
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values
    assert not harness.is_status_failing()


@pytest.mark.parametrize("night_values", [None, SLOW_SHUTTER_VALUES], ids=["edits", "switches"])
def test_indistinguishable_histories_keep_both_candidates(create_harness, night_values):
    """If two edits and two profile switches would give the same readings, `restore` fails and names both possible
    baselines.

    Tuning is blocked, and `resolve` restores the user's values.
    """
    harness = create_harness(night_values)
    harness.apply_change(shutter="1/25 s")
    for shutter in ("1/6 s", "1/25 s"):
        if night_values:
            harness.switch_profile()
        else:
            harness.edit_value("shutter", shutter)
    with pytest.raises(IncompleteRestoreError, match=r"shutter=1/12.*shutter=1/25"):
        harness.run_command("restore")
    assert harness.camera.active_values["shutter"] == "1/25 s"
    assert not harness.apply_change(contrast=70)
    user_shutter = harness.camera.user_values["day"]["shutter"]
    harness.resolve_ambiguity(forget_inactive=night_values is None, shutter=user_shutter)
    assert harness.camera.values == harness.camera.user_values
    assert not harness.is_status_failing()


def create_ambiguous_contrast(create_harness):
    """Returns a harness in which the user has changed a tuned contrast of 90 to 12, and then back to 90."""
    harness = create_harness()
    harness.apply_change(contrast=90)
    harness.edit_value("contrast", 12)
    harness.edit_value("contrast", 90)
    return harness


@pytest.mark.parametrize("contrasts", [(12, 90), (12, 90) * 5, (12, 50, 12, 90, 50, 90)])
def test_repeated_edits_keep_baseline_ambiguous(create_harness, contrasts):
    harness = create_ambiguous_contrast(create_harness)
    for contrast in contrasts:
        harness.restart_process()
        harness.edit_value("contrast", contrast)
    with pytest.raises(IncompleteRestoreError, match="cannot tell whether your contrast"):
        harness.run_command("restore")
    assert harness.camera.active_values["contrast"] == 90


def test_edits_to_earlier_baseline_and_tuned_value_are_ambiguous(create_harness):
    """Both edits also fit a switch between two profiles, and no control is ambiguous before the second."""
    harness = create_harness()
    harness.poll_camera()
    harness.edit_value("contrast", 12)
    assert harness.apply_change(contrast=90)
    harness.edit_value("contrast", DAY_VALUES["contrast"])
    harness.edit_value("contrast", 90)
    with pytest.raises(IncompleteRestoreError, match="cannot tell whether your contrast"):
        harness.run_command("restore")
    assert harness.camera.active_values["contrast"] == 90


def test_ambiguity_persists_across_tuning(create_harness):
    harness = create_ambiguous_contrast(create_harness)
    harness.edit_value("contrast", 12)
    assert harness.apply_change(contrast=70)
    harness.edit_value("contrast", 90)
    with pytest.raises(IncompleteRestoreError, match="cannot tell whether your contrast"):
        harness.run_command("restore")
    assert harness.camera.active_values["contrast"] == 90


def test_ambiguity_persists_after_forget_inactive(create_harness):
    harness = create_ambiguous_contrast(create_harness)
    harness.edit_value("contrast", 12)
    harness.resolve_ambiguity(forget_inactive=True)
    for contrast in (90, 12, 90):
        harness.edit_value("contrast", contrast)
    harness.guard.restore_baseline(*WRITE_REASON)
    assert harness.camera.active_values["contrast"] == 90


def test_repeated_switches_are_ambiguous_until_resolved(create_harness):
    """Switches that read like repeated edits need one `resolve`. Later switches are then recognised."""
    harness = create_harness(SLOW_SHUTTER_VALUES)
    harness.apply_change(shutter="1/25 s")
    for _ in range(4):
        harness.switch_profile()
    harness.resolve_ambiguity(shutter="1/12")
    assert harness.apply_change(shutter="1/25 s")
    for _ in range(2):
        harness.switch_profile()
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


def test_infrared_evidence_ends_ambiguity(create_harness):
    harness = create_harness(SLOW_SHUTTER_VALUES)
    harness.apply_change(shutter="1/25 s")
    for _ in range(2):
        harness.switch_profile()
    assert "shutter" in harness.poll_camera().ownership.ambiguous_controls
    harness.camera.has_infrared = True
    for _ in range(2):
        harness.camera.toggle_lighting()
        harness.poll_camera()
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


def test_partial_edit_is_not_ambiguous(create_harness):
    """After the user edits one of two tuned controls, `restore` succeeds and keeps that edit."""
    harness = create_harness()
    harness.apply_change(shutter="1/25 s", contrast=70)
    harness.edit_value("shutter", "1/100 s")
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


def test_tuned_values_copied_after_restore_become_baseline(create_harness):
    harness = create_harness(has_infrared=True)
    harness.apply_change(shutter="1/25 s", contrast=70)
    harness.switch_profile()
    harness.run_command("restore")
    harness.camera.edit_value("shutter", "1/25 s")
    harness.camera.edit_value("contrast", 70)
    harness.restart_process()
    assert harness.poll_camera().ownership.baseline == harness.camera.user_values["day"]
    assert not harness.is_status_failing()


def test_forget_inactive_clears_failing_status(create_harness):
    harness = create_harness()
    harness.apply_change(shutter="1/25 s")
    harness.edit_value("shutter", "1/6 s")
    assert harness.is_status_failing()
    harness.resolve_ambiguity(forget_inactive=True)
    assert not harness.is_status_failing()


@pytest.mark.parametrize(
    ("values", "message"), [({"contrast": "70"}, "not in doubt"), ({"shutter": "1/7"}, "cannot take a shutter")]
)
def test_resolve_rejects_invalid_value(create_harness, values, message):
    harness = create_harness()
    harness.apply_change(shutter="1/25 s")
    harness.edit_value("shutter", "1/6 s")
    harness.edit_value("shutter", "1/25 s")
    with pytest.raises(InvalidInputError, match=message):
        harness.resolve_ambiguity(**values)


def test_restore_of_equal_profiles_completes(create_harness):
    """With identical day and night baselines, `restore` succeeds after two switches, and the status is not failing."""
    harness = create_harness(DAY_VALUES, has_infrared=True)
    harness.apply_change(contrast=70)
    harness.switch_profile()
    harness.switch_profile()
    harness.run_command("restore")
    assert not harness.is_status_failing()


def test_writer_keeps_profiles_distinct(create_harness):
    """A contrast of 70 is written as 69 in the night profile, because the day profile already holds 70."""
    harness = create_harness(DAY_VALUES, has_infrared=True)
    harness.apply_change(contrast=70)
    harness.switch_profile()
    harness.apply_change(contrast=70)
    assert harness.camera.values["night"]["contrast"] == 69


def test_writer_disallows_shutter_values_of_inactive_profile(create_harness):
    harness = create_harness(SLOW_SHUTTER_VALUES, has_infrared=True)
    harness.apply_change(shutter="1/25 s")
    harness.switch_profile()
    writer = harness.poll_camera()
    allowed_times = [time for time in ("1/12 s", "1/25 s", "1/50 s") if writer.is_allowed("shutter", time)]
    assert allowed_times == ["1/50 s"]


@pytest.mark.parametrize(("name", "value"), [("brightness", 77), ("brightness", 50), ("contrast", 72)])
def test_edit_during_write_is_preserved(create_harness, name, value):
    harness = create_harness()
    harness.edit_value("colour", 50)
    harness.run_before_read_back(lambda: harness.camera.edit_value(name, value))
    assert not harness.apply_change(contrast=90)
    assert harness.poll_camera().ownership.baseline_candidates[name] == (value,)
    harness.guard.restore_baseline(*WRITE_REASON)
    assert harness.camera.values == harness.camera.user_values


def test_probe_identifies_reset_of_one_control(create_harness):
    """On a camera that resets omitted controls, the reset is not taken for a manual edit, so `restore` reverts it."""
    harness = create_harness(resets_omitted_controls=True)
    harness.edit_value("colour", 50)
    harness.apply_change(contrast=90)
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


def test_probe_identifies_clamping_once(create_harness):
    """A clamped contrast is not taken for a manual edit, so `restore` reverts it, and the same write later succeeds."""
    harness = create_harness()
    apply_write = harness.camera.apply_write
    harness.camera.apply_write = lambda values: apply_write(values | {"contrast": min(values["contrast"], 72)})
    harness.apply_change(contrast=90)
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values
    assert harness.apply_change(contrast=90)


def test_write_to_unread_profile_is_reported(create_harness):
    """If a write reaches a profile that was never read, `restore` raises `IncompleteRestoreError`, and `resolve`
    repairs it.
    """
    harness = create_harness(NIGHT_VALUES)
    harness.switch_to_night_before_write()
    harness.apply_change(contrast=70)
    with pytest.raises(IncompleteRestoreError, match="before camtuner had read your value"):
        harness.run_command("restore")
    harness.resolve_ambiguity(contrast="35")
    assert harness.camera.values == harness.camera.user_values


def test_restore_into_other_profile_is_reported(create_harness):
    """If the profile switches just before a restore's write, `IncompleteRestoreError` names the overwritten night
    value.
    """
    harness = create_harness(SLOW_SHUTTER_VALUES, has_infrared=True)
    harness.switch_profile()
    harness.switch_profile()
    harness.apply_change(shutter="1/25 s")
    harness.switch_to_night_before_write()
    with pytest.raises(IncompleteRestoreError, match="shutter=1/6"):
        harness.run_command("restore")


def test_earlier_baseline_is_not_applied_to_other_profile(create_harness, store, clock):
    harness = create_harness(NIGHT_VALUES, has_infrared=True)
    harness.apply_change(contrast=70)
    day_time_s = clock.now()
    harness.switch_profile()
    assert find_baseline_at(store, store.list_records()[0], day_time_s) == DAY_VALUES
    with pytest.raises(CamtunerError, match="profile that is not active"):
        harness.guard.execute_command(create_restore_command(store, create_camera_config(), False, day_time_s))
    harness.edit_value("colour", 25)
    with pytest.raises(IncompleteRestoreError):
        harness.run_command("restore first")
    assert harness.camera.active_values == NIGHT_VALUES


def test_first_baseline_is_not_applied_after_switch_without_infrared(create_harness):
    harness = create_harness(NIGHT_VALUES)
    harness.apply_change(contrast=70)
    harness.camera.toggle_lighting()
    with pytest.raises(CamtunerError, match="profile that is not active"):
        harness.run_command("restore first")
    assert harness.camera.active_values == NIGHT_VALUES


def test_edit_across_unobserved_lighting_change_is_not_treated_as_switch(create_harness):
    harness = create_harness(has_infrared=True)
    harness.apply_change(shutter="1/25 s")
    harness.camera.toggle_lighting()
    harness.camera.edit_value("brightness", 60)
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values
    harness.run_command("restore first")
    assert harness.camera.active_values == DAY_VALUES


def test_edit_to_earlier_tuned_value_after_lighting_change_is_kept(create_harness, clock):
    harness = create_harness(has_infrared=True)
    harness.apply_change(shutter="1/50 s")
    harness.edit_value("shutter", "1/6 s")
    harness.switch_profile()
    clock.sleep(-50)  # The edit follows the change of lighting by 10 s.
    harness.camera.edit_value("shutter", "1/50 s")
    with pytest.raises(IncompleteRestoreError):
        harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


def test_forgotten_profile_is_restored_after_reactivation(create_harness):
    """`forget_inactive` clears the failing status, but the tuned profile is still restored when it is active again."""
    harness = create_harness(NIGHT_VALUES, has_infrared=True)
    harness.apply_change(contrast=70, shutter="1/25 s")
    harness.switch_profile()
    harness.resolve_ambiguity(forget_inactive=True)
    assert not harness.is_status_failing()
    harness.camera.toggle_lighting()
    harness.run_command("restore")
    assert harness.camera.values == harness.camera.user_values


@pytest.mark.parametrize("has_infrared", [False, True], ids=["colour at export", "infrared at export"])
def test_import_prefers_matching_values_to_lighting(create_harness, store, has_infrared):
    """A settings import identifies the active profile by its values, even if the infrared mode differs from the
    export's.
    """
    harness = create_harness(NIGHT_VALUES, has_infrared=has_infrared)
    harness.poll_camera()
    harness.switch_profile()
    exported_data = SettingsFile.from_records(store.list_records()).model_dump_json().encode()
    for path in store.directory.path.glob("camera-*"):
        path.unlink()
    harness.camera.has_infrared = False
    for _ in range(2):
        harness.run_command("import settings", exported_data)
        harness.camera.toggle_lighting()
    assert harness.camera.values == harness.camera.user_values


def test_import_selects_active_profile(create_harness, store):
    """Without stored records, each settings import restores the active profile and mentions the other one."""
    harness = create_harness(NIGHT_VALUES, has_infrared=True)
    harness.apply_change(contrast=70)
    harness.switch_profile()
    harness.apply_change(contrast=90)
    exported_data = SettingsFile.from_records(store.list_records()).model_dump_json().encode()
    for path in store.directory.path.glob("camera-*"):
        path.unlink()
    for _ in range(2):
        harness.camera.toggle_lighting()
        assert "another profile" in harness.run_command("import settings", exported_data)
    assert harness.camera.values == harness.camera.user_values


def test_import_is_rejected_if_profile_switches_during_snapshot(create_harness, store):
    harness = create_harness(NIGHT_VALUES, has_infrared=True)
    harness.switch_profile()
    exported_data = SettingsFile.from_records(store.list_records()).model_dump_json().encode()

    def switch_on_snapshot(call):
        """Switches the camera from night to day if `call` is "snapshot"."""
        if call == "snapshot" and harness.camera.is_night:
            harness.camera.toggle_lighting()

    harness.camera.before_call = switch_on_snapshot
    with pytest.raises(CamtunerError, match="changed during the import"):
        harness.guard.execute_command(Command("gate", "import settings", exported_data))
    assert harness.camera.applied_writes == []


def create_identical_profiles(store, clock):
    """Returns a harness whose profiles read alike, because the active night profile holds a tuned shutter time.

    The write of that value gets no response, and the user's next edit removes the only other difference.
    """
    day_values = DAY_VALUES | {"brightness": 20, "shutter": "1/25 s"}
    harness = GuardHarness(ModelCamera({"day": day_values, "night": SLOW_SHUTTER_VALUES}), store, clock)
    harness.poll_camera()
    harness.switch_profile()
    harness.camera.write_fault = "lost response"
    with pytest.raises(CamtunerError, match="No response"):
        harness.apply_change(shutter="1/25 s")
    harness.edit_value("brightness", 20)
    assert harness.camera.values["night"] == harness.camera.values["day"]
    return harness


def test_resolve_restores_identical_profile(store, clock):
    harness = create_identical_profiles(store, clock)
    with pytest.raises(IncompleteRestoreError, match="cannot tell whether your shutter"):
        harness.run_command("restore")
    harness.resolve_ambiguity(shutter="1/6")
    assert harness.camera.values == harness.camera.user_values


def test_resolve_accepts_printed_annotated_value(store, clock):
    automatic_shutter = "1/3 s (auto, 40 ms)"
    harness = GuardHarness(ModelCamera({"day": DAY_VALUES | {"shutter": automatic_shutter}}), store, clock)
    harness.apply_change(shutter="1/25 s")
    harness.edit_value("shutter", automatic_shutter)
    harness.edit_value("shutter", "1/25 s")
    with pytest.raises(IncompleteRestoreError) as error:
        harness.run_command("restore")
    command = re.search(r"If yours is automatic, run `(.*?)`", str(error.value))[1]
    name, _, value_text = shlex.split(command)[-1].partition("=")
    harness.resolve_ambiguity(**{name: value_text})
    assert harness.camera.active_values["shutter"] == automatic_shutter


def test_resolve_in_untuned_identical_profile_keeps_baseline_of_tuned_profile(store, clock):
    harness = create_identical_profiles(store, clock)
    harness.switch_profile()
    with pytest.raises(IncompleteRestoreError, match="asks again until their settings differ"):
        harness.resolve_ambiguity(shutter="1/25")
    assert harness.camera.values["day"] == harness.camera.user_values["day"]

    harness.switch_profile()
    harness.resolve_ambiguity(shutter="1/6")
    assert harness.camera.values == harness.camera.user_values


def test_restore_reverts_overdue_write_in_inactive_profile(store, clock):
    camera = ModelCamera({"day": DAY_VALUES, "night": NIGHT_VALUES}, has_infrared=True)
    harness = GuardHarness(camera, store, clock)
    camera.write_fault = "lost response"
    with pytest.raises(CamtunerError, match="No response"):
        harness.apply_change(brightness=80)
    harness.switch_profile()
    clock.sleep(DAY_S)
    with pytest.raises(IncompleteRestoreError, match="inactive one may still hold"):
        harness.run_command("restore")

    harness.switch_profile()
    harness.run_command("restore")
    assert camera.values == camera.user_values


def test_late_write_is_recognised_if_other_profile_has_same_tuned_value(create_harness, clock):
    """An unread write of brightness 20 reaches the day profile, and the night profile is later tuned to 20 too."""
    harness = create_harness(NIGHT_VALUES)
    camera = harness.camera
    camera.write_fault = "late"
    with pytest.raises(CamtunerError, match="No response"):
        harness.apply_change(brightness=20)
    harness.poll_camera()
    camera.apply_write(camera.late_write)
    harness.switch_profile()
    clock.sleep(DAY_S)
    harness.edit_value("colour", DAY_VALUES["colour"])
    assert harness.apply_change(brightness=20, shutter="1/12 s")
    harness.switch_profile()
    with pytest.raises(IncompleteRestoreError):
        harness.run_command("restore")
    assert camera.values["day"]["shutter"] == DAY_VALUES["shutter"]


def test_acknowledgement_survives_crash_before_read_back(create_harness):
    """The restore resends contrast 70 unchanged. It is then not in flight, so an edit to 70 at night is kept."""
    harness = create_harness(NIGHT_VALUES, resets_omitted_controls=True)
    harness.apply_change(brightness=20)
    harness.edit_value("contrast", 70)

    def raise_crash():
        """Raises `SimulatedCrash`."""
        raise SimulatedCrash

    harness.run_before_read_back(raise_crash)
    with pytest.raises(SimulatedCrash):
        harness.run_command("restore")
    harness.camera.before_call = lambda call: None
    harness.restart_process()
    harness.poll_camera()
    harness.switch_profile()
    harness.edit_value("contrast", 70)
    assert 70 in harness.poll_camera().ownership.baseline_candidates["contrast"]
