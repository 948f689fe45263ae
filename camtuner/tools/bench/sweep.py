"""An ablation that chooses exposure trials by a fixed rule instead of SARSA."""

from camtuner.agent.exposure_actions import SHUTTER_TIMES_S
from camtuner.agent.exposure_values import ExposureState
from camtuner.control.context import PlanningContext
from camtuner.control.planners.exposure import ExposurePlanner

MIN_SHUTTER_RATIO = 1.3
"""The factor that the current shutter limit must exceed the next one by, for the step to be tried."""


class SweepPlanner(ExposurePlanner):
    """Shortens the shutter limit one step at a time, until a step fails or has no effect."""

    def _choose_action(self, state: ExposureState, actions: list[str], context: PlanningContext) -> str | None:
        """Returns the action that sets the next shorter shutter limit, or None to end the sweep."""
        if state.shutter_failure_count or state.has_shutter_effect is False:
            return None
        for action, time_s in SHUTTER_TIMES_S.items():
            if action in actions and MIN_SHUTTER_RATIO * time_s < state.shutter_limit_s:
                return action
        return None
