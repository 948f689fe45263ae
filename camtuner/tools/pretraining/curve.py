"""Draws the learning curve of pre-training for the image controls."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from camtuner.tools.pretraining.training_run import SceneResult

POINT_COUNT = 12


def plot_learning_curve(results: Sequence[SceneResult]) -> Figure:
    """Returns a figure of the gain and the preview count against the number of scenes trained on.

    Each panel compares the policy, before it learnt from a scene, with an empty policy.
    """
    rows = np.array([(index, *result[:4]) for index, result in enumerate(results)])
    # The policy changes most at the start, so each point averages more scenes than the previous one.
    boundaries = np.unique((len(rows) * np.linspace(0, 1, POINT_COUNT + 1) ** 2).astype(int))
    means = np.array([group.mean(0) for group in np.split(rows, boundaries[1:-1])])
    scene_counts, gains, preview_counts, empty_gains, empty_preview_counts = means.T
    panels = {"estimated gain, points": (gains, empty_gains)}
    if preview_counts.any():
        panels["previews needed"] = (preview_counts, empty_preview_counts)
    figure = Figure((8, 6), layout="constrained")
    figure.suptitle("The agent on each scene, before it learnt from it")
    all_axes = figure.subplots(len(panels), squeeze=False).flat
    for axes, (label, (trained_values, empty_values)) in zip(all_axes, panels.items(), strict=True):
        axes.plot(scene_counts, trained_values, "o-", color="tab:orange", label="trained so far")
        axes.plot(scene_counts, empty_values, ".--", color="0.4", label="empty")
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set(xlabel="scenes trained on", ylabel=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure
