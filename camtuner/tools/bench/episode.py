"""Defines the inputs with which one method runs on one simulated camera."""

from dataclasses import dataclass
from pathlib import Path

from camtuner.scene.previews import Estimator
from camtuner.tools.bench.oracle import Oracle
from camtuner.tools.bench.paper_variants import PaperPretrainer
from camtuner.tools.bench.results import CameraSettings
from camtuner.tools.bench.site import Site


@dataclass(frozen=True)
class Episode:
    """The inputs of a method for `phase_count` consecutive lighting phases on one camera, starting at noon."""

    site: Site
    oracle: Oracle
    pretrainer: PaperPretrainer
    estimator_path: Path
    estimate_image: Estimator
    """The quality estimator for the image controls."""
    estimate_exposure: Estimator
    """The quality estimator for the exposure controls."""
    initial_settings: CameraSettings
    phase_count: int
    interval_s: float | None
    """The time between decisions, or None for the default schedule."""
    fleet_shutter_s: float | None = None
    """The best fixed shutter limit over all of the run's cameras. None until it is chosen."""
