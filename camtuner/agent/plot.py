"""Plots an agent's action values over brightness and contrast, for each lighting condition."""

import math
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from camtuner.agent.known_lighting import KnownLighting, list_known_lighting
from camtuner.agent.policy_file import Agent
from camtuner.agent.value_map import create_value_map
from camtuner.store.records import CameraRecord
from camtuner.store.status import Assessment

MAX_PANEL_COUNT = 12
MAX_COLUMN_COUNT = 3


def plot_values(agent: Agent, title: str, path: Path, assessment: Assessment, record: CameraRecord | None) -> None:
    """Saves a figure to `path` with one panel of action values for each of the agent's main lighting conditions."""
    lightings = list_known_lighting(agent, MAX_PANEL_COUNT, assessment.light)
    column_count = min(len(lightings), MAX_COLUMN_COUNT)
    row_count = math.ceil(len(lightings) / column_count)
    figure = Figure((4.8 * column_count, 4.9 * row_count + 0.9), layout="constrained")
    figure.suptitle(f"{title}\nArrows: the step that it would take from each setting.", parse_math=False)
    for panel_number, lighting in enumerate(lightings, start=1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        _draw_panel(axes, agent, lighting, lighting.format_title(assessment.condition), record)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def _draw_panel(axes: Axes, agent: Agent, lighting: KnownLighting, title: str, record: CameraRecord | None) -> None:
    """Draws the greedy actions in `lighting` as arrows, and the path from the baseline to the preferred adjustment."""
    experience = lighting.experience
    arrows, path = create_value_map(agent, experience)
    if arrows:
        *vectors, strengths = np.transpose(arrows)
        axes.quiver(*vectors, color="grey", alpha=0.15 + 0.6 * strengths, pivot="mid", scale=22)
    points = [(adjustment.brightness, adjustment.contrast) for adjustment in path]
    axes.plot(*zip(*points, strict=True), color="tab:orange", label="its path")
    axes.plot(*points[0], "o", color="white", markeredgecolor="black", markersize=10, label="your settings")
    axes.plot(*points[-1], "*", color="tab:orange", markeredgecolor="black", markersize=26, label="its best")
    axes.set(xlabel="brightness, % of its range", ylabel="contrast, %", xlim=(-7, 107), ylim=(-7, 107))
    if experience.decisions:
        data_source = f"decisions: {experience.decisions}"
    else:
        data_source = f"pre-trained on {experience.scenes} scenes"
    lines = [f"{title} ({data_source})", f"Best: {lighting.format_preference(record)}"]
    wrapped_title = "\n".join(textwrap.fill(line, 52) for line in lines)
    axes.set_title(wrapped_title, fontsize=10, fontweight="bold" if lighting.is_current else None)
