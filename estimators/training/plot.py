"""Plots an estimator's predictions against the true values."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from estimators.training.evaluation import ScorerResults


def plot_evaluation(
    title: str, model_results: ScorerResults, rule_results: ScorerResults, scene_lighting: Sequence[str]
) -> Figure:
    """Returns a figure with three panels, grouped by the lighting condition of each scene in `scene_lighting`.

    The panels show the estimated against the true quality, the predicted against the true change from neutral settings,
    and the AP50 gain of the exposure rule's choice, the estimator's choice and the best choice.
    """
    figure = Figure((14, 4.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    quality_axes, change_axes, gain_axes = figure.subplots(1, 3)
    masks_by_lighting = {name: np.array(scene_lighting) == name for name in sorted(set(scene_lighting))}
    predicted_changes = model_results.score[:, 1:] - model_results.score[:, :1]
    true_changes = model_results.true_ap50[:, 1:] - model_results.true_ap50[:, :1]
    for name, mask in masks_by_lighting.items():
        quality_axes.scatter(model_results.true_quality[mask], model_results.quality[mask], 12, alpha=0.7, label=name)
        change_axes.scatter(true_changes[mask], predicted_changes[mask], 12, alpha=0.7)
    for axes, true_values in ((quality_axes, model_results.true_quality), (change_axes, true_changes)):
        axes.axline((true_values.mean(), true_values.mean()), slope=1, color="grey", linewidth=0.8)
    quality_axes.set(title="A dot for each setting of each scene", xlabel="True quality", ylabel="Estimated quality")
    quality_axes.legend()
    change_axes.set(title="Change from neutral settings", xlabel="True AP50, points", ylabel="Ranking score, points")

    best_gains = model_results.true_ap50.max(1) - model_results.true_ap50[:, 0]
    bars = {
        "Exposure rule": (rule_results.gains, "silver"),
        "Estimator": (model_results.gains, "navy"),
        "Best": (best_gains, "lightskyblue"),
    }
    group_count = len(masks_by_lighting)
    for bar_offset, (name, (gains, colour)) in enumerate(bars.items(), start=-1):
        mean_gains = [gains[mask].mean() for mask in masks_by_lighting.values()]
        gain_axes.bar(np.arange(group_count) + bar_offset / 4, mean_gains, 1 / 4, color=colour, label=name)
    gain_axes.set_xticks(range(group_count), list(masks_by_lighting), rotation=20)
    gain_axes.axhline(0, color="black", linewidth=0.8)
    gain_axes.set(title="What the top choice gains over neutral", ylabel="True AP50, points")
    gain_axes.legend()
    return figure
