"""Simulates a method that observes the camera and writes through the guard, and counts its calls and trials."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from camtuner.config.camera import CameraConfig
from camtuner.core.clock import SimulatedClock
from camtuner.core.events import JournalEntry, ReasonCode
from camtuner.core.times import DAY_S
from camtuner.daemon.context import CameraContext
from camtuner.scene.previews import Estimator
from camtuner.store import Store
from camtuner.store.status import UNASSESSED
from camtuner.tools.bench.camera import SiteCamera
from camtuner.tools.bench.decision_loop import DecisionStep, run_decisions
from camtuner.tools.bench.episode import Episode
from camtuner.tools.bench.results import Claim, MethodRun
from camtuner.tools.bench.schedule import PHASE_DURATION_S, iter_decision_times
from estimators.quality.blend import BlendedEstimate
from estimators.quality.views import Views


class Simulation:
    """The simulated clock, camera and daemon context of one episode, with the running method's counters."""

    def __init__(self, episode: Episode, config: CameraConfig, store: Store) -> None:
        """Creates the simulated clock, the camera and the daemon context for `episode`, with estimators that count
        their calls.
        """
        self.episode = episode
        self.clock = SimulatedClock(0)
        self.camera = SiteCamera(episode.site, self.clock, episode.initial_settings.adjustment)
        self.context = CameraContext(
            config,
            self.camera,
            partial(self._estimate_batch, episode.estimate_image),
            store,
            self.clock,
            np.random.default_rng([6, episode.site.scenario.camera_index]),
            self._count_trial,
            partial(self._estimate_batch, episode.estimate_exposure),
            read_burst=self.camera.read_burst if episode.site.scenario.has_continuous_motion else None,
        )
        self._call_counts = Counter[int]()
        self._trial_count = 0
        self._claims: list[tuple[float, Claim]] = []

    def add_calls(self, call_count: int) -> None:
        """Adds `call_count` to the number of images that the method has scored in the current lighting phase."""
        self._call_counts[int(self.clock.now_s // PHASE_DURATION_S)] += call_count

    def record_claim(self) -> None:
        """Records the gain and video size that `camtuner status` would report now, if they have changed."""
        status = self.context.store.load_status(self.context.config.name)
        assessment = status.assessment if status else UNASSESSED
        claim = Claim(assessment.total_gain_points, assessment.gain_interval_points, assessment.video_size_ratio)
        if not self._claims or claim != self._claims[-1][1]:
            self._claims.append((self.clock.now_s, claim))

    def to_run(self) -> MethodRun:
        """Returns the writes, the trial count, the call counts and the reported gains that were recorded so far."""
        call_counts = dict(self._call_counts)
        return MethodRun(
            self.episode.initial_settings, self.camera.writes, self._trial_count, call_counts, self._claims
        )

    def _estimate_batch(self, estimate: Estimator, batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the result of `estimate` for `batch`, and counts one call for each image."""
        self.add_calls(len(batch))
        return estimate(batch)

    def _count_trial(self, entry: JournalEntry) -> None:
        """Increments the trial count if the journal `entry` is an exposure trial on the first day."""
        if entry.event.code == ReasonCode.EXPOSURE_TRIAL and entry.at_s < DAY_S:
            self._trial_count += 1


def simulate_episode(
    start_method: Callable[[Simulation], DecisionStep], episode: Episode, **config_options: Any
) -> MethodRun:
    """Runs a tuning method at every decision time of `episode`, with a temporary store, and returns its `MethodRun`.

    `start_method` returns the function that makes one decision. `config_options` are keys of `CameraConfig`.
    """
    analytics = (str(episode.estimator_path),)
    config = CameraConfig(name="bench", url="http://bench.invalid", analytics=analytics, **config_options)
    with TemporaryDirectory() as directory, closing(Store(Path(directory))) as store:
        simulation = Simulation(episode, config, store)
        times_s = iter_decision_times(episode.phase_count, episode.interval_s)
        run_decisions(start_method(simulation), simulation.clock, times_s)
    return simulation.to_run()
