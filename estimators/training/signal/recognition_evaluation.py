"""Measures a recognition model's calibration, and the regret of the shutter limits that it selects, on test sites."""

from collections.abc import Sequence

import numpy as np

from camtuner.core.archives import Arrays
from estimators.quality.signal_models import predict_recognitions
from estimators.training.signal.recognition import TEST_LIMITS_S

CALIBRATION_BIN_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8)
FORECAST_SOURCE_INDEX = 3
"""The index in `TEST_LIMITS_S` of the limit from whose frames the shorter and longer limits are forecast."""


def predict_site_rates(subject_name: str, site: Arrays, source_index: int | None = None) -> np.ndarray:
    """Returns the predicted recognition rate at each limit of `site`.

    It is forecast from the frames at the limit `source_index`, or if that is None, measured on each limit's own frames.
    """
    rates = []
    for index, blurs_heights in enumerate(site["blurs_heights"]):
        frame_index = index if source_index is None else source_index
        level_stops = site["level_stops"] + site["exposure_stops"][frame_index]
        lost_stops = np.log2(site["shutter_times_s"][frame_index] / site["shutter_times_s"][index])
        features = site["features"][frame_index]
        curve = predict_recognitions(subject_name, features, site["heights_px"], level_stops, lost_stops)
        rates.append(curve.compute_retained_fractions(blurs_heights).mean())
    return np.array(rates)


def format_evaluation(subject_name: str, sites: Sequence[Arrays]) -> str:
    """Returns Markdown tables of the shipped model's calibration and regret on the test `sites`, in percent."""
    true_rates = 100 * np.array([site["is_recognised"].mean(axis=1) for site in sites])
    measured_rates = 100 * np.array([predict_site_rates(subject_name, site) for site in sites])
    forecast_rates = 100 * np.array([predict_site_rates(subject_name, site, FORECAST_SOURCE_INDEX) for site in sites])
    lines = ["| Prediction | Pairs of site and limit | Predicted | True |", "|---|---|---|---|"]
    for name, rates in (("Measured", measured_rates), ("Forecast", forecast_rates)):
        bin_indices = np.digitize(rates / 100, CALIBRATION_BIN_EDGES)
        for is_in_bin in (bin_indices == index for index in np.unique(bin_indices)):
            means = f"{rates[is_in_bin].mean():.0f}% | {true_rates[is_in_bin].mean():.0f}%"
            lines.append(f"| {name} | {is_in_bin.sum()} | {means} |")
    fixed_index = true_rates.mean(axis=0).argmax()
    source_limit = f"1/{1 / TEST_LIMITS_S[FORECAST_SOURCE_INDEX]:.0f} s"
    selections = {
        "The best for each site, in hindsight": true_rates.argmax(axis=1),
        "The model, on each limit's frames": measured_rates.argmax(axis=1),
        f"The model, forecasting from {source_limit}": forecast_rates.argmax(axis=1),
        f"The best fixed limit, 1/{1 / TEST_LIMITS_S[fixed_index]:.0f} s": fixed_index,
        f"Always {source_limit}": FORECAST_SOURCE_INDEX,
    }
    lines += ["", f"| Shutter limit on {len(sites)} sites | Recognised | Regret, in points |", "|---|---|---|"]
    for name, indices in selections.items():
        selected_rates = true_rates[np.arange(len(sites)), indices]
        regrets = true_rates.max(axis=1) - selected_rates
        standard_error = regrets.std() / len(sites) ** 0.5
        lines.append(f"| {name} | {selected_rates.mean():.1f}% | {regrets.mean():.1f} ± {standard_error:.1f} |")
    return "\n".join(lines)
