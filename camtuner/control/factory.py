"""Assembles the controller of `policy: dyna`."""

import numpy as np

from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.control.context import Planner, TunedCamera
from camtuner.control.controller import Controller
from camtuner.control.evaluation import TrialEvaluator
from camtuner.control.exposure_evaluation import ExposureEvaluator
from camtuner.control.planners.exposure import ExposurePlanner
from camtuner.control.planners.image import ImagePlanner
from camtuner.scene.previews import Estimator


def create_controller(
    camera: TunedCamera,
    agent: SarsaAgent,
    estimate: Estimator,
    estimate_exposure: Estimator | None,
    rng: np.random.Generator,
    exposure_planner_type: type[ExposurePlanner] = ExposurePlanner,
) -> Controller:
    """Builds a controller with its planners and evaluators.

    `estimate` scores the image controls and `estimate_exposure` the exposure controls. If `estimate_exposure` is None,
    only the image controls are tuned.
    """
    # A plate reader normalises each plate's tones itself, so the image controls could only clip or soften the text.
    planners: list[Planner] = [] if camera.config.may_go_dark else [ImagePlanner(agent, estimate, rng)]
    exposure_evaluator = None
    if estimate_exposure:
        # Exposure comes first, because no adjustment can recover what the sensor did not capture.
        planners.insert(0, exposure_planner_type(agent, estimate_exposure, rng))
        exposure_evaluator = ExposureEvaluator(estimate_exposure)
    return Controller(camera, planners, TrialEvaluator(estimate, exposure_evaluator))
