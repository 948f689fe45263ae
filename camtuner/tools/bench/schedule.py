"""Defines the lighting phases of a simulated day from noon to noon, and the times at which a method decides."""

from collections.abc import Collection, Iterator

import numpy as np

PHASES = ("noon", "backlight", "dusk", "night", "deep night", "infrared", "dawn", "fog")
DAYTIME_PHASES = ("noon", "backlight", "fog")
NIGHT_PHASES = ("night", "deep night", "infrared")
EMPTY_PHASES = ("deep night", "infrared")
"""The phases in which the camera shows no subject. In the others, the view is empty for a third of the time."""
BAD_PRESET = "bad preset"
"""The name of a separate episode of one noon phase, on a camera that starts with poor image settings."""

PHASE_DURATION_S = 3 * 3600
LIGHTING_STEP_S = 900.0
"""The interval at which the lighting changes during dusk and dawn, and at which decisions resume in any phase."""
DECISION_INTERVAL_S = 5.0
INITIAL_DECISION_COUNT = 32
"""The number of decisions at the start of a phase."""
STEP_DECISION_COUNT = 7
"""The number of decisions at each later lighting step of a phase."""


def get_phase(time_s: float) -> str:
    """Returns the name of the lighting phase at `time_s`, which is in seconds from the first noon."""
    return PHASES[int(time_s // PHASE_DURATION_S) % len(PHASES)]


def get_phase_end_s(phase_index: int) -> float:
    """Returns the time of the last second of the lighting phase, in seconds from the first noon."""
    return (phase_index + 1) * PHASE_DURATION_S - 1


def is_view_empty(time_s: float, empty_phases: Collection[str] = EMPTY_PHASES) -> bool:
    """Returns whether the camera shows no subjects at `time_s`."""
    return get_phase(time_s) in empty_phases or time_s // LIGHTING_STEP_S % 3 == 1


def list_decision_offsets(interval_s: float | None) -> list[float]:
    """Returns the times of the decisions in a lighting phase, in seconds from its start.

    With `interval_s`, they are evenly spaced. Without it, a group of decisions follows each lighting step, and the
    remaining time until the next step is skipped.
    """
    if interval_s:
        return list(np.arange(0, PHASE_DURATION_S - DECISION_INTERVAL_S, interval_s, dtype=float).tolist())
    offsets_s: list[float] = []
    for step_index in range(round(PHASE_DURATION_S / LIGHTING_STEP_S)):
        decision_count = STEP_DECISION_COUNT if step_index else INITIAL_DECISION_COUNT
        offsets_s += [step_index * LIGHTING_STEP_S + index * DECISION_INTERVAL_S for index in range(decision_count)]
    return offsets_s


def iter_decision_times(phase_count: int, interval_s: float | None = None) -> Iterator[float]:
    """Yields the time of every decision in the first `phase_count` lighting phases, in seconds from the first noon."""
    offsets_s = list_decision_offsets(interval_s)
    for phase_index in range(phase_count):
        for offset_s in offsets_s:
            yield phase_index * PHASE_DURATION_S + offset_s


def list_sample_times(start_s: float, duration_s: float, sample_count: int) -> list[float]:
    """Returns the midpoints of `sample_count` equal intervals that cover `duration_s` from `start_s`."""
    return [start_s + duration_s * (index + 0.5) / sample_count for index in range(sample_count)]
