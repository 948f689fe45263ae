"""Plots a lighting profile against the time of day."""

from matplotlib.figure import Figure

from camtuner.core.imaging.measurements import Measurements
from virtual_camera.day.profile import SLOT_CENTRES_S, SLOT_COUNT, SLOT_S, LightingProfile
from virtual_camera.day.tables import from_stops


def plot_day(profile: LightingProfile) -> Figure:
    """Returns a figure with a panel for each measurement, showing every tile and the whole frame over 24 hours."""
    hours = SLOT_CENTRES_S / 3600
    lighting = from_stops(profile.light)
    is_measured = profile.frames > 0
    figure = Figure((10, 8), layout="constrained")
    figure.suptitle(f"The day's light: {is_measured.sum()} of {SLOT_COUNT} quarter-hours measured")
    panels = figure.subplots(len(Measurements._fields), sharex=True)
    for axes, name, values in zip(panels, Measurements._fields, lighting.T, strict=True):
        axes.bar(
            hours[~is_measured],
            1,
            SLOT_S / 3600,
            color="0.93",
            transform=axes.get_xaxis_transform(),
            label="interpolated",
        )
        tile_lines = axes.plot(hours, values[:-1].T, color="tab:blue", alpha=0.25, linewidth=0.8)
        tile_lines[0].set_label("each tile")
        axes.plot(hours, values[-1], ".-", color="tab:orange", markevery=is_measured, label="whole frame")
        axes.set(ylabel=name, ylim=(0, 1.05 * values.max() or 1), xlim=(0, 24))
    axes.set_xticks(range(0, 25, 3), [f"{hour:02}:00" for hour in range(0, 25, 3)])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
