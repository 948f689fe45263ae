"""Runs the audit of one camera. Detection follows the capture, so that a slow detector does not prolong the lease."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from camtuner.cameras.connect import open_camera
from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.config.secrets import Passwords, read_login_password
from camtuner.core.clock import Clock, StopRequested
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.events import Event, EventKind, JournalEntry, ReasonCode
from camtuner.core.files import create_private_directory
from camtuner.core.progress import ProgressCallback
from camtuner.daemon.audit_lease import AuditState
from camtuner.integrations.frigate.setup import fetch_frigate_setup
from camtuner.store import Store
from camtuner.store.timeline import StoredAudit
from camtuner.tools.audit.blocks import (
    AuditDesign,
    CollectedPairs,
    capture_frame_block,
    collect_pairs,
    tune_until_settled,
)
from camtuner.tools.audit.detection import AuditDetector, detect_in_pairs
from camtuner.tools.audit.frigate_counts import CountTarget, count_block_events, resolve_count_target
from camtuner.tools.audit.lease_client import LeaseClient
from camtuner.tools.audit.leased_camera import LeasedCamera, LightingChangedError
from camtuner.tools.audit.recognition import RecognitionComparison
from camtuner.tools.audit.report import AuditResult, format_summary, write_report
from camtuner.tools.audit.verdict import MIN_PAIR_COUNT, PairedDifference


class Audit:
    """The audit of one camera. Call `check_preconditions`, `collect_measurements` and `evaluate` in that order."""

    def __init__(
        self, config: Config, config_path: Path, camera: CameraConfig, design: AuditDesign, detector: AuditDetector
    ) -> None:
        self.camera = camera
        self._config = config
        self._config_path = config_path
        self._design = design
        self._detector = detector
        self._passwords = Passwords.load(camera, config_path)
        self._count_target: CountTarget | None = None
        """What Frigate counts. It is set by `check_preconditions`, and is None with any other detector."""
        self.collected = CollectedPairs[Any]()
        self.result = AuditResult(camera.name, detector.name, detector.categories, design.is_placebo)

    def check_preconditions(self) -> None:
        """Tests the camera, the detector and Frigate's setup, so that an error is raised before anything is written."""
        with open_camera(self.camera, self._passwords) as camera:
            camera.identify_device()
            self._detector.validate_on_image(camera.capture_frame())
        if self._detector.is_frigate:
            with closing(self._create_frigate_api()) as api:
                setup = fetch_frigate_setup(api)
            frigate_camera = setup.find_camera(self.camera)
            if not frigate_camera:
                raise InvalidInputError(setup.get_missing_camera_warning(self.camera))
            self._count_target = resolve_count_target(frigate_camera, self._detector.categories)

    def collect_measurements(
        self,
        clock: Clock,
        rng: np.random.Generator,
        report_progress: ProgressCallback,
        print_message: Callable[[str], None],
    ) -> None:
        """Leases the camera, collects the pairs of blocks into `collected`, and releases the camera.

        However that ends, a message says which settings the camera is left with. The cause of an early end is stored
        in `collected.stop_cause`.
        """
        with closing(Store(self._config.state_dir)) as store:
            lease = LeaseClient(self.camera, self._config_path, store)
            try:
                lease.request_step("begin")
            except CamtunerError as error:
                self.collected.stop_cause = error
                print_message("The audit changed nothing.")
                return
            keep_tuned = False
            try:
                self._tune_and_collect_pairs(lease, clock, rng, report_progress, print_message)
                stop_cause = self.collected.stop_cause
                keep_tuned = not isinstance(stop_cause, LightingChangedError | StopRequested | CamtunerError)
            except (StopRequested, CamtunerError) as error:
                self.collected.stop_cause = error
                # Before the comparison, a daemon that tunes the camera would only have to write its settings again.
                keep_tuned = isinstance(error, CamtunerError)
            finally:
                print_message(lease.release(keep_tuned=keep_tuned))

    def evaluate(self, output_directory: Path, report_progress: ProgressCallback) -> AuditResult:
        """Runs the detector on the collected frames, or uses Frigate's rates, and returns the result with its verdict.

        If any pair was collected, this also writes the report to `output_directory` and records the result.
        """
        pairs = self.collected.pairs
        detections = []
        if pairs and (target := self._count_target):
            baseline_rates = [pair["owner"].objects_per_hour for pair in pairs]
            tuned_rates = [pair["tuned"].objects_per_hour for pair in pairs]
            self.result = replace(self.result, moving=PairedDifference.from_counts(baseline_rates, tuned_rates))
            if subject := target.recognized_subject:
                recognition = RecognitionComparison.from_pairs(subject, pairs, has_carriers=target.has_carriers)
                self.result = replace(self.result, recognition=recognition)
        elif pairs:
            detections = detect_in_pairs(pairs, self._detector.detect_block, report_progress)
            self.result = replace(
                self.result,
                moving=PairedDifference.from_detections(detections, "moving"),
                still=PairedDifference.from_detections(detections, "still"),
            )
        difference = self.result.decisive_difference
        verdict = difference.verdict if difference else self.result.verdict
        result = replace(self.result, pairs=len(pairs), verdict=verdict)
        summary = result.summary or format_summary(
            result, self._design.pair_count, self.collected.stop_cause, self._detector.low_count_advice
        )
        result = replace(result, summary=summary)
        if pairs:
            create_private_directory(output_directory)
            frame_pairs = pairs if detections else []
            write_report(output_directory, result, frame_pairs, detections)
            self._record_result(result)
        return result

    def _tune_and_collect_pairs(
        self,
        lease: LeaseClient,
        clock: Clock,
        rng: np.random.Generator,
        report_progress: ProgressCallback,
        print_message: Callable[[str], None],
    ) -> None:
        """Lets the controller find the tuned settings, except in a placebo audit, and then collects the pairs.

        Nothing is collected if the controller leaves the baseline settings unchanged.
        """
        design = self._design
        if design.is_placebo:
            print_message("Holding your settings.")
            state = lease.request_step("owner")
        else:
            print_message("Letting camtuner settle.")
            state = tune_until_settled(lease.request_step, self.camera, clock)
        self.result = self.result.with_settings(state)
        if state.tuned_exposure and not design.is_placebo:
            design = design.with_exposure_settling()
        elif not (state.change or design.is_placebo):
            advice = _describe_missing_change(state)
            self.result = replace(self.result, summary=f"No evidence yet. {advice}")
            return
        print_message(f"Comparing: {self.result.comparison_text}.")
        with ExitStack() as stack:
            camera = stack.enter_context(open_camera(self.camera, self._passwords))
            camera.identify_device()
            leased_camera = LeasedCamera(camera, lease.request_step, clock, design.timeout_s)
            collect_block: Callable[[], Any] = partial(capture_frame_block, leased_camera, design)
            if self._count_target:
                api = stack.enter_context(closing(self._create_frigate_api()))
                block_duration_s = max(design.duration_s / (2 * design.pair_count) - design.settle_s, 0.1)
                collect_block = partial(count_block_events, api, self._count_target, leased_camera, block_duration_s)
            self.collected = collect_pairs(design, leased_camera, collect_block, rng, report_progress)

    def _create_frigate_api(self) -> FrigateApi:
        """Returns a client for the configured Frigate server. Raises `InvalidInputError` if none is configured."""
        frigate_config = self._config.frigate
        if not frigate_config:
            raise InvalidInputError("--detector frigate needs the section `frigate` in the configuration. Add it.")
        return FrigateApi(frigate_config, read_login_password(frigate_config, "`frigate`", self._config_path))

    def _record_result(self, result: AuditResult) -> None:
        """Appends `result` to the journal, and to the timeline that `status` and `report` read.

        A placebo audit, or one with too few pairs, says nothing about the tuning and is left out of the timeline.
        """
        now_s = time.time()
        summary = f"{result.summary} ({result.detector}, {' or '.join(result.categories)})"
        with closing(Store(self._config.state_dir)) as store:
            record = store.find_record(self.camera.name, self.camera.address)
            event = Event(EventKind.AUDITED, ReasonCode.AUDIT, summary)
            serial = record.identity.serial if record else ""
            store.journal.append(JournalEntry(now_s, self.camera.name, event, serial))
            if not result.placebo and result.pairs >= MIN_PAIR_COUNT:
                store.timeline.add_audit(
                    self.camera.name, StoredAudit(now_s, result.condition, result.verdict, summary)
                )


def _describe_missing_change(state: AuditState) -> str:
    """Returns the cause and the remedy for tuned settings in `state` that leave nothing to compare."""
    if state.is_left_tuned:
        return "It changes only WDR in this light, which may not be switched often enough to compare it."
    return f"It changes nothing in this light. {state.reason} Try again in other light, such as fog or night."
