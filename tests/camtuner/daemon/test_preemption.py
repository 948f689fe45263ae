"""How a user command pre-empts a decision in progress, in a single session and in a fleet of worker threads."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from camtuner.agent.policy_store import PolicyStore
from camtuner.core.events import EventKind
from camtuner.daemon import worker
from camtuner.daemon.context import CameraContext
from camtuner.daemon.fleet import Fleet
from camtuner.daemon.scheduler import PERMIT_COUNT, Scheduler
from camtuner.daemon.search_semaphore import PreemptedError, SearchPermit
from camtuner.daemon.wiring import WorkerPlan
from camtuner.store import Store
from camtuner.store.commands import Command, execute_commands, get_pending_actions
from tests.endurance.toy import BASELINE_VALUES, ToyCamera, estimate_toy_quality
from tests.support import create_camera_config, wait_until

CAMERA_OPTIONS = {"analytics": ["exposure.onnx"], "settle_s": 0, "locked": ["colour", "sharpness"]}
MAX_POLL_COUNT = 30


class PreemptedSession:
    """A session on a simulated clock that is pre-empted before each estimate for which `should_preempt` is true."""

    def __init__(self, store, clock, should_preempt):
        """Creates a toy camera and its session, with an estimator that checks `should_preempt` before each call."""
        self.camera = ToyCamera()
        self.event_kinds = []
        self._clock = clock
        self._should_preempt = should_preempt
        self._scheduler = Scheduler()
        config = create_camera_config(**CAMERA_OPTIONS)
        rng = np.random.default_rng(0)
        context = CameraContext(config, self.camera, estimate_toy_quality, store, clock, rng, self._record_event_kind)
        self._permit = SearchPermit(self._scheduler, context)
        self._scheduled_estimate = self._permit.context.estimate
        self._permit.context = replace(self._permit.context, estimate=self._estimate_with_preemption)
        self.session = worker.create_session(self._permit)

    def poll_until_preempted(self):
        """Polls the session. Returns True once it is pre-empted, or False if it becomes idle first.

        It clears the pending command after a pre-emption, and raises `AssertionError` after `MAX_POLL_COUNT` polls.
        """
        for _ in range(MAX_POLL_COUNT):
            try:
                self._clock.sleep(self.session.run_poll(5))
            except PreemptedError:
                self._scheduler.pending_commands.remove_camera("gate")
                return True
            finally:
                self._permit.finish_poll()
            if self.event_kinds[-1] in (EventKind.HOLDING, EventKind.PAUSED, EventKind.WOULD_WRITE):
                return False
        raise AssertionError(f"The session is not idle after {MAX_POLL_COUNT} polls: {self.event_kinds}")

    def _estimate_with_preemption(self, views):
        """Signals a pending command if `should_preempt` is true, and then calls the scheduled estimator."""
        if self._should_preempt(self):
            self._scheduler.preempt_cameras(["gate"])
        return self._scheduled_estimate(views)

    def _record_event_kind(self, entry):
        """Appends the event kind of the journal `entry` to `event_kinds`."""
        self.event_kinds.append(entry.event.kind)


def create_preemption_trigger(estimate_index, last_kind):
    """Returns a `should_preempt` predicate that is true for exactly one estimate.

    `estimate_index` counts only the estimates that are made while the last journal entry has the kind `last_kind`.
    """
    estimate_indices = itertools.count()
    return lambda simulation: simulation.event_kinds[-1] == last_kind and next(estimate_indices) == estimate_index


@pytest.mark.parametrize(
    ("estimate_index", "last_kind"), [(10, EventKind.SAVED), (0, EventKind.WRITE)], ids=["search", "trial"]
)
def test_tuning_completes_after_preemption(store, clock, estimate_index, last_kind):
    simulation = PreemptedSession(store, clock, create_preemption_trigger(estimate_index, last_kind))
    assert simulation.poll_until_preempted()
    assert not simulation.poll_until_preempted()
    assert simulation.event_kinds[-1] == EventKind.HOLDING
    write_count = simulation.event_kinds.count(EventKind.WRITE)
    assert write_count > 0
    assert simulation.event_kinds.count(EventKind.KEPT) == write_count
    assert EventKind.FAILING not in simulation.event_kinds


def test_repeated_evaluation_counts_gain_once(tmp_path, clock):
    """A trial that is pre-empted and evaluated again reports the same total gain as an uninterrupted run.

    The second trial's gain is added to the first's, so the test pre-empts the last estimate before that addition.
    """

    def run_tuning(preempted_index):
        """Tunes until idle, pre-empting the second trial's estimate at `preempted_index`, if that is not None.

        Returns the reported gain and the index of that trial's last estimate.
        """
        estimate_indices = []

        def should_preempt(simulation):
            """Counts the estimates of the second trial, and returns True only for the one at `preempted_index`."""
            is_trial_after_kept_change = simulation.event_kinds[-2:] == [EventKind.KEPT, EventKind.WRITE]
            write_count = simulation.event_kinds.count(EventKind.WRITE)
            if not is_trial_after_kept_change or write_count != 2:
                return False
            estimate_indices.append(len(estimate_indices))
            return estimate_indices[-1] == preempted_index

        with closing(Store(tmp_path / str(preempted_index))) as store:
            simulation = PreemptedSession(store, clock, should_preempt)
            while simulation.poll_until_preempted():
                pass
            return store.load_status("gate").assessment.gain_points, estimate_indices[-1]

    expected_points, last_index = run_tuning(None)
    gain_points, _ = run_tuning(last_index)
    assert gain_points == pytest.approx(expected_points, abs=0.3)


def test_preempted_trial_is_evaluated_after_pause(store, clock):
    simulation = PreemptedSession(store, clock, create_preemption_trigger(0, EventKind.WRITE))
    assert simulation.poll_until_preempted()
    simulation.session.execute_command(Command("gate", "pause"))
    simulation.poll_until_preempted()
    assert simulation.event_kinds[-3:] == [EventKind.WRITE, EventKind.KEPT, EventKind.PAUSED]


@pytest.mark.parametrize("action", ["restore", "observe"])
def test_preempted_trial_is_restored(store, clock, action):
    """A `restore` or `observe` command that interrupts a trial restores the baseline, and the trial is not kept."""
    simulation = PreemptedSession(store, clock, create_preemption_trigger(0, EventKind.WRITE))
    assert simulation.poll_until_preempted()
    assert simulation.camera.values != BASELINE_VALUES
    simulation.session.execute_command(Command("gate", action))
    simulation.poll_until_preempted()
    assert simulation.camera.values == BASELINE_VALUES
    assert EventKind.KEPT not in simulation.event_kinds


@pytest.fixture
def harness(store, monkeypatch):
    """Yields a namespace with an empty `fleet`, its `scheduler` and journal `entries`, and `start_cameras`.

    `harness.before_preview` is called before each estimate of a search. The workers are stopped when the test ends.
    """
    harness = SimpleNamespace(scheduler=Scheduler(), cameras={}, entries=[], before_preview=lambda: None)

    def estimate_views(views):
        """Returns the toy estimates for `views`, after calling `before_preview` if there is more than one."""
        if len(views) > 1:
            harness.before_preview()
        return estimate_toy_quality(views)

    @contextmanager
    def open_context(plan, store, clock, listener):
        """Yields a `CameraContext` for the toy camera that `plan` names, instead of connecting to a real camera."""
        camera = harness.cameras[plan.camera.name]
        yield CameraContext(plan.camera, camera, estimate_views, store, clock, np.random.default_rng(0), listener)

    def start_cameras(*names):
        """Creates a toy camera for each of `names`, and starts its worker in the fleet."""
        plans = []
        for index, name in enumerate(names):
            harness.cameras[name] = ToyCamera(serial=name)
            config = create_camera_config(name=name, url=f"http://127.0.0.1:{9 + index}", **CAMERA_OPTIONS)
            plans.append(WorkerPlan(config, None, "", None))
        harness.fleet.apply_plans(plans, 0.05)

    monkeypatch.setattr(worker, "open_context", open_context)
    harness.start_cameras = start_cameras
    harness.fleet = Fleet(worker.SharedServices(store, harness.entries.append, scheduler=harness.scheduler), print)
    yield harness
    assert harness.fleet.stop_workers() == []


def send_commands(harness, store, commands):
    """Submits `commands` through `store`, runs the fleet's dispatch until all complete, and returns the responses."""
    with ThreadPoolExecutor() as executor:
        responses_future = executor.submit(execute_commands, store, commands, None)
        wait_until(lambda: harness.fleet.reconcile_workers() or responses_future.done())
    return responses_future.result()


@pytest.mark.parametrize("action", ["restore", "pause", "observe"])
def test_fleet_answers_command_while_searches_are_queued(harness, store, action):
    for index in range(PERMIT_COUNT):
        harness.scheduler.search_semaphore.acquire(index, list)  # Simulates searches that never end.
    names = ["gate", "yard", "door"]
    harness.start_cameras(*names)
    wait_until(lambda: harness.scheduler.search_semaphore.waiter_count == len(names))
    responses = send_commands(harness, store, [Command(name, action) for name in names])
    assert [type(response) for response in responses] == [str] * len(names)
    assert EventKind.FAILING not in [entry.event.kind for entry in harness.entries]


def test_audit_command_does_not_preempt_search(harness, store):
    is_searching = threading.Event()
    can_continue = threading.Event()

    def block_search():
        """Sets `is_searching`, and blocks until `can_continue` is set, or fails after 60 s."""
        is_searching.set()
        assert can_continue.wait(60)

    harness.before_preview = block_search
    harness.start_cameras("gate")
    assert is_searching.wait(60)
    command = Command("gate", "audit", json.dumps({"audit": "first", "name": "begin"}).encode())
    with ThreadPoolExecutor() as executor:
        responses_future = executor.submit(execute_commands, store, [command], None)
        wait_until(lambda: get_pending_actions(store))
        harness.fleet.reconcile_workers()
        can_continue.set()
        responses_future.result()
    (camera_worker,) = harness.fleet._workers
    agent = PolicyStore(store, camera_worker.plan.camera).load_policy().agent
    assert [experience.decisions for experience in agent.camera_experiences] == [1]
