"""An ablation that searches the image controls with SciPy's DIRECT optimizer instead of SARSA."""

import numpy as np
from scipy.optimize import direct

from camtuner.agent.image_actions import round_to_grid
from camtuner.agent.image_search import PreviewEnvironment
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.config.tuning import TUNING
from camtuner.core.controls.ids import IMAGE_CONTROLS, ImageAdjustment


class BlackBoxAgent(SarsaAgent):
    """An agent that searches with DIRECT. Its starting points, previews and guard are those of `SarsaAgent`."""

    def search_adjustment(self, environment: PreviewEnvironment, rng: np.random.Generator) -> ImageAdjustment:
        """Returns the best image adjustment that DIRECT finds in `environment`. `rng` is unused."""

        def calculate_loss(point: np.ndarray) -> float:
            """Returns the negated preview score of the allowed adjustment nearest to `point`, which is in percent."""
            target_values = dict(zip(IMAGE_CONTROLS, map(round_to_grid, point), strict=True))
            adjustment = environment.actions.snap(environment.baseline, **target_values)
            return -environment.get_score(adjustment)

        for start in environment.starts:
            environment.get_score(start)
        bounds = [(-5, 105)] * len(IMAGE_CONTROLS)
        direct(calculate_loss, bounds, maxfun=TUNING.max_preview_count)
        return environment.find_best_adjustment()
