"""Locates the estimator files, shipped or user-trained, and defines an estimator's result."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from camtuner.core.errors import InvalidInputError

SHIPPED_MODEL_PATHS = {path.stem: path for path in sorted(Path(__file__).with_name("models").glob("*.onnx"))}
"""The path of each estimator that ships with the package, by name."""
BACKBONE_PATH = Path(__file__).with_name("backbone.onnx")
"""The shared feature extractor. It must never change: all format 2 estimators, users' too, depend on its output."""
FEATURE_COUNT = 1024
"""Length of the backbone's feature vector."""


class Estimate(NamedTuple):
    """An estimator's prediction of how well an analytic performs on one image."""

    score: float
    """The ranking score, in points of the metric of `get_metric_name`. It compares only images of one scene."""
    quality: float
    """The expected quality class. For detection it is 0 to 200: mAP plus the true positives' mean IoU, in percent."""


def resolve_model_path(analytic: str) -> Path:
    """Returns the estimator file for `analytic`, which is a shipped estimator's name or the path of an .onnx file.

    The file's stem is the estimator's name. Raises `InvalidInputError` for an unknown name.
    """
    if analytic.lower().endswith(".onnx"):
        return Path(analytic)
    if analytic.lower() not in SHIPPED_MODEL_PATHS:
        raise InvalidInputError(
            f"There is no estimator for '{analytic}'. Use {', '.join(SHIPPED_MODEL_PATHS)}, "
            "or the path of an .onnx file."
        )
    return SHIPPED_MODEL_PATHS[analytic.lower()]


def join_analytic_names(names: Iterable[str]) -> str:
    """Returns the key under which the policy for a combination of analytics is stored, such as "car+person"."""
    return "+".join(sorted(names))


def get_metric_name(analytic_name: str) -> str:
    """Returns the metric in whose points the estimator named `analytic_name` scores images."""
    return "read rate" if analytic_name.lower() == "plate" else "average precision"


def resolve_model_paths(analytics: Iterable[str]) -> dict[str, Path]:
    """Returns the estimator file of each of `analytics`, by name. Raises `InvalidInputError` if two names collide."""
    unique_paths = dict.fromkeys(map(resolve_model_path, analytics))
    paths_by_name = {path.stem: path for path in unique_paths}
    if len(paths_by_name) < len(unique_paths):
        raise InvalidInputError(
            f"Two of the estimators {', '.join(map(str, unique_paths))} have the same name. Rename one file."
        )
    return paths_by_name
