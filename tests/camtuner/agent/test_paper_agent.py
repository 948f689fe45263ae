"""Tests the tabular SARSA agent of `policy: paper`."""

import numpy as np
import pytest

from camtuner.agent.image_actions import NO_CHANGE, ActionSpace
from camtuner.agent.paper import EXPLORATION_PHASE_S, PaperAgent, create_state
from camtuner.agent.policy_file import Policy, decode_policy, encode_policy
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.imaging.measurements import Measurements

FOG = Measurements(0.9, 0.05, 8, 0.01)


def run_steps(agent, step_count, rng):
    """Runs `agent` for `step_count` steps, and returns the contrast after each. The quality is highest at 80."""
    actions = ActionSpace.create_unrestricted("contrast")
    adjustment = NEUTRAL_ADJUSTMENT
    contrasts = []
    for _ in range(step_count):
        quality = 200 - 3 * abs(adjustment.contrast - 80)
        adjustment = agent.step(adjustment, FOG, quality, actions, rng)
        contrasts.append(adjustment.contrast)
    return contrasts


def test_update_is_sarsa_with_exploration_step_size():
    agent = PaperAgent()
    rng = np.random.default_rng(0)
    for quality in (0, 100, 200):
        agent.step(NEUTRAL_ADJUSTMENT, FOG, quality, ActionSpace({}), rng)
    first_value = 0.85 * 0.5
    expected_value = first_value + 0.85 * (1 + 0.9 * first_value - first_value)
    assert agent.table[create_state(NEUTRAL_ADJUSTMENT, FOG)][NO_CHANGE] == pytest.approx(expected_value)


def test_agent_explores_then_exploits_after_save():
    agent = PaperAgent()
    rng = np.random.default_rng(0)
    explored_contrasts = set(run_steps(agent, 1500, rng))
    assert len(explored_contrasts) == 11
    agent.age_s = EXPLORATION_PHASE_S
    saved_agent = decode_policy(encode_policy(Policy("person", agent)), "saved").agent
    final_contrasts = run_steps(saved_agent, 1500, rng)[-300:]
    assert np.median(final_contrasts) == pytest.approx(80, abs=10)
