"""The agent of `policy: dyna`: everything that SARSA has learnt for one camera, for all ten controls."""

from collections.abc import Iterable

import numpy as np

from camtuner.agent.experience import Experience, ExperienceLog
from camtuner.agent.exposure_values import ExposureWeights
from camtuner.agent.image_actions import IMAGE_ACTIONS
from camtuner.agent.image_search import PreviewEnvironment, find_greedy_path, search_previews
from camtuner.agent.image_values import ImageValues, Prior, find_lighting_tiles
from camtuner.agent.tile_coding import WeightTable
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.measurements import Measurements


class SarsaAgent(ExperienceLog):
    """Holds one camera's weights for the image and exposure controls, and runs searches on previews."""

    def __init__(
        self,
        image_weights: WeightTable | None = None,
        prior: Prior | None = None,
        exposure_weights: ExposureWeights | None = None,
        experiences: Iterable[Experience] = (),
    ) -> None:
        super().__init__(experiences)
        self.image_weights = image_weights or WeightTable.create_empty(len(IMAGE_ACTIONS))
        self.prior = prior or Prior()
        self.exposure_weights = exposure_weights or ExposureWeights()

    def get_image_values(self, lighting: Measurements) -> ImageValues:
        """Returns the Q function of the image actions in `lighting`. Its updates change this agent's weights."""
        return ImageValues(self.image_weights, self.prior, lighting)

    def search_adjustment(self, environment: PreviewEnvironment, rng: np.random.Generator) -> ImageAdjustment:
        """Searches previews (simulated frames) for the best values of the image controls, and returns that adjustment.

        It updates the action values, stores the result in this lighting's experience, and sets `has_unsaved_changes`.
        """
        baseline = environment.baseline
        values = self.get_image_values(environment.lighting)
        experience = self.get_experience(environment.lighting, baseline)
        starts = [find_greedy_path(values, baseline, environment.actions)[-1], *environment.starts]
        if experience.decisions:
            starts.append(environment.actions.snap(baseline, **experience.preferred._asdict()))
        for start in starts:
            environment.get_score(start)
        # The first search in a lighting condition must be quick, and pre-training can say which actions to skip.
        is_first_search = experience.decisions == 0 and not environment.is_tuned
        is_covered = self.prior.is_covered(find_lighting_tiles(environment.lighting))
        search_previews(values, environment, rng, is_exhaustive=not (is_first_search and is_covered))

        best_adjustment = environment.find_best_adjustment()
        experience.light = environment.lighting
        experience.home = baseline
        experience.preferred = best_adjustment
        experience.gain_points = environment.get_score(best_adjustment) - environment.get_score(baseline)
        experience.decisions += 1
        experience.previews += len(environment.scores)
        self.has_unsaved_changes = True
        return best_adjustment

    def record_write(self, lighting: Measurements, baseline: ImageAdjustment, *, is_kept: bool) -> None:
        """Increments the `writes` count of the experience for `lighting`, and its `undone` count unless `is_kept`.

        It sets `has_unsaved_changes`.
        """
        experience = self.get_experience(lighting, baseline)
        experience.writes += 1
        if not is_kept:
            experience.undone += 1
        self.has_unsaved_changes = True
