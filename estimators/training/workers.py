"""Runs tasks that need a loaded model in worker processes, on this machine or on a Ray cluster."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import cv2

from camtuner.core.archives import Arrays
from camtuner.core.errors import CamtunerError, InvalidInputError, summarize_error

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result", covariant=True)

_loaded_models: dict[str, object] = {}
"""The model of this worker process, by fingerprint, cached so that it is loaded only once."""


class Loadable(Protocol):
    """A picklable description of a model, from which each worker process loads it."""

    def compute_fingerprint(self) -> str:
        """Returns a string that identifies the model. A worker reloads its model when this changes."""

    def load(self) -> object:
        """Loads and returns the model."""


class Task(Protocol[Result]):
    """A picklable unit of work for a worker process."""

    def run(self, model: Any, /) -> Result:
        """Runs the task with the worker's loaded `model`, and returns its result."""


@dataclass(frozen=True)
class WorkerPool:
    """A pool of worker processes that have the same model."""

    submit: Callable[[Task[Any]], Future[Any]]
    """Schedules a task. The future's result is the task's result, or the `CamtunerError` that the task raised."""
    worker_count: int
    """The number of worker processes."""

    def start(self, task: Task[Result]) -> Callable[[], Result]:
        """Submits `task`, and returns a function that waits for its result, or raises its `CamtunerError`."""
        future = self.submit(task)

        def wait_for_result() -> Result:
            """Blocks until the worker task finishes, and returns its result or raises its `CamtunerError`."""
            result = future.result()
            if isinstance(result, CamtunerError):
                raise result
            return cast(Result, result)

        return wait_for_result

    def iter_results(self, tasks: Iterable[tuple[Key, Task[Arrays]]]) -> Iterator[tuple[Key, Arrays]]:
        """Runs (key, task) pairs on the workers, and yields (key, result) pairs in order of completion.

        `tasks` is consumed lazily, as workers become free, since each task holds an image in memory. A task's
        `CamtunerError` is raised here.
        """
        remaining_tasks = iter(tasks)
        keys_by_future: dict[Future[Arrays | CamtunerError], Key] = {}
        while True:
            while len(keys_by_future) < 2 * self.worker_count:
                keyed_task = next(remaining_tasks, None)
                if keyed_task is None:
                    break
                key, task = keyed_task
                keys_by_future[self.submit(task)] = key
            if not keys_by_future:
                return
            for future in wait(keys_by_future, return_when=FIRST_COMPLETED).done:
                result = future.result()
                if isinstance(result, CamtunerError):
                    raise result
                yield keys_by_future.pop(future), result


@contextmanager
def start_local_workers(loader: Loadable, worker_count: int) -> Iterator[WorkerPool]:
    """Yields a pool of `worker_count` local processes that use the model of `loader`, and kills them on exit.

    Raises `CamtunerError` if a worker dies.
    """
    model_fingerprint = loader.compute_fingerprint()
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _initialize_local_worker)
    try:
        yield WorkerPool(lambda task: pool.submit(_run_task, loader, model_fingerprint, task), worker_count)
    except BrokenProcessPool:
        raise CamtunerError(
            "A worker died, perhaps for lack of memory. Repeat the command with fewer workers to resume it."
        ) from None
    finally:
        for process in multiprocessing.active_children():
            process.kill()  # Waiting for a slow detector would delay Ctrl-C by a minute.
        pool.shutdown(cancel_futures=True)


@contextmanager
def start_ray_workers(loader: Loadable, address: str) -> Iterator[WorkerPool]:
    """Yields a pool with one worker for each CPU of the Ray cluster at `address`, and disconnects on exit.

    The workers use the model of `loader`. Results return over the network, so the cluster needs a shared directory only
    for files that a task names by path. Raises `CamtunerError` if the cluster is unreachable or fails.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InvalidInputError(
            f"Cannot join Ray at {address} ({summarize_error(error)}). Check the address and the token."
        ) from error
    try:
        resources = ray.cluster_resources()
        model_fingerprint = loader.compute_fingerprint()
        remote_function: Any = ray.remote(num_cpus=1)(_run_task)
        worker_count = max(int(resources.get("CPU", 1)), 1)
        yield WorkerPool(lambda task: remote_function.remote(loader, model_fingerprint, task).future(), worker_count)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise CamtunerError(
            f"The Ray cluster failed ({summarize_error(cause)}). Check that each node has this "
            "camtuner and the model, then repeat the command to resume it."
        ) from error
    finally:
        ray.shutdown()


def _initialize_local_worker() -> None:
    """Makes this worker process ignore Ctrl-C, and exit when its parent process exits."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        """Blocks until the parent process, if there is one, exits, and then terminates this process with status 1."""
        parent = multiprocessing.parent_process()
        if parent:
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_task(loader: Loadable, model_fingerprint: str, task: Task[Result]) -> Result | CamtunerError:
    """Runs `task` in a worker process and returns its result, loading the model first unless it is cached.

    Loading also limits OpenCV and PyTorch to one thread. A `CamtunerError` is returned and not raised, since Ray would
    wrap its message for the user in a traceback.
    """
    try:
        if model_fingerprint not in _loaded_models:
            _loaded_models.clear()
            _loaded_models[model_fingerprint] = loader.load()
            # There is a worker for each core, and one thread gives identical sums on all machines of the same type.
            cv2.setNumThreads(1)
            torch = sys.modules.get("torch")
            if torch:
                torch.set_num_threads(1)
        return task.run(_loaded_models[model_fingerprint])
    except CamtunerError as error:
        return error
