"""The parameters of one run, and its random generator."""

from dataclasses import dataclass

import numpy as np

from tests.vendors import PROTOCOLS
from virtual_camera.day_night.selection import DAY, NIGHT

HOUR_S = 3600
PROFILE_WEATHERS = {DAY: ("fog", "clear"), NIGHT: ("night", "infrared")}
"""The first weather of each profile is the one in which tuning gains most."""
INITIAL_VALUES = ("distinct", "equal", "shutter_only")
"""How the night profile differs from the day profile at the start."""


@dataclass(frozen=True)
class Scenario:
    protocol: str
    seed: int
    day_count: int
    """The number of day-night cycles. Each extended period in one profile adds three days."""
    weathers: tuple[str, ...] = ("fog", "clear", "night", "infrared")
    """The weathers to simulate. Each profile needs at least one of its `PROFILE_WEATHERS`."""
    decisions_per_weather: int = 6
    decisions_per_excursion: int = 2
    """The number of decisions in the other profile after a fault has switched to it."""
    idle_interval_s: int = 3 * HOUR_S
    """The time between decisions once the weather is constant. Each may run a search, which costs about 0.3 s."""

    @property
    def has_manual_edits(self):
        """Whether the simulated user edits the camera's settings during the run, which is so for odd seeds."""
        return self.seed % 2 == 1

    @property
    def initial_values(self):
        """The element of `INITIAL_VALUES` that the seed selects: how the night profile initially differs from the day
        profile.
        """
        return INITIAL_VALUES[self.seed % len(INITIAL_VALUES)]

    def get_weathers(self, profile):
        """Returns the elements of `weathers` in which `profile` is active."""
        return [weather for weather in PROFILE_WEATHERS[profile] if weather in self.weathers]

    def __str__(self):
        """Returns the scenario's protocol, seed, kind of initial values, and whether it has manual edits."""
        edits = "manual edits" if self.has_manual_edits else "no manual edits"
        return f"{self.protocol}, seed {self.seed} ({self.initial_values} profiles, {edits})"


class ScenarioGenerator(np.random.Generator):
    """All random choices of a run come from one instance, so `scenario` determines them."""

    def __init__(self, scenario):
        """Seeds the random generator from the seed and the protocol of `scenario`."""
        super().__init__(np.random.PCG64([scenario.seed, PROTOCOLS.index(scenario.protocol)]))

    def choose_option(self, options):
        """Returns a random element of `options`. Unlike `choice`, it does not convert the element to a NumPy type."""
        return options[self.integers(len(options))]

    def shuffle_options(self, options):
        """Returns a new list with the elements of `options` in random order."""
        return [options[index] for index in self.permutation(len(options))]
