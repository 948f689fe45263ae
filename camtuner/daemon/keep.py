"""Executes `camtuner keep` in the daemon, which knows how the tuned settings do in other lighting."""

from camtuner.control.keep_safety import format_unseen_lighting, list_keep_hazards, list_untested_conditions
from camtuner.control.memory import LightingMemory
from camtuner.core.conditions import format_condition_phrase
from camtuner.core.controls.settings import Settings
from camtuner.core.controls.values import PROFILE_KEY, get_active_values
from camtuner.daemon.learning import LearningState
from camtuner.guard.keep import check_keepable, create_hazard_error, keep_tuned_values
from camtuner.guard.writer import SettingsWriter
from camtuner.store.estimates import get_estimate
from camtuner.store.ownership_report import describe_unreachable_values
from camtuner.store.status import Assessment


def execute_keep(
    writer: SettingsWriter, learning: LearningState, assessment: Assessment, now_s: float, *, force: bool
) -> str:
    """Makes the tuned settings of the latest reading the baseline, and returns a user message with any warnings.

    `now_s` is the Unix time. Unless `force` is set, it raises `KeepRefusedError` if they are unsafe in some lighting.
    """
    check_keepable(writer)
    ownership = writer.ownership
    memory = learning.memory
    settings = Settings(get_active_values(ownership.values))
    baseline = Settings(get_active_values(ownership.baseline))
    scales = writer.record.identity.scales
    hazards = list_keep_hazards(memory, settings, baseline, writer.config, learning.model, scales)
    if hazards and not force:
        raise create_hazard_error(hazards)

    sentences = [keep_tuned_values(writer, now_s, _describe_evidence(assessment))]
    if hazards:
        sentences += ["Warning: they are unsafe in other lighting.", *hazards]
    sentences += _describe_unchecked_lighting(memory, settings, baseline)
    # On a camera that reports its profiles, the first sentence names them, and the undo reaches all of them.
    if ownership.inactive_profiles and PROFILE_KEY not in ownership.values:
        sentences.append("If the camera has day and night profiles, this and its undo apply to the one active now.")
    sentences += describe_unreachable_values(writer.record)
    sentences.append("Tuning is paused until `camtuner resume`, and stopping camtuner leaves these settings on.")
    return " ".join(sentences)


def _describe_evidence(assessment: Assessment) -> str:
    """Returns sentences with the estimated gain and video size of the tuned settings in the current lighting."""
    estimate = get_estimate(assessment, is_tuned=True)
    lighting_text = format_condition_phrase(assessment.condition) if assessment.condition else "in this light"
    if estimate.gain_points is None:
        return f"Their gain {lighting_text} is unknown."
    return f"Estimated {estimate.format_gain()} {lighting_text}. Video is {estimate.format_video_size()}."


def _describe_unchecked_lighting(memory: LightingMemory, settings: Settings, baseline: Settings) -> list[str]:
    """Returns a sentence if daylight or night has never been seen, and one if `settings` are only predicted safe."""
    sentences = []
    if unseen_text := format_unseen_lighting({record.condition for record in memory.records}):
        sentences.append(f"Unchecked: camtuner has seen no {unseen_text} on this camera, so check the image then.")
    if untested_conditions := list_untested_conditions(memory, settings, baseline):
        untested_text = " or ".join(map(format_condition_phrase, untested_conditions))
        sentences.append(f"They have not been tried {untested_text}, so their effect there is only predicted.")
    return sentences
