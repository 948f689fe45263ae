"""Draws the charts of the bench's report."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.shutter import format_shutter
from camtuner.core.times import DAY_S, HOUR_S
from camtuner.tools.bench.methods import BEST_METHOD, CAMTUNER_METHOD, FACTORY_METHOD, METHODS
from camtuner.tools.bench.results import DETECTION_SCORE_NAME, CameraResult
from camtuner.tools.bench.schedule import PHASE_DURATION_S, PHASES
from camtuner.tools.bench.summary import MethodSummary, find_best_fixed_limit

DEFAULT_COLOUR = "#c8c8c8"


def encode_png(figure: Figure) -> bytes:
    """Returns the Matplotlib `figure` as the bytes of a PNG file, at 100 dpi."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def select_highlight_colours(summaries: Mapping[str, MethodSummary]) -> dict[str, str]:
    """Returns the colour of each highlighted method in `summaries`, including its best fixed shutter limit."""
    colours = {
        "servo": "#7570b3",
        find_best_fixed_limit(summaries): "#4d4d4d",
        CAMTUNER_METHOD: "#d95f02",
        BEST_METHOD: "#9ecae1",
    }
    return {name: colour for name, colour in colours.items() if name is not None and name in summaries}


def plot_gains(summaries: Mapping[str, MethodSummary], score_name: str = DETECTION_SCORE_NAME) -> Figure:
    """Returns a figure of the methods' score gains: over the whole day, and in each lighting phase."""
    figure = Figure((11, 4.6), layout="constrained")
    day_axes, phase_axes = figure.subplots(1, 2, width_ratios=(2, 3))
    colours = select_highlight_colours(summaries)
    _plot_day_gains(day_axes, summaries, colours)
    _plot_phase_gains(phase_axes, summaries, colours)
    day_axes.set(xlabel=f"{score_name} gained over factory settings")
    phase_axes.set(ylabel=f"{score_name} gained")
    figure.legend(loc="outside lower right", ncols=len(colours), frameon=False)
    for axes in (day_axes, phase_axes):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def plot_timeline(
    results: Mapping[str, Sequence[CameraResult]],
    summaries: Mapping[str, MethodSummary],
    score_name: str = DETECTION_SCORE_NAME,
) -> Figure:
    """Returns a figure of the score and of camtuner's settings through the first day of the first camera."""
    figure = Figure((11, 6.8), layout="constrained")
    score_axes, adjustment_axes, exposure_axes = figure.subplots(3, sharex=True)
    phase_edges_h = np.arange(len(PHASES) + 1) * PHASE_DURATION_S / HOUR_S
    for name, colour in {FACTORY_METHOD: DEFAULT_COLOUR, **select_highlight_colours(summaries)}.items():
        score_axes.stairs(
            [results[name][0].days[0][phase].ap50 for phase in PHASES],
            phase_edges_h,
            baseline=None,
            label=METHODS[name].title,
            color=colour,
            linewidth=2.5 if name == CAMTUNER_METHOD else 1.5,
        )
    score_axes.secondary_xaxis("top").set_xticks(phase_edges_h[:-1] + PHASE_DURATION_S / HOUR_S / 2, PHASES)
    score_axes.set(ylabel=score_name)

    run = results[CAMTUNER_METHOD][0].run
    times_s = [0, *(time_s for time_s, _ in run.writes if time_s < DAY_S)]
    edges_h = np.array([*times_s, DAY_S]) / HOUR_S
    history = [run.get_settings(time_s) for time_s in times_s]
    for control in IMAGE_CONTROLS:
        values = [getattr(settings.adjustment, control) for settings in history]
        adjustment_axes.stairs(values, edges_h, baseline=None, label=control, linewidth=1.8)
    adjustment_axes.set(ylabel="camtuner's picture settings", ylim=(-4, 104))

    limits_s = [settings.exposure.shutter_s for settings in history]
    exposure_axes.stairs(limits_s, edges_h, baseline=None, label="shutter limit", color="black", linewidth=1.8)
    for control, colour in (("wdr", "#fdd49e"), ("defog", "#c6dbef")):
        states = [getattr(settings.exposure, control) for settings in history]
        transform = exposure_axes.get_xaxis_transform()
        exposure_axes.fill_between(
            edges_h, [*states, False], step="post", transform=transform, color=colour, alpha=0.6, label=f"{control} on"
        )
    exposure_axes.set(yscale="log", ylim=(min(limits_s) / 1.5, max(limits_s) * 1.5))
    exposure_axes.minorticks_off()
    ticks_s = sorted(set(limits_s))
    exposure_axes.set_yticks(ticks_s, [format_shutter(time_s) for time_s in ticks_s])
    exposure_axes.set(
        xlabel="Hours from noon", ylabel="camtuner's exposure", xticks=phase_edges_h, xlim=(0, edges_h[-1])
    )
    for axes in (score_axes, adjustment_axes, exposure_axes):
        axes.set_axisbelow(True)
        axes.grid(axis="x", color="#e4e4e4")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _plot_day_gains(axes: Axes, summaries: Mapping[str, MethodSummary], colours: Mapping[str, str]) -> None:
    """Draws a bar for each method's mean AP50 gain over factory settings, with its 95% confidence interval."""
    names = sorted(summaries.keys() - {FACTORY_METHOD}, key=lambda name: (summaries[name].gain.mean, name))
    axes.barh(
        [summaries[name].title for name in names],
        [summaries[name].gain.mean for name in names],
        xerr=[summaries[name].gain.margin for name in names],
        color=[colours.get(name, DEFAULT_COLOUR) for name in names],
        ecolor="#888",
    )
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(title="Over the day, with 95% intervals")


def _plot_phase_gains(axes: Axes, summaries: Mapping[str, MethodSummary], colours: Mapping[str, str]) -> None:
    """Draws a group of bars for each lighting phase, with the AP50 gain of each method in `colours`."""
    bar_width = 1 / (len(colours) + 1)
    for index, (name, colour) in enumerate(colours.items()):
        gains = [summaries[name].gain_by_light[phase].mean for phase in PHASES]
        positions = np.arange(len(PHASES)) + (index - (len(colours) - 1) / 2) * bar_width
        axes.bar(positions, gains, bar_width, color=colour, label=summaries[name].title)
    axes.set_xticks(range(len(PHASES)), PHASES, rotation=25)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title="Under each light")
