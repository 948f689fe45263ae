"""The data that planners and the evaluator share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from camtuner.agent.exposure_actions import AllowedValues, get_shutter_limit_s
from camtuner.agent.image_actions import ActionSpace
from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.control.constraints import ClippingLimits, get_min_level, list_current_limits, list_future_limits
from camtuner.control.interface import Observation
from camtuner.control.memory import LightingMemory, LightingRecord, Prediction, TrialResult, WriteGroup
from camtuner.control.size_budget import SizeBudget
from camtuner.core.controls.device import Device
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.shutter import is_plate_time
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.measurements import Measurements
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.device_model import DeviceModel
from camtuner.scene.previews import Frame, Histogram, measure_lighting
from camtuner.scene.reward import SubjectReward
from camtuner.scene.signal_comparison import measure_pair_signals, measure_quality_features
from camtuner.scene.statistics import FrameStatistics
from estimators.quality.signal import TileSignal

DEFAULT_MAINS_HZ = 60
OTHER_MAINS_HZ = {60: 50, 50: 60}


@dataclass(frozen=True)
class TunedCamera:
    """The configuration, capabilities and learnt state of one camera. It holds no connection."""

    config: CameraConfig
    device: Device
    model: DeviceModel
    memory: LightingMemory

    @property
    def response(self) -> ResponseModel:
        """The fitted model of how this camera's image controls change the image."""
        return self.model.calibration.response

    @property
    def settle_s(self) -> float:
        """The configured settling time, or the measured one if that is longer."""
        return max(self.config.settle_s, self.model.calibration.settled_s or 0)

    @property
    def urgent_poll_s(self) -> float:
        """The short delay between polls that is used when the regular interval is too slow, as during a write."""
        return min(max(self.config.settle_s / 4, 0.02), 1)

    @property
    def mains_hz(self) -> int:
        """The mains frequency: the one inferred from flicker, or else the camera's own, or else the default."""
        return self.memory.mains_hz or self.device.mains_hz or DEFAULT_MAINS_HZ

    def record_flicker(self, settings: Settings) -> None:
        """Toggles the assumed mains frequency between 50 and 60 Hz, unless `settings` would flicker on either."""
        if not is_plate_time(get_shutter_limit_s(settings)):
            self.memory.mains_hz = OTHER_MAINS_HZ[self.mains_hz]

    def should_tolerate_flicker(self, settings: Settings) -> bool:
        """Returns whether flicker bands under `settings` are the unavoidable cost of reading plates."""
        return self.config.may_go_dark and is_plate_time(get_shutter_limit_s(settings))

    def is_limit_unsafe(self, settings: Settings, baseline: Settings) -> bool:
        """Returns whether the shutter limit in `settings` is known to violate the caps in some lighting condition."""
        return not self.config.may_go_dark and self.memory.is_limit_unsafe(settings, baseline, self.config.caps)


@dataclass(frozen=True)
class PlanningContext:
    """The inputs of one planning decision: the latest frames, the current settings and the lighting record."""

    camera: TunedCamera
    observation: Observation
    frames: Sequence[Frame]
    record: LightingRecord
    recent_histograms: Sequence[Histogram] = ()
    """Histograms of other lighting conditions that ended recently, and may return at any moment."""

    @cached_property
    def statistics(self) -> FrameStatistics:
        """The frame statistics of `frames`."""
        return FrameStatistics.measure(self.frames)

    @cached_property
    def pair_signals(self) -> list[TileSignal]:
        """The per-tile signal measurements of each pair of `frames`."""
        return measure_pair_signals(self.frames)

    @cached_property
    def signal(self) -> TileSignal:
        """The mean of `pair_signals`."""
        return TileSignal.average(self.pair_signals)

    @cached_property
    def quality_features(self) -> tuple[float, ...]:
        """The signal and noise features of `frames`, from which `reward` predicts scores."""
        return measure_quality_features([self.signal], self.frames[-1].mask, self.reward.get_position_weights())[0]

    @property
    def reward(self) -> SubjectReward:
        """The model that predicts detection scores for this camera's subjects, including their motion blur."""
        return SubjectReward(self.camera.config.analytic_weights, self.observation.subjects)

    @cached_property
    def lighting(self) -> Measurements:
        """The agent's measurements of the lighting, which are independent of the image controls."""
        return measure_lighting(self.frames)

    @property
    def current_result(self) -> TrialResult:
        """The kept trial result with the current settings, or the baseline's result if there is none."""
        return self.record.list_chain(self.observation.settings)[-1]

    @property
    def anchor(self) -> TrialResult:
        """The trial result that the search of the image controls starts from: usually the last kept exposure trial that
        led to the current settings, or else the baseline's result.
        """
        return self.record.get_anchor(self.observation.settings)

    @property
    def reference(self) -> TrialResult:
        """The trial result that the caps (image quality limits) are measured from, usually the baseline's."""
        return self.record.get_reference(self.observation.settings)

    @property
    def size_budget(self) -> SizeBudget:
        """The cost and the cap of video size growth in this lighting condition."""
        return SizeBudget.create(self.record, self.size_reference, self.camera.config)

    @property
    def size_reference(self) -> TrialResult:
        """The trial result that the video size is measured from: the baseline's, or a kept recovery trial's."""
        return self.record.get_size_reference(self.observation.settings)

    @property
    def min_level(self) -> float:
        """The minimum mean grey level that the caps allow in this lighting condition."""
        return get_min_level(self.reference.statistics.level, self.camera.config.caps)

    @property
    def brightening_target(self) -> float:
        """The mean grey level that a brightening aims for: `min_level` plus a margin."""
        return TUNING.brightening_margin * self.min_level

    @property
    def brightening_level(self) -> float:
        """The mean grey level that the image controls must reach: `brightening_target` under tuned exposure settings,
        or 0 under the baseline's.
        """
        return 0 if self.anchor is self.reference else self.brightening_target

    @property
    def needs_brightening(self) -> bool:
        """Whether a kept exposure trial has darkened the image, and the image controls have not yet compensated."""
        return max(self.anchor.statistics.level, self.statistics.level) < self.brightening_level

    @cached_property
    def actions(self) -> ActionSpace:
        """The values of the image controls that a planner may propose."""
        device = self.camera.device
        actions = create_action_space(device, self.observation.allowed_values)
        return actions.exclude_defaults(device.get_adjustment(self.observation.baseline))

    def has_write_capacity(self, group: WriteGroup) -> bool:
        """Returns whether this lighting condition's write and failure limits allow another trial of `group`."""
        record = self.record
        time_s = self.observation.time_s
        if group == WriteGroup.IMAGE and len(record.list_failures(group)) >= TUNING.max_failure_count:
            return False
        # A trial needs a write and perhaps an undo. Adjustments that are already kept may need a restore too.
        needed_count = 2 if self.current_result is self.anchor else 3
        group_count = record.count_writes(time_s, group)
        total_count = record.count_writes(time_s, WriteGroup.IMAGE, WriteGroup.EXPOSURE)
        has_group_capacity = group_count + needed_count <= TUNING.max_group_write_count
        return has_group_capacity and total_count + needed_count <= TUNING.max_write_count

    def create_clipping_limits(self, histogram: Histogram | None, *, include_recent: bool = True) -> ClippingLimits:
        """Returns the clipping limits for the current lighting, given by `histogram`, and for future lighting.

        If `histogram` is None, the current lighting is omitted. `include_recent` adds `recent_histograms`.
        """
        camera = self.camera
        caps = camera.config.caps
        limits = list_current_limits(histogram, camera.response, caps) if histogram else []
        limits += list_future_limits(self.recent_histograms if include_recent else (), camera.model, caps)
        return ClippingLimits(limits, camera.device.get_adjustment(self.reference.settings))

    def apply_adjustment(self, adjustment: ImageAdjustment) -> Settings:
        """Returns a copy of the current settings with the image controls set to `adjustment`."""
        observation = self.observation
        return observation.settings | self.camera.device.get_image_values(adjustment, observation.baseline)


@dataclass(frozen=True)
class Candidate:
    """Settings that are proposed for a write, with the reason to report."""

    settings: Settings
    code: ReasonCode
    message: str
    """The reason as a sentence or, for a trial, as a phrase that completes "Tries these settings, ..."."""
    action: str | None = None
    """The trial's action name, or None if the write is not a trial."""
    is_previewable: bool = False
    """Whether previews of the current frames predict the resulting image."""
    prediction: Prediction | None = None
    """The settings that this trial is a step towards, with their predicted gain, if there is one."""


@dataclass(frozen=True)
class Trial:
    """A write that has been sent, and will be kept or undone after its evaluation."""

    candidate: Candidate
    action: str
    context: PlanningContext
    """The context just before the write."""


class Planner(Protocol):
    """Chooses the trials of one group of controls."""

    @property
    def group(self) -> WriteGroup:
        """The group of controls that this planner tunes: image or exposure."""

    def propose_candidate(self, context: PlanningContext) -> Candidate | None:
        """Returns the next trial for `context`, or None if no trial justifies a write."""

    def record_result(self, trial: Trial, result: TrialResult) -> None:
        """Learns from the `result` of a `trial` that this planner proposed."""


def create_action_space(device: Device, allowed_values: AllowedValues) -> ActionSpace:
    """Returns the `ActionSpace` of the image controls' `allowed_values`, converted to percent, so that the guard writes
    a proposal unmodified.
    """
    controls = device.image_controls.items()
    return ActionSpace({name: list(map(control.to_percent, allowed_values[name])) for name, control in controls})
