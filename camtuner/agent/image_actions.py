"""The actions of the image group. Each moves one control up or down by one step."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence

from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT, ImageAdjustment

STEP_PERCENT = 10
"""The size of one step, in percent of a control's range."""
GRID_PERCENTS = range(0, 101, STEP_PERCENT)
IMAGE_ACTIONS = tuple((control, direction) for control in IMAGE_CONTROLS for direction in (1, -1))
"""The (control, direction) of each action. An action is an index into this tuple."""
NO_CHANGE = len(IMAGE_ACTIONS)
"""The additional action of `PaperAgent` that keeps the current adjustment."""


class ActionSpace:
    """The values, in percent, that each image control may take, and the steps between them."""

    def __init__(self, allowed_percents: Mapping[str, Sequence[int]]) -> None:
        """`allowed_percents` maps each control to its values. A control without values is locked or missing."""
        self.allowed_percents = {control: sorted(set(values)) for control, values in allowed_percents.items() if values}

    @classmethod
    def create_unrestricted(cls, *controls: str) -> "ActionSpace":
        """Returns an `ActionSpace` in which each of `controls` may take every percentage from 0 to 100."""
        return cls(dict.fromkeys(controls, range(101)))

    def exclude_defaults(self, baseline: ImageAdjustment) -> "ActionSpace":
        """Returns the space without 50%, for each fine-grained control whose `baseline` is another value.

        A factory reset or a profile switch usually sets 50%. If camtuner wrote that value too, it could not distinguish
        those events from its own write.
        """
        percents = dict(self.allowed_percents)
        for control, values in self.allowed_percents.items():
            default = getattr(NEUTRAL_ADJUSTMENT, control)
            if getattr(baseline, control) != default and len(values) > len(GRID_PERCENTS):
                percents[control] = [value for value in values if value != default]
        return ActionSpace(percents)

    def list_actions(self, adjustment: ImageAdjustment) -> dict[int, ImageAdjustment]:
        """Maps each action that is possible from `adjustment` to the adjustment that it results in.

        On a coarse control, a step goes to the next allowed value.
        """
        results = {}
        for action, (control, direction) in enumerate(IMAGE_ACTIONS):
            value = getattr(adjustment, control)
            legal_values = self.allowed_percents.get(control, [])
            if direction > 0:
                reachable_values = legal_values[bisect_right(legal_values, value) :]
            else:
                reachable_values = legal_values[: bisect_left(legal_values, value)]
            if reachable_values:
                new_value = _find_nearest(reachable_values, round_to_grid(value) + direction * STEP_PERCENT)
                results[action] = adjustment._replace(**{control: new_value})
        return results

    def snap(self, adjustment: ImageAdjustment, **targets: float) -> ImageAdjustment:
        """Returns `adjustment` with each unlocked control in `targets` at the legal value nearest to its target."""
        values = {
            control: _find_nearest(self.allowed_percents[control], target)
            for control, target in targets.items()
            if control in self.allowed_percents
        }
        return adjustment._replace(**values)


UNRESTRICTED_ACTION_SPACE = ActionSpace.create_unrestricted(*IMAGE_CONTROLS)


def round_to_grid(percent: float) -> int:
    """Rounds `percent` to the nearest multiple of `STEP_PERCENT`."""
    return int(percent / STEP_PERCENT + 0.5) * STEP_PERCENT


def get_max_difference(first: ImageAdjustment, second: ImageAdjustment) -> int:
    """Returns the largest absolute difference between `first` and `second` in any one control, in percent."""
    return max(abs(first_value - second_value) for first_value, second_value in zip(first, second, strict=True))


def count_steps(first: ImageAdjustment, second: ImageAdjustment) -> float:
    """Returns the Manhattan distance between two adjustments, in steps."""
    return (
        sum(abs(first_value - second_value) for first_value, second_value in zip(first, second, strict=True))
        / STEP_PERCENT
    )


def _find_nearest(sorted_values: Sequence[int], target: float) -> int:
    """Returns the element of `sorted_values` that is closest to `target`."""
    index = bisect_left(sorted_values, target)
    return min(sorted_values[max(index - 1, 0) : index + 1], key=lambda value: abs(value - target))
