"""Starts the methods that run the daemon's session: camtuner, its ablations and the published agents."""

from functools import partial

from camtuner.agent.paper import PaperAgent
from camtuner.agent.policy_file import Policy
from camtuner.agent.policy_store import PolicyStore, load_initial_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.control.controller import Controller
from camtuner.control.factory import create_controller
from camtuner.control.paper import PaperController
from camtuner.control.planners.exposure import ExposurePlanner
from camtuner.daemon.session import CameraSession
from camtuner.guard.writer import SettingsWriter
from camtuner.tools.bench.black_box import BlackBoxAgent
from camtuner.tools.bench.decision_loop import DecisionStep, poll_session
from camtuner.tools.bench.schedule import PHASE_DURATION_S
from camtuner.tools.bench.simulation import Simulation
from camtuner.tools.bench.sweep import SweepPlanner


def start_camtuner(simulation: Simulation) -> DecisionStep:
    """Returns a decision step that polls camtuner's session, and records the gain that its status reports."""
    return partial(poll_session, CameraSession(simulation.context), simulation.clock, simulation.record_claim)


def start_untrained(simulation: Simulation) -> DecisionStep:
    """Saves an empty policy in the simulation's store, and returns a decision step for camtuner, which starts from it
    instead of the pre-trained one.
    """
    config = simulation.context.config
    PolicyStore(simulation.context.store, config).save_policy(Policy.create_empty(config.analytic, config.policy))
    return start_camtuner(simulation)


def start_sweep(simulation: Simulation) -> DecisionStep:
    """Returns a decision step for camtuner with a fixed shutter sweep instead of SARSA for the exposure controls."""
    return _start_ablation(simulation, _load_agent(simulation), SweepPlanner)


def start_black_box(simulation: Simulation) -> DecisionStep:
    """Returns a decision step for camtuner with the DIRECT optimizer instead of SARSA for the image controls."""
    agent = BlackBoxAgent(exposure_weights=_load_agent(simulation).exposure_weights)
    return _start_ablation(simulation, agent, ExposurePlanner)


def start_paper_agent(pretrained_type: type[PaperAgent] | None, simulation: Simulation) -> DecisionStep:
    """Returns a decision step for the published agent: a pre-trained `pretrained_type`, or an empty agent if None."""
    context = simulation.context
    agent = simulation.episode.pretrainer.create_agent(pretrained_type) if pretrained_type else PaperAgent()

    def create_paper_controller(writer: SettingsWriter) -> PaperController:
        """Returns a `PaperController` that runs the published `agent` on the device of `writer`."""
        return PaperController(context.config, writer.device, agent, context.estimate, context.rng, PHASE_DURATION_S)

    session = CameraSession(context, create_paper_controller)

    def step_agent() -> None:
        """Polls the session until the agent has made one decision. Does nothing while the guard has paused writes."""
        # A poll during a pause would end the step, and the agent would not learn from it.
        if not session.guard.get_writer().find_pause():
            poll_session(session, simulation.clock)

    return step_agent


def _load_agent(simulation: Simulation) -> SarsaAgent:
    """Returns the pre-trained agent with which camtuner would start on the simulated camera."""
    agent = load_initial_policy(simulation.context.config).agent
    assert isinstance(agent, SarsaAgent)
    return agent


def _start_ablation(simulation: Simulation, agent: SarsaAgent, planner_type: type[ExposurePlanner]) -> DecisionStep:
    """Returns a decision step for camtuner with `agent` as its agent and `planner_type` as its exposure planner."""
    context = simulation.context

    def create_ablated_controller(writer: SettingsWriter) -> Controller:
        """Returns camtuner's controller with the substituted agent and exposure planner."""
        camera = session.learning.load_camera(writer)
        return create_controller(camera, agent, context.estimate, context.estimate_exposure, context.rng, planner_type)

    session = CameraSession(context, create_ablated_controller)
    return partial(poll_session, session, simulation.clock, simulation.record_claim)
