"""An audit's rejections, their remedies, and its message about the final settings, on a simulated clock."""

import re
from dataclasses import replace

import pytest

from camtuner.config.tuning import TUNING
from camtuner.control.memory import WriteGroup
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.errors import CamtunerError
from camtuner.core.events import EventKind, ReasonCode
from camtuner.daemon.audit_lease import AuditState, AuditStep
from camtuner.daemon.audit_rejections import format_wait
from camtuner.guard.budget import MAX_BURST_WRITE_COUNT, WriteBudget
from camtuner.guard.write_failures import record_failed_write
from camtuner.store.commands import Command
from camtuner.store.records import INDEFINITE_PAUSE_REASONS
from camtuner.tools.audit.blocks import tune_until_settled
from tests.support import Simulation
from virtual_camera.imaging.weather import WEATHERS


class AuditedSimulation(Simulation):
    """A simulation with the requests of an audit."""

    def send_step(self, step_name):
        """Executes the audit step `step_name`, and returns the daemon's answer."""
        data = AuditStep(audit="one", name=step_name).model_dump_json().encode()
        return self.session.execute_command(Command(self.config.name, "audit", data))

    def request_step(self, step_name):
        """Executes the audit step `step_name` and then one poll, as a worker does. Returns the `AuditState`."""
        state = AuditState.model_validate_json(self.send_step(step_name))
        self.clock.sleep(min(self.session.run_poll(1), 1))
        return state

    def tune_for_audit(self):
        """Begins an audit, and returns the `AuditState` after its tuning."""
        self.send_step("begin")
        return tune_until_settled(self.request_step, self.config, self.clock)

    def get_rejection_message(self):
        """Begins an audit whose tuning must fail, releases the camera as the command does, and returns the message."""
        with pytest.raises(CamtunerError) as error_info:
            self.tune_for_audit()
        self.send_step("return")
        self.send_step("query")
        return str(error_info.value)

    def set_remaining_writes(self, write_count):
        """Charges the write budget so that at most `write_count` writes remain."""
        saver = self.session.guard.get_writer().saver
        budget = WriteBudget(self.config.writes_per_day)
        budget_record = budget.charge_writes(saver.record.budget, saver.time_s, MAX_BURST_WRITE_COUNT - write_count)
        saver.record = replace(saver.record, budget=budget_record)


def parse_wait_s(message):
    """Returns the time in seconds after which `message` says to run the audit again."""
    amount, unit = re.search(r"again (?:in|after) ([\d.]+) (min|h)", message).groups()
    return float(amount) * {"min": 60, "h": 3600}[unit]


@pytest.fixture
def create_simulation(camera, store, clock):
    """A function that returns an `AuditedSimulation` at night. It observes, unless its options say otherwise."""
    camera.virtual.weather = WEATHERS["night"]
    return lambda **options: AuditedSimulation(camera, store, clock, **{"mode": "observe"} | options)


def test_manual_change_names_resume_in_both_rejections(create_simulation, camera):
    simulation = create_simulation()
    simulation.send_step("begin")
    camera.virtual.settings = camera.virtual.settings._replace(colour=13)
    expected_pattern = "changed colour.*paused for another 30 min.*`camtuner resume`"
    for step_name in ("owner", "end", "begin"):
        with pytest.raises(CamtunerError, match=expected_pattern):
            simulation.send_step(step_name)
    simulation.send_command("resume")
    assert simulation.tune_for_audit().settled


@pytest.mark.parametrize("code", INDEFINITE_PAUSE_REASONS)
def test_indefinite_pause_names_cause_and_resume(create_simulation, code):
    simulation = create_simulation()
    simulation.send_step("begin")
    simulation.session.guard.pause_tuning(code)
    for step_name in ("end", "begin"):
        with pytest.raises(CamtunerError, match="`camtuner resume`") as error_info:
            simulation.send_step(step_name)
        assert INDEFINITE_PAUSE_REASONS[code] in str(error_info.value)
        assert "Somebody else" not in str(error_info.value)
    simulation.send_command("resume")
    assert not simulation.request_step("begin").is_left_tuned


@pytest.mark.parametrize("action", ["pause", "restore"])
def test_aborted_audit_names_command_and_resume(create_simulation, action):
    simulation = create_simulation()
    simulation.send_step("begin")
    simulation.send_command(action)
    with pytest.raises(CamtunerError, match=f"the command `{action}`.*`camtuner resume`"):
        simulation.send_step("hold")
    assert simulation.send_step("query").startswith("Your settings are back.")


@pytest.mark.parametrize("remaining_write_count", [0, 5])
def test_low_budget_is_refused_before_any_write_until_stated_time(create_simulation, camera, remaining_write_count):
    simulation = create_simulation()
    simulation.set_remaining_writes(remaining_write_count)
    message = simulation.get_rejection_message()
    assert "write budget" in message
    assert camera.writes == []
    simulation.clock.sleep(parse_wait_s(message))
    assert simulation.tune_for_audit().change


def test_audit_rejects_search_interrupted_by_budget(create_simulation, camera):
    simulation = create_simulation(mode="tune")
    camera.virtual.weather = WEATHERS["fog"]
    simulation.set_remaining_writes(2)
    assert "write budget" in simulation.get_rejection_message()
    assert EventKind.KEPT in simulation.list_event_kinds()
    assert ReasonCode.AUDIT not in {entry.event.code for entry in simulation.entries if entry.event.new}


def test_finished_tuning_is_compared_with_spent_budget(create_simulation):
    simulation = create_simulation(mode="tune")
    simulation.run(15)
    simulation.set_remaining_writes(0)
    assert simulation.tune_for_audit().change


def test_paper_policy_is_compared_after_timeout(create_simulation, monkeypatch):
    monkeypatch.setattr("camtuner.tools.audit.blocks.TUNING_TIMEOUT_S", 10)
    simulation = create_simulation(policy="paper", writes_per_day=86400)
    assert not simulation.tune_for_audit().settled


def test_audit_accepts_search_at_trial_limit(create_simulation, camera):
    camera.virtual.weather = WEATHERS["fog"]
    state = create_simulation().tune_for_audit()
    assert state.reason == "The trial or write limit for this lighting is reached."
    assert state.settled


def test_placebo_ignores_spent_budget(create_simulation):
    simulation = create_simulation()
    simulation.set_remaining_writes(0)
    simulation.send_step("begin")
    assert not simulation.request_step("owner").is_left_tuned


def test_write_limit_of_lighting_is_refused_until_resume(create_simulation):
    simulation = create_simulation()
    simulation.run(5)
    time_s = simulation.session.guard.get_writer().saver.time_s
    lighting_record = simulation.session.learning.memory.records[0]
    lighting_record.writes += [(time_s, WriteGroup.IMAGE)] * (TUNING.max_group_write_count - 2)
    assert "`camtuner resume`, which resets that limit" in simulation.get_rejection_message()
    simulation.send_command("resume")
    assert simulation.tune_for_audit().change


@pytest.mark.parametrize("locked", [[], ["shutter"]])
def test_refused_control_blocks_audit_unless_locked(create_simulation, camera, locked):
    simulation = create_simulation(locked=locked)
    saver = simulation.session.guard.get_writer().saver
    old_budget = replace(saver.record.budget, failure_counts={"shutter": 1})
    saver.record = replace(saver.record, budget=record_failed_write(old_budget, old_budget, "shutter", saver.time_s))
    if not locked:
        message = simulation.get_rejection_message()
        assert "did not take a change of shutter" in message
        assert camera.writes == []
        simulation.clock.sleep(parse_wait_s(message))
    assert simulation.tune_for_audit().change


def test_search_restricted_by_recent_lighting_is_refused(create_simulation, camera):
    simulation = create_simulation(mode="tune")
    camera.virtual.weather = WEATHERS["clear"]
    simulation.run(6)
    camera.virtual.weather = WEATHERS["night"]
    simulation.run(3)
    message = simulation.get_rejection_message()
    assert "The light changed recently" in message
    simulation.clock.sleep(parse_wait_s(message))
    assert simulation.tune_for_audit().change


def test_tuning_timeout_is_refused_with_latest_reason(create_simulation):
    simulation = create_simulation()
    simulation.send_step("begin")

    def request_step_slowly(step_name):
        """Sends `step_name`, and then advances the clock by 100 s, as on an overloaded host."""
        state = simulation.request_step(step_name)
        simulation.clock.sleep(100)
        return state

    with pytest.raises(CamtunerError, match=r"did not finish in 3 min.*last state: Waits.*run the audit again"):
        tune_until_settled(request_step_slowly, simulation.config, simulation.clock)


def test_schedule_block_error_names_configuration_keys(create_simulation):
    message = create_simulation(conditions=["fog"]).get_rejection_message()
    assert "tune only for fog" in message
    assert "remove `hours` and `conditions`" in message


@pytest.mark.parametrize(
    ("mode", "expected_text", "is_tuned_again"),
    [("tune", "daemon resumes tuning at once", True), ("observe", "only observes this camera", False)],
)
def test_message_after_interruption_matches_daemon_behaviour(
    create_simulation, camera, mode, expected_text, is_tuned_again
):
    simulation = create_simulation(mode=mode)
    simulation.tune_for_audit()
    simulation.send_step("end")
    assert expected_text in simulation.send_step("query")
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT
    simulation.run(8)
    assert (camera.virtual.settings != NEUTRAL_ADJUSTMENT) == is_tuned_again


def test_message_after_interruption_reports_pause(create_simulation):
    simulation = create_simulation(mode="tune")
    simulation.send_step("begin")
    simulation.session.guard.pause_tuning(ReasonCode.PAUSE_REQUESTED)
    simulation.send_command("restore")
    assert simulation.send_step("query") == "Your settings are back. The daemon is paused until `camtuner resume`."


def test_unreachable_camera_is_not_reported_as_restored(create_simulation, camera):
    simulation = create_simulation()
    simulation.tune_for_audit()
    camera.failing = {"identify", "read", "write"}
    with pytest.raises(CamtunerError):
        simulation.send_step("end")
    message = simulation.send_step("query")
    assert message.startswith("Your settings are not back yet.")
    assert message.endswith("The daemon restores them as soon as it can.")
    camera.failing = set()
    simulation.run(1)
    assert camera.virtual.settings == NEUTRAL_ADJUSTMENT


@pytest.mark.parametrize(("wait_s", "expected_text"), [(1, "1 min"), (61, "2 min"), (3601, "1.1 h")])
def test_wait_is_rounded_up(wait_s, expected_text):
    assert format_wait(wait_s) == expected_text
