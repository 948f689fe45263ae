"""The reference methods whose settings are chosen in advance, and which therefore need no simulation."""

from collections.abc import Callable, Sequence

from camtuner.tools.bench.episode import Episode
from camtuner.tools.bench.fleet import limit_shutter
from camtuner.tools.bench.results import CameraSettings, MethodRun
from camtuner.tools.bench.schedule import NIGHT_PHASES, PHASE_DURATION_S, PHASES

NON_NIGHT_PHASES = tuple(phase for phase in PHASES if phase not in NIGHT_PHASES)


def run_factory(episode: Episode) -> MethodRun:
    """Returns a run that keeps the initial settings and writes nothing."""
    return MethodRun(episode.initial_settings)


def run_shutter_limit(limit_s: float, episode: Episode) -> MethodRun:
    """Returns a run that keeps a shutter limit of `limit_s`, or the initial limit if that is shorter."""
    return _create_run(episode, lambda _: limit_shutter(episode.initial_settings, limit_s))


def run_fleet_shutter(episode: Episode) -> MethodRun:
    """Returns a run that keeps the shutter limit that was chosen for all cameras, `episode.fleet_shutter_s`."""
    assert episode.fleet_shutter_s is not None
    return run_shutter_limit(episode.fleet_shutter_s, episode)


def run_best_exposure(episode: Episode) -> MethodRun:
    """Returns a run that keeps the one exposure preset that scores best over the whole day."""
    settings = episode.initial_settings._replace(exposure=episode.oracle.find_best_exposure(PHASES))
    return _create_run(episode, lambda _: settings)


def run_best_adjustments(phase_groups: Sequence[Sequence[str]], episode: Episode) -> MethodRun:
    """Returns a run that uses the best image adjustment for each group of lighting phases, at factory exposure."""
    exposure = episode.initial_settings.exposure

    def get_settings(phase: str) -> CameraSettings:
        """Returns the settings with the best adjustment for the group that contains the lighting `phase`."""
        phases = next(group for group in phase_groups if phase in group)
        return CameraSettings(episode.oracle.find_best_adjustment(phases, exposure), exposure)

    return _create_run(episode, get_settings)


def run_best_settings(episode: Episode) -> MethodRun:
    """Returns a run that uses the best image and exposure settings for each lighting phase."""
    return _create_run(episode, lambda phase: episode.oracle.find_best_settings([phase]))


def _create_run(episode: Episode, get_settings: Callable[[str], CameraSettings]) -> MethodRun:
    """Returns a run that uses `get_settings(phase)` in each lighting phase of `episode`.

    It writes at the start of the first phase, and at the start of each phase whose settings differ from the previous.
    """
    writes: list[tuple[float, CameraSettings]] = []
    for phase_index, phase in enumerate(PHASES[: episode.phase_count]):
        settings = get_settings(phase)
        if not writes or settings != writes[-1][1]:
            writes.append((phase_index * PHASE_DURATION_S, settings))
    return MethodRun(episode.initial_settings, writes)
