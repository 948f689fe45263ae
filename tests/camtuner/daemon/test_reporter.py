"""Deduplication of the decisions that the daemon journals."""

import numpy as np
import pytest

from camtuner.cameras.base import CameraError
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.daemon.context import CameraContext
from camtuner.daemon.reporter import DecisionReporter
from camtuner.store.status import UNASSESSED, Assessment
from tests.endurance.toy import ToyCamera, estimate_toy_quality
from tests.support import create_camera_config


@pytest.fixture
def entries():
    """Returns an empty list, in which the `reporter` fixture collects journal entries."""
    return []


@pytest.fixture
def reporter(store, clock, entries):
    """Returns a `DecisionReporter` for a toy camera, which appends each journal entry to `entries`."""
    rng = np.random.default_rng(0)
    context = CameraContext(
        create_camera_config(), ToyCamera(), estimate_toy_quality, store, clock, rng, entries.append
    )
    return DecisionReporter(context)


def report_network_error(reporter, underlying_error, message):
    """Reports a `CameraError` that is raised from one source line, whatever `underlying_error` caused it."""
    try:
        try:
            raise underlying_error
        except OSError:
            raise CameraError(message) from None
    except CameraError as error:
        reporter.report_decision(Event(EventKind.FAILING, ReasonCode.FAULT, message), None, None, UNASSESSED, error)


def list_reasons(entries):
    """Returns the reason text of each of the journal `entries`."""
    return [entry.event.reason for entry in entries]


def test_same_reason_code_is_journalled_once_despite_wording(reporter, entries):
    for reason in ("Paused for one minute.", "Paused for a few more seconds."):
        reporter.report_decision(Event(EventKind.PAUSED, ReasonCode.PAUSE_REQUESTED, reason), None, None, UNASSESSED)
    assert list_reasons(entries) == ["Paused for one minute."]


def test_new_reason_code_is_journalled_despite_equal_wording(reporter, entries):
    codes = [ReasonCode.NO_GAIN, ReasonCode.WRITE_LIMIT]
    for code in codes:
        reporter.report_decision(Event(EventKind.HOLDING, code, "Holding."), None, None, UNASSESSED)
    assert [entry.event.code for entry in entries] == codes


def test_failure_is_journalled_once_per_cause(reporter, entries):
    report_network_error(reporter, TimeoutError(), "No answer for 5 s.")
    report_network_error(reporter, TimeoutError(), "No answer for ten seconds.")
    report_network_error(reporter, ConnectionRefusedError(), "Connection refused.")
    assert list_reasons(entries) == ["No answer for 5 s.", "Connection refused."]


def test_identical_failure_is_journalled_once_despite_different_origins(reporter, entries):
    report_network_error(reporter, TimeoutError(), "No answer.")
    report_network_error(reporter, ConnectionResetError(), "No answer.")
    assert list_reasons(entries) == ["No answer."]


def test_proposal_is_journalled_once_per_lighting_condition(reporter, entries):
    for condition in ("fog", "fog", "night"):
        event = Event(EventKind.WOULD_WRITE, ReasonCode.EXPECTED_GAIN, condition)
        reporter.report_decision(event, None, None, Assessment(condition))
    assert list_reasons(entries) == ["fog", "night"]
