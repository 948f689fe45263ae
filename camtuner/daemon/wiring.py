"""Creates the real cameras and estimator clients that the workers use."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from camtuner.cameras.connect import open_camera
from camtuner.cameras.frames.bursts import read_camera_burst
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.config.secrets import Passwords, resolve_credential_path
from camtuner.core.clock import Clock
from camtuner.core.events import EventListener
from camtuner.daemon.context import CameraContext
from camtuner.store import Store
from estimators.quality import exposure
from estimators.quality.blend import BlendedEstimate
from estimators.quality.views import Views
from estimators.service.client import EstimatorClient
from estimators.service.keys import CurveKey, read_key

if TYPE_CHECKING:
    from estimators.quality.runtime import QualityModel

BUILT_IN_ESTIMATOR_ADDRESS = "inproc://estimator"


@dataclass(frozen=True)
class WorkerPlan:
    """The configuration and the secrets with which one camera's worker is started."""

    camera: CameraConfig
    passwords: Passwords
    estimator: str
    """The address of the estimator service."""
    estimator_key: CurveKey | None

    def is_successor_of(self, other: "WorkerPlan") -> bool:
        """Returns whether this plan replaces `other`, because their cameras have the same name or address."""
        return self.camera.name == other.camera.name or self.camera.address == other.camera.address

    def create_estimator_client(self) -> EstimatorClient:
        """Returns a new estimator client that scores images for the camera's configured analytics."""
        return EstimatorClient(self.estimator, self.camera.analytic_weights, key=self.estimator_key)

    def create_exposure_client(self) -> EstimatorClient:
        """Returns a new estimator client that scores images with the model for the exposure controls."""
        return EstimatorClient(self.estimator, {exposure.MODEL_PATH.stem: 1}, key=self.estimator_key)


class WorkerPlanner:
    """Reads the secrets and models that a configuration names, and runs the built-in estimator service."""

    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path
        self._service_stack = ExitStack()
        self._models: dict[str, QualityModel] = {}

    def create_plans(self, config: Config, name: str | None = None) -> list[WorkerPlan]:
        """Returns a worker plan for each camera in `config`, or only for the camera `name`.

        It starts the built-in estimator service if they need it. If it raises, nothing has changed.
        """
        config_path = self._config_path
        cameras = config.select_cameras(name)
        key = (
            read_key(resolve_credential_path(config.estimator_key, config_path), "client")
            if config.estimator_key
            else None
        )
        estimator_address = config.estimator or BUILT_IN_ESTIMATOR_ADDRESS
        plans = [WorkerPlan(camera, Passwords.load(camera, config_path), estimator_address, key) for camera in cameras]
        for plan in plans:
            # Opening a camera makes no connection, but it detects a missing library.
            with open_camera(plan.camera, plan.passwords):
                pass
        if not config.estimator:
            self._serve_models({analytic for camera in cameras for analytic in camera.analytics})
        return plans

    def close(self) -> None:
        """Stops the built-in estimator service."""
        self._service_stack.close()

    def _serve_models(self, analytics: set[str]) -> None:
        """Loads the models for `analytics` into the built-in estimator service, and starts it on the first call."""
        # Imported on demand, so that a daemon with a remote estimator does not load ONNX Runtime into memory.
        from estimators.service.server import load_models, serve_in_background

        models = load_models(analytics)
        if not self._models:
            self._service_stack.enter_context(serve_in_background(self._models, BUILT_IN_ESTIMATOR_ADDRESS))
        self._models.update(models)


@contextmanager
def open_context(plan: WorkerPlan, store: Store, clock: Clock, listener: EventListener) -> Iterator[CameraContext]:
    """Yields a `CameraContext` with the camera and the estimator clients of `plan`, and closes them afterwards.

    No connection is made until one of them is used.
    """

    def estimate_quality(views: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the estimator service's quality estimates for `views`. Raises `StopRequested` during a stop."""
        clock.sleep(0)  # Raises `StopRequested`, so that a stop request can end a long search.
        return client.estimate(views)

    with (
        open_camera(plan.camera, plan.passwords) as camera,
        closing(plan.create_estimator_client()) as client,
        closing(plan.create_exposure_client()) as exposure_client,
    ):
        rng = np.random.default_rng()
        read_burst = partial(read_camera_burst, camera, clock)
        yield CameraContext(
            plan.camera,
            camera,
            estimate_quality,
            store,
            clock,
            rng,
            listener,
            exposure_client.estimate,
            read_burst=read_burst,
        )
