"""Lists the tuning methods that the bench compares."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from camtuner.agent.paper import PaperAgent
from camtuner.config.caps import Caps
from camtuner.core.controls.ids import EXPOSURE_CONTROLS
from camtuner.core.errors import InvalidInputError
from camtuner.core.times import DAY_S
from camtuner.tools.bench import heuristics, presets, sessions
from camtuner.tools.bench.episode import Episode
from camtuner.tools.bench.paper_variants import FrozenAgent, QLearningAgent
from camtuner.tools.bench.results import MethodRun
from camtuner.tools.bench.schedule import NIGHT_PHASES, PHASES
from camtuner.tools.bench.simulation import simulate_episode

FACTORY_METHOD = "factory"
CAMTUNER_METHOD = "camtuner"
BEST_METHOD = "best"
FLEET_METHOD = "fleet"
FIXED_SHUTTER_NAMES = ("fixed-15", "fixed-30", "fixed-60", "fixed-120", FLEET_METHOD)
DEFAULT_METHOD_NAMES = (
    FACTORY_METHOD,
    *FIXED_SHUTTER_NAMES,
    "preset",
    "picture",
    "sweep",
    "untrained",
    CAMTUNER_METHOD,
    BEST_METHOD,
)
FIXED_LIMIT_DENOMINATORS = {
    f"fixed-{denominator}": denominator for denominator in (10, 15, 20, 25, 30, 50, 60, 100, 120, 250, 500, 1000, 2000)
}
"""The reciprocal of the shutter limit in seconds, by the name of the method that holds it."""
RECOGNITION_METHOD_NAMES = tuple(FIXED_LIMIT_DENOMINATORS)
"""The default methods for plates and faces."""
PUBLISHED_INTERVAL_S = 30.0
"""The time between the steps of the published agent."""
RELAXED_CAPS = Caps(daylight_clipping_percent=100, dark_clipping_percent=100, recent_light_s=0)
"""The caps with those disabled that protect the image in other lighting conditions."""


@dataclass(frozen=True)
class Method:
    """A way of choosing camera settings that the bench runs and scores."""

    title: str
    run_episode: Callable[[Episode], MethodRun]
    day_count: int = 1
    uses_detector: bool = False
    """Whether its writes depend on the scored detector."""
    software_source: str | None = None
    """The name of the method whose adjustments this one applies in software, or None if it writes to the camera."""


def _run_paper_agent(pretrained_type: type[PaperAgent] | None, episode: Episode) -> MethodRun:
    """Simulates the published agent, and returns its run. It is a pre-trained `pretrained_type`, or empty if None."""
    return simulate_episode(partial(sessions.start_paper_agent, pretrained_type), episode)


def _run_unthrottled_agent(episode: Episode) -> MethodRun:
    """Returns the `MethodRun` of the pre-trained published agent in `episode`, with a step every `PUBLISHED_INTERVAL_S`
    and a write budget that it cannot exhaust.
    """
    return simulate_episode(
        partial(sessions.start_paper_agent, PaperAgent),
        replace(episode, interval_s=PUBLISHED_INTERVAL_S),
        writes_per_day=int(2 * DAY_S / PUBLISHED_INTERVAL_S),
    )


_run_image_controls = partial(simulate_episode, sessions.start_camtuner, locked=EXPOSURE_CONTROLS)
"""Simulates camtuner with the exposure controls locked."""

METHODS = {
    FACTORY_METHOD: Method("Factory settings", presets.run_factory),
    **{
        name: Method(f"A fixed limit of 1/{denominator} s", partial(presets.run_shutter_limit, 1 / denominator))
        for name, denominator in FIXED_LIMIT_DENOMINATORS.items()
    },
    FLEET_METHOD: Method("Best fixed shutter for the fleet", presets.run_fleet_shutter, uses_detector=True),
    "preset": Method("Best fixed exposure preset", presets.run_best_exposure, uses_detector=True),
    "fixed": Method("Best fixed picture settings", partial(presets.run_best_adjustments, [PHASES]), uses_detector=True),
    "day-night": Method(
        "Best day/night picture settings",
        partial(presets.run_best_adjustments, [presets.NON_NIGHT_PHASES, NIGHT_PHASES]),
        uses_detector=True,
    ),
    "servo": Method("Mean-and-spread servo", partial(simulate_episode, heuristics.start_servo)),
    "brisque": Method("Hourly BRISQUE search", partial(simulate_episode, heuristics.start_brisque_search)),
    "confidence": Method(
        "The detector's confidence", partial(simulate_episode, heuristics.start_confidence_search), uses_detector=True
    ),
    "sarsa-online": Method("Published SARSA, online only", partial(_run_paper_agent, None)),
    "sarsa-pretrained": Method("Published SARSA, pre-trained only", partial(_run_paper_agent, FrozenAgent)),
    "sarsa-both": Method("Published SARSA, both", partial(_run_paper_agent, PaperAgent)),
    "sarsa-unthrottled": Method("Published SARSA, both, unthrottled", _run_unthrottled_agent),
    "q-learning": Method("Published Q-learning, both", partial(_run_paper_agent, QLearningAgent)),
    "picture": Method("Picture controls alone", _run_image_controls),
    "software": Method("Picture correction after compression", _run_image_controls, software_source="picture"),
    "sweep": Method("A plain sweep of the shutter", partial(simulate_episode, sessions.start_sweep)),
    "black-box": Method("Black-box search on our estimator", partial(simulate_episode, sessions.start_black_box)),
    "untrained": Method("camtuner without pre-training", partial(simulate_episode, sessions.start_untrained)),
    "uncapped": Method(
        "camtuner without the caps for other light",
        partial(simulate_episode, sessions.start_camtuner, caps=RELAXED_CAPS),
    ),
    CAMTUNER_METHOD: Method("camtuner", partial(simulate_episode, sessions.start_camtuner), day_count=2),
    BEST_METHOD: Method("Best settings for each light", presets.run_best_settings, uses_detector=True),
}


def select_methods(requested_names: Collection[str]) -> tuple[str, ...]:
    """Returns `requested_names`, or the default methods if it is empty, in the order of `METHODS`.

    `factory` and `camtuner` are always included, since every comparison needs them. Raises `InvalidInputError` for an
    unknown name.
    """
    for name in requested_names:
        if name not in METHODS:
            raise InvalidInputError(f"There is no method '{name[:40]}'. Choose from: {', '.join(METHODS)}.")
    selected_names = {FACTORY_METHOD, CAMTUNER_METHOD, *(requested_names or DEFAULT_METHOD_NAMES)}
    return tuple(name for name in METHODS if name in selected_names)
