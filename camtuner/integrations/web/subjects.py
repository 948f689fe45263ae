"""Formats what was measured of a camera's subjects, for the page's panel and its overlay on the live frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

SUBJECT_TITLES = {"person": "People", "car": "Vehicles", "plate": "Number plates", "face": "Faces"}
MIN_SHADED_WEIGHT = 0.25
"""The lowest weight in a `position_grid` that is shaded. Smoothing gives a lower one to cells beside the paths."""


def describe_subjects(subjects: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns text `entries` for `LiveStatus.subjects`, and the `cells` in which any measured subject passes."""
    grids = [subject["position_grid"] for subject in subjects if subject["position_grid"]]
    return {"entries": list(map(_describe_subject, subjects)), "cells": _list_cells(grids)}


def _describe_subject(subject: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the title and the lines for one kind of subject. Each says whether it is measured or assumed."""
    name = SUBJECT_TITLES[subject["subject"]]
    width_px, height_px = subject["frame_size_px"]
    speed_text = (
        f"{subject['median_speed']:.2g} times their height a second ({subject['speed_px_per_s']} pixels a second)"
    )
    size_text = f"{subject['height_px']} pixels tall, in a frame of {width_px} x {height_px}"
    if subject["measured"]:
        count_text = "once" if subject["subject_count"] == 1 else f"{subject['subject_count']} times"
        title = f"{name}: measured {count_text}"
        return {"title": title, "lines": [f"Typical speed: {speed_text}.", f"Typical size: {size_text}."]}
    lines = [f"Assumed speed: {speed_text}.", f"Assumed size: {size_text}.", "Where they pass is unknown."]
    return {"title": f"{name}: none measured yet", "lines": lines}


def _list_cells(grids: Sequence[Sequence[Sequence[float]]]) -> list[dict[str, float]]:
    """Returns the box, in fractions of the frame, and the highest weight of each cell of `grids` that is shaded."""
    if not grids:
        return []
    weights = np.max(np.array(grids), axis=0)
    row_count, column_count = weights.shape
    return [
        {
            "x": round(column_index / column_count, 4),
            "y": round(row_index / row_count, 4),
            "width": round(1 / column_count, 4),
            "height": round(1 / row_count, 4),
            "weight": float(weights[row_index, column_index]),
        }
        for row_index, column_index in np.argwhere(weights >= MIN_SHADED_WEIGHT).tolist()
    ]
