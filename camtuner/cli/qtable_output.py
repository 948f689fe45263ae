"""Formats the tables and the JSON output of `camtuner qtable show`."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from camtuner.agent.exposure_values import ExposureValues, ExposureWeights
from camtuner.agent.known_lighting import KnownLighting, list_known_lighting
from camtuner.agent.policy_file import Policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.agent.typical_lighting import FirstTrial, list_first_trials
from camtuner.cli.common import print_table
from camtuner.config.camera import CameraConfig
from camtuner.config.tuning import TUNING
from camtuner.control.memory import LightingMemory, WriteGroup, get_action_group
from camtuner.control.summary import summarize_memory
from camtuner.core.controls.device import get_exposure_values, strip_annotation
from camtuner.core.controls.formatting import format_values
from camtuner.core.controls.ids import EXPOSURE_CONTROLS
from camtuner.core.controls.shutter import format_shutter, parse_shutter_s
from camtuner.core.controls.values import Value, Values
from camtuner.scene.lighting import describe_lighting
from camtuner.scene.reward import SubjectReward
from camtuner.scene.subjects.model import SubjectHistory
from camtuner.scene.subjects.summary import summarize_subjects
from camtuner.store.records import CameraRecord, get_locked_controls
from camtuner.store.status import UNASSESSED, Assessment
from estimators.quality.catalogue import get_metric_name

MAX_PRETRAINED_ROW_COUNT = 20
MAX_LISTED_ACTION_COUNT = 3
SHUTTER_ROUNDING_TOLERANCE = 0.05
"""The relative error up to which a shutter time is printed as 1/N s."""


@dataclass(frozen=True)
class PolicySource:
    """A policy to display, read from a file or from a camera's state. The optional fields are set only for a camera."""

    name: str
    policy: Policy
    camera: CameraConfig | None = None
    record: CameraRecord | None = None
    assessment: Assessment = UNASSESSED
    memory: LightingMemory = field(default_factory=LightingMemory)
    subjects: SubjectHistory = field(default_factory=SubjectHistory)


class ExperienceCounts(NamedTuple):
    """The numbers of decisions and exposure trials on real cameras that a policy has learnt from."""

    decision_count: int
    exposure_trial_count: int

    def exceeds(self, other: "ExperienceCounts") -> bool:
        """Returns whether either count is greater than in `other`.

        One is enough, since experience with one group of controls does not replace experience with the other.
        """
        return self.decision_count > other.decision_count or self.exposure_trial_count > other.exposure_trial_count


def count_experience(policy: Policy) -> ExperienceCounts:
    """Counts the decisions and exposure trials of `policy` on real cameras, excluding pre-training."""
    decision_count = sum(experience.decisions for experience in policy.agent.experiences)
    return ExperienceCounts(decision_count, _get_exposure_weights(policy).trial_count)


def summarize_source(source: PolicySource) -> dict[str, object]:
    """Returns the dictionary that `qtable show --json` prints for one policy.

    It has the policy's name and training counts, and summaries of its lighting conditions, trials and subjects.
    """
    exposure_weights = _get_exposure_weights(source.policy)
    return {
        "source": source.name,
        "policy": source.policy.name,
        "analytic": source.policy.analytic,
        "pretrained_scenes": _count_image_scenes(source.policy),
        "exposure_pretrained_scenes": exposure_weights.scene_count,
        "exposure_trials": exposure_weights.trial_count,
        "lights": [_summarize_lighting(lighting) for lighting in _list_lighting(source)],
        "lighting_memory": summarize_memory(source.memory),
        "exposure": _summarize_exposure_trials(source.memory),
        "exposure_first_trials": [_summarize_first_trial(trial) for trial in _list_first_trials(source)],
        "subjects": [asdict(summary) for summary in summarize_subjects(source.subjects)],
    }


def print_source(source: PolicySource) -> None:
    """Prints the tables of `qtable show` for one policy: image controls, exposure controls, trials and subjects."""
    policy = source.policy
    scene_count = _count_image_scenes(policy)
    pretraining_text = f", pre-trained on {scene_count} scenes" if scene_count else ""
    print(f"{source.name}: {policy.name} policy for {policy.analytic}{pretraining_text}.")
    _print_image_table(source)
    if policy.name == "dyna":
        _print_exposure_table(source)
    if source.memory.records:
        _print_memory_table(source.memory)
    for summary in summarize_subjects(source.subjects):
        print(summary.format_text())


def format_rounded_shutter(value: Value) -> str:
    """Formats a shutter time such as `0.0333 s` as `1/30 s`. A time not close to 1/N s, like `0.4 s`, is unchanged."""
    time_s = parse_shutter_s(value)
    denominator = round(1 / time_s) if time_s else 0
    if denominator < 2 or not math.isclose(denominator * time_s, 1, rel_tol=SHUTTER_ROUNDING_TOLERANCE):
        return str(value)
    annotation = str(value).removeprefix(str(strip_annotation(value)))
    return f"1/{denominator} s{annotation}"


def _get_exposure_weights(policy: Policy) -> ExposureWeights:
    """Returns the exposure weights of `policy`. They are empty for the `paper` policy, whose agent has none."""
    return policy.agent.exposure_weights if isinstance(policy.agent, SarsaAgent) else ExposureWeights()


def _count_image_scenes(policy: Policy) -> int:
    """Returns the number of scenes on which `policy` was pre-trained for the image controls."""
    return sum(experience.scenes for experience in policy.agent.experiences)


def _list_lighting(source: PolicySource) -> list[KnownLighting]:
    """Returns the lighting conditions that the policy has seen on a camera.

    If there are none, returns up to `MAX_PRETRAINED_ROW_COUNT` of those with the most pre-training.
    """
    agent = source.policy.agent
    max_count = len(agent.camera_experiences) or MAX_PRETRAINED_ROW_COUNT
    return list_known_lighting(agent, max_count, source.assessment.light)


def _list_exposure_controls(source: PolicySource) -> set[str]:
    """Returns the camera's exposure controls that are not locked. All are assumed until the camera reports its own."""
    controls = set(get_exposure_values(source.record.ownership.baseline) if source.record else EXPOSURE_CONTROLS)
    return controls.difference(get_locked_controls(source.camera, source.record) if source.camera else ())


def _list_first_trials(source: PolicySource) -> list[FirstTrial]:
    """Returns the exposure action that the policy would try first in each typical lighting condition.

    The list is empty for the `paper` policy, which does not tune exposure.
    """
    agent = source.policy.agent
    if not isinstance(agent, SarsaAgent):
        return []
    equal_weights = dict.fromkeys(source.policy.analytic.split("+"), 1.0)
    reward = SubjectReward(source.camera.analytic_weights if source.camera else equal_weights)
    return list_first_trials(ExposureValues(agent.exposure_weights), reward, _list_exposure_controls(source))


def _summarize_lighting(lighting: KnownLighting) -> dict[str, object]:
    """Returns the JSON object for one lighting condition and the policy's experience in it."""
    experience = lighting.experience
    fields = {}
    for key, value in asdict(experience).items():
        is_named_tuple = hasattr(value, "_asdict")
        fields[key] = value._asdict() if is_named_tuple else value
    return {
        "name": lighting.name,
        "description": describe_lighting(experience.light),
        "present": lighting.is_current,
    } | fields


def _summarize_first_trial(trial: FirstTrial) -> dict[str, object]:
    """Returns a dictionary for `--json`: a lighting condition, its shutter limit, the first exposure action to try
    there, and each action's value.
    """
    return {
        "description": trial.lighting.description,
        "shutter_limit": format_shutter(trial.lighting.shutter_limit_s),
        "action": trial.action,
        "values": {action: round(value, 1) for action, value in trial.action_values.items()},
    }


def _summarize_exposure_trials(memory: LightingMemory) -> list[dict[str, Any]]:
    """Returns a summary dictionary for each lighting condition in `memory` whose baseline has exposure controls.

    They cover only the exposure trials, and are the value of the JSON key `exposure`.
    """
    records = []
    for record in memory.records:
        trials = [result for result in record.results[1:] if get_action_group(result.action) == WriteGroup.EXPOSURE]
        if record.baseline.exposure_values:
            records.append(replace(record, results=[record.results[0], *trials]))
    return summarize_memory(memory.model_copy(update={"records": records}))


def _print_image_table(source: PolicySource) -> None:
    """Prints the preferred image settings, estimated gain and experience for each lighting condition."""
    lightings = _list_lighting(source)
    decision_count = count_experience(source.policy).decision_count
    if not lightings:
        print("\nPicture controls: it has learnt nothing yet.")
        return
    if decision_count:
        print(f"\nPicture controls. Decisions: {decision_count}. Lighting conditions: {len(lightings)}.")
    else:
        print("\nPicture controls: it has learnt nothing yet on a camera. Pre-training covered these conditions most.")
    rows = []
    for lighting in lightings:
        experience = lighting.experience
        gain_text = f"{experience.gain_points:+.1f} points" if experience.previews else ""
        experience_text = f"scenes {experience.scenes}"
        if decision_count:
            experience_text = (
                f"decisions {experience.decisions}, previews {experience.previews}, "
                f"writes {experience.writes} (undone {experience.undone})"
            )
        title = lighting.format_title(source.assessment.condition)
        rows.append((title, lighting.format_preference(source.record), gain_text, experience_text))
    print_table(("In this light", "Its best", "Estimated gain", "Experience"), rows)
    metric_names = sorted(set(map(get_metric_name, source.policy.analytic.split("+"))))
    print(f"A gain is the estimator's, in points of {' and '.join(metric_names)}; a small one is not acted on.")


def _print_exposure_table(source: PolicySource) -> None:
    """Prints the experience with the exposure controls, and the first action in each typical lighting condition.

    The table of typical conditions is omitted once the lighting memory contains real exposure trials.
    """
    if not _list_exposure_controls(source):
        print("\nExposure controls: the camera has none that camtuner may tune.")
        return
    weights = _get_exposure_weights(source.policy)
    print(f"\nExposure controls. Pre-training scenes: {weights.scene_count}. Real trials: {weights.trial_count}.")
    first_trials = _list_first_trials(source)
    if not first_trials or any(summary["trials"] for summary in _summarize_exposure_trials(source.memory)):
        return
    rows = []
    for lighting, action, action_values in first_trials:
        value_texts = [f"{name}: {value:+.1f}" for name, value in action_values.items()]
        limit_text = format_shutter(lighting.shutter_limit_s)
        values_column = ", ".join(value_texts[:MAX_LISTED_ACTION_COUNT])
        rows.append((lighting.description, limit_text, action or "nothing", values_column))
    print_table(("In this typical light", "Shutter limit", "Tries first", "Highest values"), rows)
    print(
        "A value is the expected gain in points, less the cost of the writes. "
        f"An action is tried above {TUNING.min_action_value_points:+.1f}."
    )


def _print_memory_table(memory: LightingMemory) -> None:
    """Prints the results of the trials on the real camera, with one row for each lighting condition."""
    rows = []
    for summary in summarize_memory(memory):
        gain_text = ""
        if summary["gain_points"]:
            gain_text = f"up to {summary['gain_points']:+.1f} over {_format_changes(summary['began_with'])}"
        undone_count = sum(bool(trial["failure"]) for trial in summary["trials"])
        trials_text = f"{len(summary['trials'])} (undone {undone_count})"
        statistics_text = f"{summary['level']}, {summary['noise']}"
        preferred_text = _format_changes(summary["preferred"])
        rows.append((summary["description"], statistics_text, preferred_text, gain_text, trials_text))
    print("\nReal trials of the picture and exposure controls. The lighting condition that was seen last comes first.")
    print_table(("In this light", "Grey, noise", "Its best", "Estimated gain", "Trials"), rows)


def _format_changes(changes: Values) -> str:
    """Formats the settings that differ from the baseline, or returns "your settings" if none does."""
    if "shutter" in changes:
        changes = changes | {"shutter": format_rounded_shutter(changes["shutter"])}
    return format_values(changes) or "your settings"
