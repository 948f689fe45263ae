"""Tests the configuration, each camera and the estimator."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from camtuner.cameras.connect import open_camera
from camtuner.config.camera import CameraConfig
from camtuner.config.loading import load_config
from camtuner.control.advice import get_shutter_advice
from camtuner.core.clock import SystemClock
from camtuner.core.controls.device import get_exposure_values
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import get_active_values
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.daemon.ranges import describe_unreachable_ranges
from camtuner.daemon.wiring import WorkerPlan, WorkerPlanner
from camtuner.guard.commands import Guard, describe_duplicate_device
from camtuner.integrations.frigate.areas import FrameSize
from camtuner.scene.reward import SubjectReward
from camtuner.store import Store
from camtuner.store.registry import register_state_directory
from camtuner.tools.check.bundle import BUNDLE_FORMAT_VERSION, ExchangeRecorder
from camtuner.tools.check.exercise import ExerciseResult, exercise_controls
from camtuner.tools.check.hours import describe_sun_hours
from camtuner.tools.check.subject_sizes import SubjectSize, check_subject_sizes
from estimators.quality.views import create_views

CheckResult = dict[str, Any]
"""One camera's entry in the output of `camtuner check --json`. Its `problem` is an error message, or None."""
ExerciseCallback = Callable[[str, ExerciseResult], None]
"""Receives a camera's name and the result of exercising one of its controls."""
SizeChecker = Callable[[CameraConfig, FrameSize], list[SubjectSize]]
"""Returns the sizes of a camera's plates and faces, given the size of its frames."""


class CameraChecker:
    """Tests the camera named `camera_name`, or all of them. What it has recorded survives an error or an interrupt."""

    def __init__(self, config_path: Path, camera_name: str | None) -> None:
        """Loads the configuration. Raises `InvalidInputError` if it is invalid, or `state_dir` is not writable."""
        self.config = load_config(config_path)
        self.cameras = self.config.select_cameras(camera_name)
        self._config_path = config_path
        self._camera_name = camera_name
        self._recorders = {camera.name: ExchangeRecorder(camera) for camera in self.cameras}
        self._exercise_results: dict[str, list[ExerciseResult]] = {camera.name: [] for camera in self.cameras}
        state_directory = self.config.state_dir
        candidate_paths = (state_directory, *state_directory.parents)
        existing_path = next(path for path in candidate_paths if os.path.exists(path))  # noqa: PTH110
        if not existing_path.is_dir() or not os.access(existing_path, os.W_OK):
            raise InvalidInputError(
                f"`state_dir` {state_directory} cannot be written to. Choose another directory, or use sudo."
            )

    def check_cameras(self, report_exercise_result: ExerciseCallback | None) -> list[CheckResult]:
        """Returns each camera's result.

        If `report_exercise_result` is given, each control of each working camera is also changed and restored, which
        raises `CamtunerError` if the daemon is running.
        """
        config = self.config
        with closing(WorkerPlanner(self._config_path)) as planner, ThreadPoolExecutor(len(self.cameras)) as executor:
            plans = planner.create_plans(config, self._camera_name)
            check_sizes = partial(check_subject_sizes, config, self._config_path)
            inspect_camera = partial(_inspect_camera, check_sizes=check_sizes)
            results = list(executor.map(inspect_camera, plans, self._recorders.values()))
        _mark_duplicate_devices(results)
        for plan, result in zip(plans, results, strict=True):
            result["sun_hours"] = describe_sun_hours(plan.camera.schedule, time.time())
        if report_exercise_result:
            with closing(Store(config.state_dir)) as store, store.directory.try_lock(1) as has_lock:
                if not has_lock:
                    raise CamtunerError("The daemon is running, and would undo the exercise. Stop it first.")
                register_state_directory(config.state_dir)
                for plan, result in zip(plans, results, strict=True):
                    if not result["problem"]:
                        result |= self._exercise_camera(plan, store, report_exercise_result)
        return results

    def build_bundle(self) -> dict[str, Any]:
        """Returns the bug report: each camera's redacted exchanges and exercise results so far."""
        cameras = [
            recorder.build_bundle() | {"exercise": [asdict(result) for result in self._exercise_results[name]]}
            for name, recorder in self._recorders.items()
        ]
        return {"version": BUNDLE_FORMAT_VERSION, "cameras": cameras}

    def _exercise_camera(self, plan: WorkerPlan, store: Store, report_result: ExerciseCallback) -> CheckResult:
        """Changes and restores each control of a camera. Returns the results as `exercise`, any error as `problem`."""
        name = plan.camera.name
        control_results = self._exercise_results[name]

        def record_result(result: ExerciseResult) -> None:
            control_results.append(result)
            report_result(name, result)

        clock = SystemClock()
        error_message = None
        with open_camera(plan.camera, plan.passwords, self._recorders[name].record_exchange) as camera:
            try:
                guard = Guard(plan.camera, camera, store, clock)
                exercise_controls(guard, camera, clock, plan.camera.settle_s or 0.05, record_result)
            except CamtunerError as error:
                error_message = str(error)
        return {"exercise": [asdict(result) for result in control_results], "problem": error_message}


def _mark_duplicate_devices(results: list[CheckResult]) -> None:
    """Sets `problem` in each of `results` whose serial number an earlier camera already has."""
    name_by_serial: dict[str, str] = {}
    for result in results:
        if result.get("serial"):
            first_name = name_by_serial.setdefault(result["serial"], result["camera"])
            if first_name != result["camera"]:
                result["problem"] = describe_duplicate_device(first_name)


def _inspect_camera(plan: WorkerPlan, recorder: ExchangeRecorder, check_sizes: SizeChecker) -> CheckResult:
    """Reads one camera's identity, settings and a frame, and runs the estimators on that frame. It writes nothing.

    Returns the findings as a dictionary, in which `problem` is the message of any error, or None.
    """
    config = plan.camera
    recorder.add_private_values([plan.passwords.camera])
    with (
        open_camera(config, plan.passwords, recorder.record_exchange) as camera,
        closing(plan.create_estimator_client()) as client,
    ):
        try:
            device = camera.identify_device()
            recorder.add_private_values(device.serial.split()[:1])
            values = camera.read_settings()
            frame = camera.capture_frame()
            (estimate,) = client.estimate([create_views(frame)])
            if get_exposure_values(values):
                with closing(plan.create_exposure_client()) as exposure_client:
                    exposure_client.estimate([create_views(frame)])
            subject_sizes = check_sizes(config, (frame.shape[1], frame.shape[0]))
        except CamtunerError as error:
            return {"camera": config.name, "problem": str(error)}
    range_errors = describe_unreachable_ranges(config, device, Settings(get_active_values(values)))
    return {
        "camera": config.name,
        "problem": " ".join(range_errors) or None,
        "model": device.model,
        "serial": device.serial,
        "firmware": device.firmware,
        "settings": values,
        "ranges": {name: control.bounds for name, control in device.controls.items()},
        "untunable": dict(device.untunable_reasons),
        "advice": get_shutter_advice(device, get_active_values(values), SubjectReward(config.analytic_weights)),
        "frame": f"{frame.shape[1]}x{frame.shape[0]}",
        "quality": round(estimate.quality),
        "subject_sizes": [asdict(size) for size in subject_sizes],
    }
