"""Runs one worker for each configured camera, and replaces workers when the configuration changes."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from camtuner.config.camera import CameraConfig
from camtuner.core.errors import CamtunerError
from camtuner.core.events import Event, EventKind, ReasonCode
from camtuner.daemon.wiring import WorkerPlan
from camtuner.daemon.worker import SharedServices, Worker
from camtuner.guard.commands import NOTHING_TO_RESTORE
from camtuner.integrations.live_status import LiveStatus
from camtuner.store import StoreError
from camtuner.store.commands import Command, get_pending_actions, process_pending_commands
from camtuner.store.status import Status

HEARTBEAT_TIMEOUT_S = 240.0
"""A worker that has not read its clock for this long counts as hung.

It exceeds the longest time between two clock reads with a camera that answers just before each request times out.
"""
MAX_START_DELAY_S = 5.0
"""The longest period over which the first polls of new workers are spread."""
STARTING_EVENT = Event(EventKind.WAITING, ReasonCode.COLLECTING_FRAMES, "It has not made a decision yet.")


class Fleet:
    """The set of camera workers of one daemon."""

    def __init__(self, shared: SharedServices, announce: Callable[[str], None]) -> None:
        self._store = shared.store
        self._shared = shared
        self._announce = announce
        self._plans: Sequence[WorkerPlan] = ()
        self._interval_s = 0.0
        self._workers: list[Worker] = []
        self._stopping_workers: dict[Worker, bool] = {}
        """The workers that were asked to stop, each with whether its restore error has been announced."""

    def apply_plans(self, plans: Sequence[WorkerPlan], interval_s: float) -> None:
        """Starts and stops workers to match `plans`, and sets their poll interval to `interval_s`.

        A worker whose plan is unchanged keeps running without interruption.
        """
        self._plans = plans
        self._interval_s = interval_s
        for worker in self._workers:
            worker.interval_s = interval_s
        self._stopping_workers |= {worker: False for worker in self._workers if worker.plan not in plans}
        self._workers = [worker for worker in self._workers if worker.plan in plans]
        for worker in self._stopping_workers:
            # A successor takes over the pending restore, and may have the address or password that works.
            has_successor = any(plan.is_successor_of(worker.plan) for plan in plans)
            worker.request_stop("Its entry was changed or removed.", is_urgent=has_successor)
        self.reconcile_workers()

    def reconcile_workers(self) -> None:
        """Removes workers that have stopped, starts those that are missing, and dispatches pending user commands.

        It also announces each stopping worker's restore error once.
        """
        for worker, is_error_announced in list(self._stopping_workers.items()):
            if worker.restore_error and not is_error_announced:
                self._announce(f"{worker.plan.camera.name}: the restore stays owed. {worker.restore_error}")
                self._stopping_workers[worker] = True
            if not worker.thread.is_alive():
                del self._stopping_workers[worker]
        running_plans = [worker.plan for worker in self._workers]
        for index, plan in enumerate(self._plans):
            if plan in running_plans or any(plan.is_successor_of(worker.plan) for worker in self._stopping_workers):
                continue
            # The first polls are staggered, so that the workers do not all need the CPU at once.
            delay_s = min(self._interval_s, MAX_START_DELAY_S) * index / len(self._plans)
            with suppress(StoreError):
                self._store.save_status(plan.camera.name, Status(time.time(), STARTING_EVENT, None, time.monotonic()))
            self._workers.append(Worker(plan, self._shared, self._interval_s, delay_s))
        with suppress(StoreError):  # Each worker reports a failing store itself.
            self._dispatch_commands()

    @property
    def cameras(self) -> list[CameraConfig]:
        """The `CameraConfig` of each camera that the daemon is currently configured with."""
        return [plan.camera for plan in self._plans]

    @property
    def live_statuses(self) -> list[LiveStatus]:
        """The in-memory status of each running camera, in configuration order. Any thread may read it."""
        return [
            worker.live_status
            for plan in self._plans
            for worker in self._workers
            if worker.plan == plan and worker.live_status
        ]

    @property
    def is_alive(self) -> bool:
        """Whether every worker has shown activity within `HEARTBEAT_TIMEOUT_S`."""
        return all(time.monotonic() - worker.clock.heartbeat_s < HEARTBEAT_TIMEOUT_S for worker in self._workers)

    def _dispatch_commands(self) -> None:
        """Wakes the workers that have a pending user command, and answers the commands for unconfigured cameras."""
        pending_actions = get_pending_actions(self._store)
        workers = [worker for worker in self._workers if worker.plan.camera.name in pending_actions]
        names = [worker.plan.camera.name for worker in workers]
        # An audit polls its lease continually, so no search would finish if that pre-empted it.
        self._shared.scheduler.preempt_cameras([name for name in names if pending_actions[name] != {"audit"}])
        for worker in workers:
            worker.interrupt_wait()
        for name in pending_actions.keys() - {plan.camera.name for plan in self._plans}:
            process_pending_commands(self._store, name, self._handle_unconfigured_camera)

    def _handle_unconfigured_camera(self, command: Command) -> str:
        """Answers a command for a camera that this daemon does not have.

        Raises `CamtunerError` unless it is a restore of a camera that is already restored.
        """
        record = self._store.find_record(command.camera, "")
        if record and record.ownership.is_restored and command.action == "restore":
            return NOTHING_TO_RESTORE
        raise CamtunerError(
            "The running daemon does not have this camera. Add it and reload, or stop the daemon and try again."
        )

    def stop_workers(self) -> list[str]:
        """Stops all workers, which restore their cameras concurrently. Returns a message for each failed restore."""
        workers = [*self._workers, *self._stopping_workers]
        for worker in workers:
            worker.request_stop("The daemon is stopping.", is_urgent=True)
        for worker in workers:
            worker.thread.join()
        return [
            f"{worker.plan.camera.name}: {worker.restore_error} Then run `camtuner restore`."
            for worker in workers
            if worker.restore_error
        ]
