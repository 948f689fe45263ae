"""Formats the summaries as tables, for the terminal and the report."""

from collections.abc import Callable, Mapping
from functools import partial

from camtuner.tools.bench.methods import CAMTUNER_METHOD, FIXED_LIMIT_DENOMINATORS
from camtuner.tools.bench.results import DETECTION_SCORE_NAME
from camtuner.tools.bench.summary import SCORED_PHASES, MethodSummary, WorstCase, find_best_fixed_limit

Columns = Mapping[str, Callable[[MethodSummary], object]]
"""The function that returns each column's cell for a method's summary, by column heading."""


def _format_worst_case(worst_case: WorstCase | None, number_format: str) -> str:
    """Returns the value of `worst_case` with its lighting phase and camera index, or "-" if it is None."""
    if worst_case is None:
        return "-"
    return f"{worst_case.value:{number_format}} ({worst_case.phase}, camera {worst_case.camera_index})"


def _format_regressed_phases(summary: MethodSummary) -> str:
    """Returns the lighting phases in which the method significantly lowered AP50 or F1, joined by commas.

    Returns "-" if there are none, and "too few days" if that cannot be determined.
    """
    if summary.harms is None:
        return "too few days"
    return ", ".join(summary.harms) or "-"


def _format_settling_decisions(summary: MethodSummary) -> str:
    """Returns the decision count until a phase's last write as "median (maximum)", or "-" if there was no write."""
    if summary.decisions_to_settle is None:
        return "-"
    return f"{summary.decisions_to_settle} ({summary.max_decisions_to_settle})"


def _format_phase_gain(phase: str, summary: MethodSummary) -> str:
    """Returns the method's AP50 gain in the lighting `phase`, as "mean ± margin"."""
    return str(summary.gain_by_light[phase])


def _format_claim_statistic(field_name: str, number_format: str, summary: MethodSummary) -> str:
    """Returns the `ClaimCalibration` field `field_name` as the text "all phases (night phases)", with "-" for a missing
    value.
    """
    values = [getattr(claims, field_name) if claims else None for claims in (summary.claims, summary.night_claims)]
    overall_text, night_text = ("-" if value is None else format(value, number_format) for value in values)
    return f"{overall_text} ({night_text})"


GAIN_COLUMNS: Columns = {
    DETECTION_SCORE_NAME: lambda summary: f"{summary.ap50:.1f}",
    "mAP": lambda summary: f"{summary.mean_ap:.1f}",
    "Gain": lambda summary: summary.gain,
    "Share": lambda summary: "-" if summary.share_of_possible is None else f"{summary.share_of_possible:.0%}",
    "camtuner's lead": lambda summary: summary.camtuner_leads_by,
    "From 1/30 s": lambda summary: summary.gain_from_short_shutter or "-",
    "First minute": lambda summary: summary.first_minute_gain,
}
PHASE_COLUMNS: Columns = {phase: partial(_format_phase_gain, phase) for phase in SCORED_PHASES}
LOSS_COLUMNS: Columns = {
    "Worst camera by day": lambda summary: _format_worst_case(summary.worst_daytime_gain, "+.1f"),
    "Worst light": lambda summary: f"{summary.worst_gain:+.1f}",
    "Harms": _format_regressed_phases,
    "Found": lambda summary: f"{summary.found:.0f}",
    "False": lambda summary: f"{summary.false:.0f}",
    "Added clipping": lambda summary: f"{summary.added_clipping_percent:.1f}%",
    "H.264 size": lambda summary: f"{summary.h264_growth_percent:+.0f}%",
}
COST_COLUMNS: Columns = {
    "Writes (most)": lambda summary: f"{summary.writes:.0f} ({summary.max_writes})",
    "Late writes": lambda summary: f"{summary.late_writes:.1f}",
    "Exposure trials": lambda summary: f"{summary.trials:.1f}",
    "Calls": lambda summary: f"{summary.calls:.0f}",
    "Decisions to settle (most)": _format_settling_decisions,
}
NIGHT_COLUMNS: Columns = {
    "Gain, each night": lambda summary: ", ".join(map(str, summary.night_gains)),
    "camtuner's lead at night": lambda summary: summary.camtuner_leads_at_night_by,
    "H.264 size at night": lambda summary: f"{summary.night_h264_growth_percent:+.0f}%",
    "Writes a light, each night": lambda summary: ", ".join(f"{count:.1f}" for count in summary.night_writes),
    "Most writes a light, second night": lambda summary: _format_worst_case(summary.max_second_night_writes, ".0f"),
}
CLAIM_COLUMNS: Columns = {
    "Tuned samples (at night)": partial(_format_claim_statistic, "sample_count", "d"),
    "Unknown": partial(_format_claim_statistic, "unknown_share", ".0%"),
    "Claim error": partial(_format_claim_statistic, "mean_claim_error", ".1f"),
    "Largest overstatement": partial(_format_claim_statistic, "max_overstatement", "+.1f"),
    "Inside the interval": partial(_format_claim_statistic, "interval_coverage", ".0%"),
    "Claimed size": partial(_format_claim_statistic, "claimed_size_ratio", ".2f"),
    "True size": partial(_format_claim_statistic, "true_size_ratio", ".2f"),
    "Largest size error": partial(_format_claim_statistic, "max_size_claim_factor", ".2f"),
}
DETECTION_ONLY_HEADINGS = ("mAP", "False")
COLUMNS_BY_TABLE = {
    "gains": GAIN_COLUMNS,
    "phases": PHASE_COLUMNS,
    "losses": LOSS_COLUMNS,
    "costs": COST_COLUMNS,
    "nights": NIGHT_COLUMNS,
    "claims": CLAIM_COLUMNS,
}


def format_table(
    columns: Columns, summaries: Mapping[str, MethodSummary], score_name: str = DETECTION_SCORE_NAME
) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and one row of text for each method in `summaries`.

    The table of reported gains, `CLAIM_COLUMNS`, omits the methods that have no status. A `score_name` other than
    AP50 replaces that heading, and omits `DETECTION_ONLY_HEADINGS`.
    """
    listed_summaries = [
        summary
        for name, summary in summaries.items()
        if columns is not CLAIM_COLUMNS or summary.claims or name == CAMTUNER_METHOD
    ]
    if score_name != DETECTION_SCORE_NAME:
        columns = {
            score_name if heading == DETECTION_SCORE_NAME else heading: format_cell
            for heading, format_cell in columns.items()
            if heading not in DETECTION_ONLY_HEADINGS
        }
    rows = []
    for summary in listed_summaries:
        cells = [str(format_cell(summary)) for format_cell in columns.values()]
        rows.append([summary.title, *cells])
    return ["Method", *columns], rows


def describe_fixed_limit_leads(summaries: Mapping[str, MethodSummary]) -> str:
    """Returns how many of the fixed shutter limits camtuner leads significantly, and its smallest lead.

    The result is empty if `summaries` has no fixed limit.
    """
    best_name = find_best_fixed_limit(summaries)
    if best_name is None:
        return ""
    leads = {name: summaries[name].camtuner_leads_by for name in FIXED_LIMIT_DENOMINATORS if name in summaries}
    significant_count = sum(lead.mean > lead.margin for lead in leads.values())
    return (
        f"The 95% interval of camtuner's lead is above zero for {significant_count} of {len(leads)} fixed shutter "
        f"limits. Its smallest lead is {leads[best_name]}, over 1/{FIXED_LIMIT_DENOMINATORS[best_name]} s."
    )
