"""How several cameras share the scheduler's step and search permits, and how commands cancel their waits."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from camtuner.core.clock import StopRequested, SystemClock
from camtuner.daemon.context import CameraContext
from camtuner.daemon.pending_commands import PendingCommands
from camtuner.daemon.scheduler import PERMIT_COUNT, Scheduler
from camtuner.daemon.search_semaphore import PreemptedError, SearchPermit
from estimators.service.client import EstimatorError
from tests.endurance.toy import ToyCamera
from tests.support import create_camera_config

TIMEOUT_S = 30
SEARCH_BATCH = ["preview", "preview"]
SINGLE_BATCH = ["frame"]


class BlockDetectingClock(SystemClock):
    """A clock that sets `is_blocked` on the second call to `sleep`.

    A blocked permit calls `sleep` repeatedly to check for a stop request, whereas one that proceeds calls it once.
    """

    def __init__(self):
        """Creates a system clock with no `sleep` calls counted and the `is_blocked` event clear."""
        super().__init__()
        self.check_count = 0
        self.is_blocked = threading.Event()

    def sleep(self, seconds, *, interruptible=True):
        """Counts the call, sets `is_blocked` from the second call onwards, and sleeps for `seconds`."""
        self.check_count += 1
        if self.check_count > 1:
            self.is_blocked.set()
        super().sleep(seconds, interruptible=interruptible)


@pytest.fixture
def scheduler():
    """Returns a `Scheduler` in which a pending command suspends other searches without a time limit."""
    return Scheduler(pending_commands=PendingCommands(max_suspension_s=math.inf))


@pytest.fixture
def executor():
    """Yields a `ThreadPoolExecutor`, and joins its threads when the test ends."""
    with ThreadPoolExecutor() as thread_pool:
        yield thread_pool


@pytest.fixture
def create_permit(scheduler, executor):
    """A function that creates a `SearchPermit` on `scheduler`. The default estimator returns its input."""
    clocks = []

    def create_search_permit(name="gate", camera=None, estimate=list):
        """Returns a `SearchPermit` on `scheduler` for the camera `name`, with its own `BlockDetectingClock`."""
        clock = BlockDetectingClock()
        clocks.append(clock)
        config = create_camera_config(name=name)
        context = CameraContext(config, camera or ToyCamera(), estimate, None, clock, None, None, estimate)
        return SearchPermit(scheduler, context)

    yield create_search_permit
    for clock in clocks:
        clock.stop_event.set()  # Unblocks the threads of a failed test before `executor` joins them.


def start_searches(create_permit, camera=None):
    """Acquires every permit of the search semaphore, and returns the `SearchPermit` objects that hold them."""
    permits = [create_permit(f"searching {index}", camera) for index in range(PERMIT_COUNT)]
    for permit in permits:
        permit.context.estimate(SEARCH_BATCH)
    return permits


def submit_blocked(executor, permit, function, *arguments):
    """Submits `function` to `executor`, asserts that it blocks on `permit`, and returns its future."""
    future = executor.submit(function, *arguments)
    assert permit.context.clock.is_blocked.wait(TIMEOUT_S)
    assert not future.done()
    return future


def run_step(permit, function=list, *arguments):
    """Calls `function` with `arguments` while `permit` holds a step permit, and returns the result."""
    with permit.open_step():
        return function(*arguments)


def test_hung_camera_releases_search_permit(create_permit, executor):
    """A waiting search proceeds when a permit's holder blocks in a call to its camera."""
    camera = ToyCamera()
    can_camera_respond = threading.Event()
    camera.before_call = can_camera_respond.wait
    searching_permits = start_searches(create_permit, camera)
    permit = create_permit()
    search_future = submit_blocked(executor, permit, permit.context.estimate, SEARCH_BATCH)
    executor.submit(searching_permits[0].context.camera.capture_frame)
    try:
        assert search_future.result(TIMEOUT_S) == SEARCH_BATCH
    finally:
        can_camera_respond.set()


def test_stop_cancels_waiting_search(create_permit):
    start_searches(create_permit)
    permit = create_permit()
    permit.context.clock.stop_event.set()
    with pytest.raises(StopRequested):
        permit.context.estimate(SEARCH_BATCH)


def test_command_cancels_waiting_search(scheduler, create_permit, executor):
    start_searches(create_permit)
    permit = create_permit()
    search_future = submit_blocked(executor, permit, permit.context.estimate, SEARCH_BATCH)
    scheduler.preempt_cameras(["gate"])
    with pytest.raises(PreemptedError):
        search_future.result(TIMEOUT_S)


def test_command_cancels_running_search(scheduler, create_permit):
    permit = create_permit()
    permit.context.estimate(SEARCH_BATCH)
    scheduler.preempt_cameras(["gate"])
    with pytest.raises(PreemptedError):
        permit.context.estimate(SEARCH_BATCH)


def test_command_cancels_waiting_step(scheduler, create_permit, executor):
    for index in range(PERMIT_COUNT):
        scheduler.step_semaphore.acquire(index, list)
    permit = create_permit()
    step_future = submit_blocked(executor, permit, run_step, permit)
    scheduler.preempt_cameras(["gate"])
    with pytest.raises(PreemptedError):
        step_future.result(TIMEOUT_S)


def test_command_suspends_other_search_until_answered(scheduler, create_permit, executor):
    permit = create_permit()
    scheduler.preempt_cameras(["yard"])
    search_future = submit_blocked(executor, permit, permit.context.estimate, SEARCH_BATCH)
    scheduler.pending_commands.remove_camera("yard")
    assert search_future.result(TIMEOUT_S) == SEARCH_BATCH


def test_unanswered_command_stops_suspending_at_deadline(executor):
    commands = PendingCommands(max_suspension_s=0)
    commands.add_camera("hung")
    executor.submit(commands.wait_until_idle, "gate", SystemClock()).result(TIMEOUT_S)
    assert "hung" in commands


def test_command_does_not_cancel_exposure_estimate(scheduler, create_permit):
    """`estimate_exposure` returns its result even after the camera has been pre-empted."""
    permit = create_permit()
    with permit.open_step():
        scheduler.preempt_cameras(["gate"])
        assert permit.context.estimate_exposure(SEARCH_BATCH) == SEARCH_BATCH


def test_step_does_not_wait_for_searches(create_permit, executor):
    start_searches(create_permit)
    for index in range(PERMIT_COUNT):
        waiting_permit = create_permit(f"waiting {index}")
        executor.submit(run_step, waiting_permit, waiting_permit.context.estimate, SEARCH_BATCH)
    permit = create_permit()
    step_future = executor.submit(run_step, permit, permit.context.estimate, SINGLE_BATCH)
    assert step_future.result(TIMEOUT_S) == SINGLE_BATCH


@pytest.mark.parametrize("estimator_name", ["estimate", "estimate_exposure"])
def test_step_does_not_wait_for_unresponsive_estimator(create_permit, executor, estimator_name):
    estimator_barrier = threading.Barrier(PERMIT_COUNT + 1)

    def raise_timeout_error(_):
        """Blocks until every camera has called the estimator, and then raises `EstimatorError`."""
        estimator_barrier.wait(TIMEOUT_S)
        raise EstimatorError("No answer.")

    permits = [
        create_permit(f"camera {index}", estimate=raise_timeout_error) for index in range(estimator_barrier.parties)
    ]
    step_futures = [
        executor.submit(run_step, permit, getattr(permit.context, estimator_name), SINGLE_BATCH) for permit in permits
    ]
    for step_future in step_futures:
        with pytest.raises(EstimatorError):
            step_future.result(2 * TIMEOUT_S)
