"""Draws the speeds of each site's subjects in the image, in subject heights per second."""

import numpy as np

from virtual_camera.traffic.people import PERSON_HEIGHT_FACES

SITE_QUANTILES = (0, 0.25, 0.75, 1)
PERSON_MEDIAN_SPEEDS = (0.07, 0.3, 0.8, 3.0)
"""The median speeds at `SITE_QUANTILES`: people loiter at a quarter of sites, walk at half, and run or cycle elsewhere.
"""
CAR_MEDIAN_SPEEDS = (0.3, 1.2, 4.0, 12.0)
"""The same for cars that are 1.5 m high: from a queue at a barrier to 65 km/h across the view."""
PLATE_MEDIAN_SPEEDS = (3.0, 8.0, 30.0, 70.0)
"""The same for plates that are 0.11 m high: from 1 to 28 km/h across the line of sight."""
FACE_MEDIAN_SPEEDS = tuple(PERSON_HEIGHT_FACES * speed for speed in PERSON_MEDIAN_SPEEDS)
GOLDEN_RATIO_STEP = (5**0.5 - 1) / 2


def get_median_speed(category: str, camera_index: int) -> float:
    """Returns the median speed of the subjects at camera number `camera_index`, in subject heights per second.

    Any `category` but `car` uses the speeds of people.
    """
    return _interpolate_speed(CAR_MEDIAN_SPEEDS if category == "car" else PERSON_MEDIAN_SPEEDS, camera_index)


def get_traffic_speed(subject: str, camera_index: int) -> float:
    """Returns the median speed of the plates or the faces at camera number `camera_index`, in heights per second."""
    return _interpolate_speed(PLATE_MEDIAN_SPEEDS if subject == "plate" else FACE_MEDIAN_SPEEDS, camera_index)


def _interpolate_speed(speeds: tuple[float, ...], camera_index: int) -> float:
    """Returns the speed at the camera's quantile, given the `speeds` at `SITE_QUANTILES`.

    The cameras' quantiles are a low-discrepancy sequence, so that even a few cameras cover the range evenly.
    """
    quantile = (0.5 + camera_index * GOLDEN_RATIO_STEP) % 1
    return float(np.exp(np.interp(quantile, SITE_QUANTILES, np.log(speeds))))
