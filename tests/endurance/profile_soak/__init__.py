"""Simulated days on a camera with day and night profiles, through the real driver, session, guard, store and models.

    python -m tests.endurance.profile_soak [DAYS [SEEDS]]

The oracle is the virtual camera: after a stop, and a restore with each profile active in turn, every profile must have
the last values that the user set in it. Two events are not generated, because no client can detect them:

- a switch between a write request and the request before it, which can overwrite a profile that was never read;
- a manual edit that sets a field to the value that it already has.

If a final restore leaves a control ambiguous, the user answers with `resolve`. The run fails if the true value is not
among the candidates, or if the user made no manual edit.
"""

from tests.endurance.profile_soak.faults import SWITCH_FAULTS
from tests.endurance.profile_soak.scenario import HOUR_S, Scenario
from tests.endurance.profile_soak.simulation import run_soak

__all__ = ["HOUR_S", "SWITCH_FAULTS", "Scenario", "run_soak"]
