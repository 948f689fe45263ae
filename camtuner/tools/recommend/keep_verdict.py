"""Says whether one set of settings can stay on a camera in all the lighting seen, as `camtuner keep` checks it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from camtuner.config.camera import CameraConfig
from camtuner.control.keep_safety import list_keep_hazards, list_untested_conditions
from camtuner.control.memory import LightingMemory
from camtuner.control.recommendations import Basis, Recommendation, map_baselines_to_profiles
from camtuner.core.conditions import Condition, format_condition
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import Values, get_active_values
from camtuner.scene.device_model import DeviceModel
from camtuner.store.records import CameraRecord


class KeepCheck(NamedTuple):
    """The result of the safety check of `keep` for one set of tuned settings."""

    condition: Condition | None
    """The lighting for which the settings are recommended, or None if they are only on the camera now."""
    changes: Values
    is_applied: bool
    """Whether the camera had these settings at its latest reading, so that `keep` would take them."""
    is_kept: bool
    """Whether they are the baseline already. `changes` and `hazards` are then relative to the former baseline."""
    hazards: list[str]
    untested_conditions: list[Condition]

    @property
    def name(self) -> str:
        """The settings' name in a sentence, such as "the settings for night"."""
        if self.is_kept:
            return "your present settings"
        return f"the settings for {format_condition(self.condition)}" if self.condition else "the tuned settings"

    def format_text(self) -> str:
        """Returns sentences that say whether `keep` accepts the settings, and why not or with what reservation."""
        name = self.name.capitalize()
        if self.is_applied and not self.is_kept:
            name += ", which are on the camera now,"
        if self.hazards:
            remedy = "camtuner restore --at undoes a keep" if self.is_kept else "camtuner keep refuses them"
            return " ".join([f"{name} are not safe to leave on: {remedy}.", *self.hazards])
        text = f"{name} show no harm in the lighting seen"
        if not self.is_kept:
            text += ", so camtuner keep accepts them"
        text += "." if self.is_applied or self.is_kept else " while they are on the camera."
        if self.untested_conditions:
            text += f" They have not been tried in this lighting: {format_conditions(self.untested_conditions)}."
        return text


@dataclass(frozen=True)
class KeepVerdict:
    """The checks of all the tuned settings of one camera."""

    checks: tuple[KeepCheck, ...] = ()

    @property
    def has_safe_settings(self) -> bool | None:
        """Whether any tuned settings are safe in all the lighting seen, or None if there are no tuned settings."""
        return any(not check.hazards for check in self.checks) if self.checks else None

    @property
    def answer(self) -> str:
        """The conclusion, as the answer to "Can one set of settings stay on?"."""
        if self.has_safe_settings is None:
            return "There are no tested settings to keep."
        if safe_check := next((check for check in self.checks if not check.hazards), None):
            return f"Yes, in the lighting seen so far: {safe_check.name}."
        return "No. Leave camtuner running, or enter each set in the camera's own day or night profile."

    def serialize_fields(self) -> dict[str, Any]:
        """Returns the verdict as a JSON-serializable dict."""
        checks = [check._asdict() for check in self.checks]
        return {"has_safe_settings": self.has_safe_settings, "answer": self.answer, "checks": checks}


def create_keep_verdict(
    recommendations: Sequence[Recommendation],
    memory: LightingMemory,
    model: DeviceModel,
    config: CameraConfig,
    record: CameraRecord,
) -> KeepVerdict:
    """Checks each set of settings that tuning has kept, and the settings that are on the camera now."""
    current_settings = Settings(get_active_values(record.ownership.values))
    candidates: dict[Settings, tuple[Condition | None, Settings]] = {}
    for basis in (Basis.KEPT, Basis.TESTED, Basis.UNMEASURED):
        for recommendation in recommendations:
            if recommendation.basis == basis:
                start_settings = recommendation.former_baseline or recommendation.baseline
                candidates.setdefault(recommendation.settings, (recommendation.condition, start_settings))
    baselines = map_baselines_to_profiles(record.ownership)
    candidates.setdefault(current_settings, (None, next(iter(baselines))))
    checks = (
        KeepCheck(
            condition,
            settings.get_changes(baseline),
            settings == current_settings,
            settings in baselines,
            list_keep_hazards(memory, settings, baseline, config, model, record.identity.scales),
            list_untested_conditions(memory, settings, baseline),
        )
        for settings, (condition, baseline) in candidates.items()
        if settings != baseline
    )
    return KeepVerdict(tuple(checks))


def format_conditions(conditions: Iterable[Condition]) -> str:
    """Returns the names of `conditions`, separated by commas."""
    return ", ".join(map(format_condition, conditions))
