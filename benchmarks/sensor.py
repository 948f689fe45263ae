"""Compares the simulated sensor with real photographs of one scene at several shutter times."""

import argparse
import csv
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import BgrImage, to_grey
from virtual_camera.imaging.sensor import Exposure, Metering, Sensor
from virtual_camera.imaging.weather import Weather

MAX_DIFFERENCE_STOPS = 3
"""Maximum amount by which the target's shutter time is shorter than the source's."""
MIN_SOURCE_LEVEL = 60
MAX_SOURCE_LEVEL = 170
"""A photograph is used as a source only if it is well exposed: its mean grey level is within these limits."""


class Photograph(NamedTuple):
    image: BgrImage
    exposure_s: float


def compute_level_errors(source: Photograph, target: Photograph) -> list[float]:
    """Predicts the mean grey level of `target` from `source` by three methods, and returns each signed error.

    The methods are the simulated sensor, scaling the levels in proportion to the exposure time, and no change.
    """
    weather = Weather(required_exposure_s=source.exposure_s)
    metering = Metering(target.exposure_s, 1)
    simulated_image = Sensor().capture(source.image, weather, Exposure(), metering, np.random.default_rng(0))
    source_levels = to_grey(source.image)
    scaled_levels = (source_levels * (target.exposure_s / source.exposure_s)).clip(0, 255)
    true_level = to_grey(target.image).mean()
    return [float(levels.mean() - true_level) for levels in (to_grey(simulated_image), scaled_levels, source_levels)]


def main() -> None:
    """Prints the grey-level error with which the simulated sensor and two baselines predict real photographs at shorter
    shutter times.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directory",
        metavar="folder",
        type=Path,
        help="a directory with an exposures.csv that has the columns file, scene and exposure_s",
    )
    directory = parser.parse_args().directory
    photographs_by_scene = defaultdict(list)
    for row in csv.DictReader((directory / "exposures.csv").read_text().splitlines()):
        photograph = Photograph(read_image(directory / row["file"]), float(row["exposure_s"]))
        photographs_by_scene[row["scene"]].append(photograph)

    errors_by_stops = defaultdict(list)
    for photographs in photographs_by_scene.values():
        for source, target in permutations(photographs, 2):
            stops = round(np.log2(source.exposure_s / target.exposure_s))
            is_well_exposed = MIN_SOURCE_LEVEL <= to_grey(source.image).mean() <= MAX_SOURCE_LEVEL
            if 0 < stops <= MAX_DIFFERENCE_STOPS and is_well_exposed:
                errors_by_stops[stops].append(compute_level_errors(source, target))

    print("Stops shorter, pairs, and the mean error in grey levels of: the sensor (its bias), linear levels, no change")
    for stops, errors in sorted(errors_by_stops.items()):
        sensor_error, linear_error, unchanged_error = np.abs(errors).mean(0)
        sensor_bias = np.mean(errors, 0)[0]
        print(
            f"{stops}  {len(errors)}  {sensor_error:.1f} ({sensor_bias:+.1f})  "
            f"{linear_error:.1f}  {unchanged_error:.1f}"
        )


if __name__ == "__main__":
    main()
