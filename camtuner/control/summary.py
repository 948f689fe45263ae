"""Summarizes the lighting memory for `qtable show`."""

from typing import Any

from camtuner.control.memory import LightingMemory, LightingRecord
from camtuner.core.conditions import format_condition
from camtuner.scene.conditions import BACKLIGHT_HIGHLIGHT_FRACTION, GLARE_BLACK_LEVEL, MONOCHROME_COLOURFULNESS
from camtuner.scene.statistics import FrameStatistics

LEVEL_NAMES = ((40, "very dark"), (75, "dark"), (170, "well lit"), (256, "very bright"))
"""Pairs of an exclusive upper bound on the mean grey level, and the name of that brightness."""
NOISY_LEVEL = 8


def summarize_memory(memory: LightingMemory) -> list[dict[str, Any]]:
    """Returns a dict for each lighting condition, most recent first, with the keys of `qtable show --json`."""
    return [_summarize_record(record) for record in memory.records]


def _summarize_record(record: LightingRecord) -> dict[str, Any]:
    """Returns a JSON-serializable dict for one lighting condition: its description, grey level, noise, initial and best
    settings, gain and trials.
    """
    baseline = record.baseline
    statistics = record.results[0].statistics
    best_result = record.kept_results[-1]
    start_result = next((result for result in record.kept_results if not result.is_measured), record.results[0])
    trials = [result for result in record.results[1:] if result.is_measured]
    return {
        "description": f"{format_condition(record.condition)}: {_describe_statistics(statistics)}",
        "level": round(statistics.level),
        "noise": round(statistics.noise, 1),
        "began_with": start_result.settings.get_changes(baseline),
        "preferred": best_result.settings.get_changes(baseline),
        "gain_points": round(best_result.gain_points, 1),
        "trials": [{"values": trial.settings.get_changes(baseline), "failure": trial.failure} for trial in trials],
    }


def _describe_statistics(statistics: FrameStatistics) -> str:
    """Returns a short description of an image, such as "dark, noisy, no colour"."""
    level_name = next(name for max_level, name in LEVEL_NAMES if statistics.level < max_level)
    traits = {
        "noisy": statistics.noise > NOISY_LEVEL,
        "hazy": statistics.black > GLARE_BLACK_LEVEL,
        "against the light": statistics.highlights > BACKLIGHT_HIGHLIGHT_FRACTION,
        "no colour": statistics.colour < MONOCHROME_COLOURFULNESS,
    }
    return ", ".join([level_name, *(trait for trait, applies in traits.items() if applies)])
