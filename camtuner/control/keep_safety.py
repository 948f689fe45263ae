"""Decides whether settings are safe as a permanent baseline, in every lighting condition that has been seen.

The controller replaces its settings when the lighting changes. Nothing replaces kept settings, so they must satisfy the
caps in all lighting. Each `_find_..._hazard` returns a sentence that lacks only its lighting, or None.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from camtuner.agent.exposure_actions import get_shutter_limit_s
from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.control.constraints import (
    ClippingLimits,
    find_image_violation,
    get_min_level,
    list_future_limits,
    predict_added_shadows,
    relax_caps,
)
from camtuner.control.memory import LIMIT_CONTROLS, LightingMemory, LightingRecord, TrialResult
from camtuner.core.conditions import Condition, format_condition_phrase
from camtuner.core.controls.device import Control, strip_annotation
from camtuner.core.controls.formatting import PERCENT_BOUNDS, format_values
from camtuner.core.controls.ids import IMAGE_CONTROLS, ImageAdjustment
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Value
from camtuner.core.events import ReasonCode
from camtuner.scene.device_model import DeviceModel, create_normal_histogram

Scales = Mapping[str, tuple[int, int]]
"""The minimum and maximum of each numeric control, as in `IdentityRecord.scales`."""

CAP_FAILURES = (ReasonCode.CONSTRAINT_VIOLATION, ReasonCode.RECENT_LIGHTING)


def list_keep_hazards(
    memory: LightingMemory,
    settings: Settings,
    baseline: Settings,
    config: CameraConfig,
    model: DeviceModel,
    scales: Scales,
) -> list[str]:
    """Returns one sentence for each lighting condition in which `settings` are unsafe as a replacement of `baseline`.

    Both have plain control ids. It uses only stored state, so `keep` and `recommend` give the same answer.
    """
    if settings == baseline:
        return []
    checker = _HazardChecker(settings, baseline, config, model, scales)
    hazards: dict[Condition, str] = {}
    for record in _list_related_records(memory, baseline):
        if hazard := checker.find_record_hazard(record):
            hazards.setdefault(record.condition, f"{format_condition_phrase(record.condition).capitalize()}, {hazard}.")
    for condition, sentence in checker.iter_extreme_hazards():
        hazards.setdefault(condition, sentence)
    return list(hazards.values())


def list_untested_conditions(memory: LightingMemory, settings: Settings, baseline: Settings) -> list[Condition]:
    """Returns the lighting conditions seen, before or after a `keep`, that have no sample under `settings`."""
    records = [*_list_related_records(memory, baseline), *_list_related_records(memory, settings)]
    tested_conditions = {record.condition for record in records if record.list_statistics(settings)}
    return list(dict.fromkeys(record.condition for record in records if record.condition not in tested_conditions))


def format_unseen_lighting(seen_conditions: Collection[Condition]) -> str:
    """Returns "daylight", "night" or both, whichever `seen_conditions` lacks, or "". Fog or glare is neither."""
    names: dict[Condition, str] = {"normal": "daylight", "night": "night"}
    return " or ".join(name for condition, name in names.items() if condition not in seen_conditions)


def _list_related_records(memory: LightingMemory, baseline: Settings) -> list[LightingRecord]:
    """Returns the records of `baseline`, and of each earlier baseline from which it was tuned and then kept."""
    baselines = [baseline]
    for known_baseline in baselines:  # The list grows during the iteration.
        for record in memory.records:
            if record.baseline not in baselines and record.find_kept_result(known_baseline):
                baselines.append(record.baseline)
    return [record for record in memory.records if record.baseline in baselines]


@dataclass(frozen=True)
class _HazardChecker:
    """Checks one set of settings against the stored evidence."""

    settings: Settings
    baseline: Settings
    config: CameraConfig
    model: DeviceModel
    scales: Scales

    def find_record_hazard(self, record: LightingRecord) -> str | None:
        """Describes the hazard in the lighting of `record`. Measured frames take precedence over predictions."""
        if record.find_kept_result(self.settings):
            return self._find_measured_hazard(record)
        if hazard := self._find_failure_hazard(record):
            return hazard
        if record.list_statistics(self.settings):
            return self._find_measured_hazard(record)
        return self._find_limit_hazard(record) or self._find_tone_hazard(record)

    def iter_extreme_hazards(self) -> Iterator[tuple[Condition, str]]:
        """Yields a condition and a sentence for each clipping limit that is exceeded in daylight or in the dark."""
        caps = self.config.caps
        response = self.model.calibration.response
        reference = self._get_adjustment(self.baseline)
        conditions: tuple[Condition, ...] = ("normal", "night")
        for condition, limit in zip(conditions, list_future_limits((), self.model, caps), strict=False):
            limits = ClippingLimits([limit], reference)
            margin_percent = caps.added_clipping_percent
            if violation := limits.find_violation(self._get_adjustment(self.settings), response, margin_percent):
                yield condition, f"By prediction, the tuning {violation}."
        darkest = self.model.extremes.darkest
        if darkest and self._has_darkening_limit:
            light_ratio = get_shutter_limit_s(self.settings) / get_shutter_limit_s(self.baseline)
            added_fraction = predict_added_shadows(darkest.to_histogram(), response, light_ratio)
            if 100 * added_fraction > caps.dark_clipping_percent:
                yield "night", f"In the darkest lighting seen, the shutter may clip {added_fraction:.0%} more to black."

    @property
    def _has_darkening_limit(self) -> bool:
        """Whether the shutter limit is shorter than the baseline's, on a camera whose image must not go dark."""
        is_shorter = 0 < get_shutter_limit_s(self.settings) < get_shutter_limit_s(self.baseline)
        return is_shorter and not self.config.may_go_dark

    def _find_measured_hazard(self, record: LightingRecord) -> str | None:
        """Describes the first cap that the stored frames under the settings violate."""
        reference = record.get_reference(self.settings).statistics
        is_limit_only = self.settings.get_changes(record.baseline).keys() <= LIMIT_CONTROLS
        if self.config.may_go_dark and is_limit_only:
            return None
        for statistics in record.list_statistics(self.settings):
            if violation := find_image_violation(statistics.metrics, reference.metrics, relax_caps(self.config.caps)):
                return f"the tuning {violation}"
        return None

    def _find_failure_hazard(self, record: LightingRecord) -> str | None:
        """Describes the first harmful trial whose change the settings repeat or exceed."""
        for result in record.list_failures():
            violation = _describe_violation(result)
            changes = result.settings.get_changes(record.baseline)
            names = [name for name in changes if name == result.control]
            names = names or [name for name in changes if name in IMAGE_CONTROLS]
            if not (violation and names) or all(self.settings.get(name) == self.baseline.get(name) for name in names):
                continue
            # Flicker depends on the exact time, and a shorter one may be free of it.
            is_exact = result.failure == ReasonCode.FLICKER
            if all(self._has_reached_value(name, changes[name], record, is_exact=is_exact) for name in names):
                values_text = format_values({name: changes[name] for name in names})
                return f"a trial of {values_text} was undone because it {violation}"
        return None

    def _has_reached_value(self, name: str, failed_value: Value, record: LightingRecord, *, is_exact: bool) -> bool:
        """Returns whether the control `name` is at `failed_value`, or beyond it as seen from the record's baseline."""
        if name not in self.settings:
            return False
        position = _get_position(name, self.settings[name])
        failed_position = _get_position(name, failed_value)
        direction = failed_position - _get_position(name, record.baseline[name])
        return position == failed_position or (not is_exact and (position - failed_position) * direction > 0)

    def _find_limit_hazard(self, record: LightingRecord) -> str | None:
        """Describes a shutter limit that frames under other limits show to be unsafe.

        If frames under the same exposure exist, `_find_tone_hazard` decides, since a brightening may repair them.
        """
        exposure_values = self.settings.exposure_values
        has_sample = any(sample.settings.exposure_values == exposure_values for sample in record.iter_samples())
        is_repairable = has_sample and self.settings.image_values != record.baseline.image_values
        if is_repairable or not (self._has_darkening_limit and record.is_limit_unsafe(self.settings, self.config.caps)):
            return None
        return (
            f"frames under a similar limit show that shutter {strip_annotation(self.settings['shutter'])} exceeds a cap"
        )

    def _find_tone_hazard(self, record: LightingRecord) -> str | None:
        """Describes the clipping or darkness that the image controls are predicted to cause.

        A record stores no histogram, so a normal distribution with its mean and standard deviation stands in for one.
        """
        samples = list(record.iter_samples())
        exposure_values = self.settings.exposure_values
        sample = next((other for other in samples if other.settings.exposure_values == exposure_values), samples[0])
        if sample.settings.image_values == self.settings.image_values:
            return None
        caps = relax_caps(self.config.caps)
        response = self.model.calibration.response
        sample_adjustment = self._get_adjustment(sample.settings)
        histogram = create_normal_histogram(sample.statistics.level, sample.statistics.spread, sample_adjustment)
        old_tones = histogram.predict_tones(response, sample_adjustment)
        new_tones = histogram.predict_tones(response, self._get_adjustment(self.settings))
        added_fraction = new_tones.get_added_clipping(old_tones)
        if 100 * added_fraction > caps.added_clipping_percent:
            return f"the tuning is predicted to clip {added_fraction:.0%} more of the image"
        level = sample.statistics.level + new_tones.level - old_tones.level
        if level < get_min_level(samples[0].statistics.level, caps) and not self.config.may_go_dark:
            return "the tuning is predicted to darken the image too far"
        return None

    def _get_adjustment(self, settings: Settings) -> ImageAdjustment:
        """Returns the image controls of `settings` as percentages of their scales."""
        percents = {
            name: Control.from_range(*self.scales.get(name, PERCENT_BOUNDS)).to_percent(value)
            for name, value in settings.image_values.items()
        }
        return ImageAdjustment(**percents)


def _describe_violation(result: TrialResult) -> str | None:
    """Returns a phrase for the violation of the failed trial `result`, or None if it only lacked a gain."""
    if result.failure == ReasonCode.FLICKER:
        return "caused flicker bands"
    if not result.has_effect:  # A limit that is idle in this lighting was rejected for its effect in another.
        return None
    if result.failure in CAP_FAILURES:
        return "exceeded a cap on clipping, darkness, colour or video size"
    if result.failure == ReasonCode.LOSS and result.is_adjustment:  # It stores no claim, and fails only if it loses.
        return "lowered the estimated score"
    if result.failure == ReasonCode.LOSS and result.gain_points < -TUNING.max_slow_loss_points:
        return f"lost an estimated {-result.gain_points:.0f} points"
    if result.failure == ReasonCode.LOSS and result.claim.slow_subject_points < -TUNING.max_slow_loss_points:
        return f"may lose {-result.claim.slow_subject_points:.0f} points on slow subjects"
    return None


def _get_position(name: str, value: Value) -> float:
    """Returns a number by which the values of the control `name` are ordered. A switch gives 0 or 1."""
    if name == "shutter":
        return parse_shutter_s(value)
    return float(value if isinstance(value, int) else strip_annotation(value) != "off")
