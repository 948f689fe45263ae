"""An agent's values in one lighting condition, as its greedy action at each brightness and contrast."""

from itertools import product
from typing import NamedTuple

from camtuner.agent.experience import Experience
from camtuner.agent.image_actions import GRID_PERCENTS, IMAGE_ACTIONS, UNRESTRICTED_ACTION_SPACE
from camtuner.agent.image_search import find_greedy_path
from camtuner.agent.paper import PaperAgent, create_state
from camtuner.agent.policy_file import Agent
from camtuner.core.controls.ids import ImageAdjustment

TONE_ACTIONS = [action for action, (control, _) in enumerate(IMAGE_ACTIONS) if control in ("brightness", "contrast")]


class Arrow(NamedTuple):
    """The greedy action at one grid point, as a direction in brightness and contrast."""

    brightness: int
    contrast: int
    brightness_direction: int
    contrast_direction: int
    strength: float
    """The action's value, as a fraction of the highest value in the map."""


class ValueMap(NamedTuple):
    """The data of one plot of action values over brightness and contrast."""

    arrows: list[Arrow]
    """An arrow for each grid point that has an action of positive value."""
    path: list[ImageAdjustment]
    """The adjustments from the baseline to the preferred one."""


def create_value_map(agent: Agent, experience: Experience) -> ValueMap:
    """Returns the greedy action of `agent` at each brightness and contrast, in the lighting of `experience`.

    Colour and sharpness are fixed at their preferred values.
    """
    preferred = experience.preferred
    grid_points = [
        preferred._replace(brightness=brightness, contrast=contrast)
        for brightness, contrast in product(GRID_PERCENTS, GRID_PERCENTS)
    ]
    path = [experience.home, preferred]
    if isinstance(agent, PaperAgent):
        states = (create_state(point, experience.light) for point in grid_points)
        rows = [list(agent.table.get(state, [0.0] * len(IMAGE_ACTIONS))) for state in states]
    else:
        values = agent.get_image_values(experience.light)
        rows = [values.get_values(point, range(len(IMAGE_ACTIONS))) for point in grid_points]
        greedy_path = find_greedy_path(values, experience.home, UNRESTRICTED_ACTION_SPACE)
        if preferred in greedy_path:
            path = greedy_path[: greedy_path.index(preferred) + 1]

    arrows = []
    for point, row in zip(grid_points, rows, strict=True):
        action = max(UNRESTRICTED_ACTION_SPACE.list_actions(point).keys() & TONE_ACTIONS, key=row.__getitem__)
        if row[action] > 0:
            control, direction = IMAGE_ACTIONS[action]
            directions = (direction, 0) if control == "brightness" else (0, direction)
            arrows.append(Arrow(point.brightness, point.contrast, *directions, row[action]))
    max_value = max((arrow.strength for arrow in arrows), default=1)
    return ValueMap([arrow._replace(strength=round(arrow.strength / max_value, 2)) for arrow in arrows], path)
