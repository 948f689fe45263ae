"""Writes the backbone that the estimators share. After replacing it, every estimator must be retrained."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.footage import Footage, read_image
from camtuner.core.imaging.images import shrink_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import sample_response
from estimators.quality.views import Views, create_views
from estimators.training.backbone import build_backbone
from virtual_camera.imaging.weather import sample_weather_for_scene

CALIBRATION_IMAGE_COUNT = 96


def iter_calibration_views(image_paths: list[Path]) -> Iterator[Views]:
    """Yields the network inputs that calibrate quantization: random images, in random weather and camera settings."""
    rng = np.random.default_rng(0)
    for index in rng.choice(len(image_paths), CALIBRATION_IMAGE_COUNT):
        image = shrink_image(read_image(image_paths[index]))
        _, weather = sample_weather_for_scene(image, rng)
        degraded_image = weather.apply(image, rng)
        response = sample_response(rng)
        settings = ImageAdjustment(*rng.integers(0, 101, 4).tolist())
        rendered_image = response.render(degraded_image, settings)
        yield create_views(decode_jpeg(encode_jpeg(rendered_image)))


def main(
    directories: Annotated[list[Path], typer.Argument(metavar="folders")], output: Annotated[Path, typer.Option()]
) -> None:
    """Builds the estimators' shared backbone network, and writes it to the output file.

    The directories contain day and night images, which calibrate the range of each layer's activations.
    """
    image_paths = [path for directory in directories for path in Footage(directory).files]
    build_backbone(iter_calibration_views(image_paths), output)


if __name__ == "__main__":
    typer.run(main)
