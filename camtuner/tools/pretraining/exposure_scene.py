"""Records trials of the exposure controls on a simulated sensor, under the controller's own rules.

A recording does not depend on any policy, so workers can record many scenes in parallel.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from camtuner.agent.exposure_actions import get_action_control, list_exposure_actions
from camtuner.agent.exposure_values import ExposureState
from camtuner.config.camera import CameraConfig
from camtuner.control.context import Candidate, PlanningContext, Trial, TunedCamera
from camtuner.control.exposure_evaluation import ExposureEvaluator
from camtuner.control.interface import Observation
from camtuner.control.memory import BASELINE_ACTION, LightingMemory, LightingRecord, TrialResult, WriteGroup
from camtuner.control.planners.exposure import calculate_reward, is_informative, measure_state
from camtuner.control.planners.exposure_rules import list_safe_actions
from camtuner.core.controls.device import Control, Device
from camtuner.core.controls.ids import IMAGE_CONTROLS, NEUTRAL_ADJUSTMENT
from camtuner.core.controls.settings import Settings
from camtuner.core.events import ReasonCode
from camtuner.core.imaging.images import BgrImage, shrink_image
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.conditions import classify_frames
from camtuner.scene.device_model import DeviceModel
from camtuner.scene.previews import Estimator, Frame
from camtuner.scene.reward import SPEED_DEVIATIONS, SubjectReward
from camtuner.scene.statistics import FrameStatistics
from camtuner.scene.subjects.estimate import PRIOR_ESTIMATES, Subject, SubjectEstimate, SubjectEstimates
from camtuner.scene.subjects.luminance import PRIOR_ERROR_STOPS, PRIOR_MEDIAN_STOPS, SPREAD_STOPS
from camtuner.tools.sensor_controls import (
    FACTORY_SHUTTER_LIMITS_S,
    SENSOR_CONTROLS,
    to_control_values,
    to_sensor_exposure,
)
from estimators.quality import exposure
from estimators.quality.blend import BlendedEstimate
from estimators.quality.runtime import QualityModel
from estimators.quality.signal_models import SHUTTER_FRACTIONS
from estimators.quality.views import Views
from virtual_camera.imaging.sensor import Exposure, Sensor
from virtual_camera.imaging.weather import Weather, sample_doorway_weather, sample_sensor_weather

MAX_PIXEL_COUNT = 512 * 384
FRAME_COUNT = 2
MAX_EPISODE_LENGTH = 3
DOORWAY_PROBABILITY = 0.22
MAX_DOORWAY_UNDEREXPOSURE_STOPS = 2.0
"""The maximum underexposure of a doorway scene. A camera that meters the unclipped light darkens the rest of it."""
WDR_PROBABILITY = 0.15
TUNED_PROBABILITY = 0.3
LATER_ACTION_PROBABILITY = 0.25
"""The probability that an action other than the shutter's is recorded at the second step. The third has half of it."""
BASELINE_SHUTTERS_S = (*FACTORY_SHUTTER_LIMITS_S, 1 / 6, 1 / 10, 1 / 12, 1 / 25, 1 / 3, 1 / 120)
BASELINE_GAINS = (100, 100, 100, 80, 60)
UNKNOWN_SUBJECT_PROBABILITY = 0.25
"""The probability that a site's subjects have not been measured, so that the prior estimate applies."""
SITE_SPEED_SPREAD_STOPS = 1.6
"""The standard deviation of the sites' speeds. It exceeds the prior's, so that training covers loitering and cycling.
"""
SITE_HEIGHT_SPREAD_STOPS = 0.6
SPEED_ERROR_RANGE_STOPS = (0.2, 0.7)
MAINS_HZ = 60
DEVICE_CONTROLS = dict.fromkeys(IMAGE_CONTROLS, Control.from_range(0, 100)) | SENSOR_CONTROLS
DEVICE = Device("Simulated sensor", "", "", DEVICE_CONTROLS, MAINS_HZ)


@dataclass(frozen=True)
class Transition:
    """One recorded exposure trial, as a step of reinforcement learning."""

    state: ExposureState
    action: str
    reward: float
    next_state: ExposureState
    next_actions: tuple[str, ...]
    """All actions that are allowed in `next_state`."""
    next_transitions: tuple["Transition", ...] = ()
    """The trials that were recorded from `next_state`."""


class ExposureScene(NamedTuple):
    """One image in one lighting condition on one sensor, with the exposure settings from which tuning starts."""

    image: BgrImage
    weather: Weather
    sensor: Sensor
    baseline: Exposure
    jpeg_quality: int = 80
    is_tuned: bool = False
    """Whether trials start under a random shutter limit that is shorter than the baseline's."""

    @classmethod
    def create_random(cls, image: BgrImage, rng: np.random.Generator) -> "ExposureScene":
        """Returns a scene of `image` with random lighting, sensor, baseline exposure and JPEG quality."""
        is_doorway = rng.random() < DOORWAY_PROBABILITY
        weather = sample_doorway_weather(rng) if is_doorway else sample_sensor_weather(rng)[1]
        shutter_s = float(rng.choice(BASELINE_SHUTTERS_S))
        baseline = Exposure(shutter_s, int(rng.choice(BASELINE_GAINS)), wdr=bool(rng.random() < WDR_PROBABILITY))
        jpeg_quality = int(rng.integers(50, 91))
        is_tuned = bool(rng.random() < TUNED_PROBABILITY)
        sensor = Sensor.create_random(rng)
        if is_doorway:
            sensor = replace(
                sensor,
                target_level_ratio=sensor.target_level_ratio * 2 ** -rng.uniform(0, MAX_DOORWAY_UNDEREXPOSURE_STOPS),
            )
        return cls(shrink_image(image, MAX_PIXEL_COUNT), weather, sensor, baseline, jpeg_quality, is_tuned)


def sample_reward(subject: Subject, rng: np.random.Generator, *, is_infrared: bool) -> SubjectReward:
    """Returns the reward function of a random site, with a random speed and height of `subject`.

    Plates also get a random luminance, which depends on `is_infrared`.

    With `UNKNOWN_SUBJECT_PROBABILITY`, the site's subjects are unmeasured and the prior estimate is used instead.
    """
    estimate = PRIOR_ESTIMATES[subject]
    if rng.random() >= UNKNOWN_SUBJECT_PROBABILITY:
        speed = estimate.median_speed * 2 ** rng.normal(0, SITE_SPEED_SPREAD_STOPS)
        height = float(np.median(estimate.heights)) * 2 ** rng.normal(0, SITE_HEIGHT_SPREAD_STOPS)
        estimate = SubjectEstimate.create_lognormal(speed, height, rng.uniform(*SPEED_ERROR_RANGE_STOPS))
    if subject == "plate":
        median_stops = rng.normal(PRIOR_MEDIAN_STOPS[is_infrared], PRIOR_ERROR_STOPS)
        estimate = replace(estimate, luminance_stops=median_stops + SPREAD_STOPS[is_infrared] * SPEED_DEVIATIONS)
    return SubjectReward({subject: 1}, {subject: estimate})


class _SimulatedFrame(Frame):
    """A frame that keeps its measurements and previews for all trials. Only one estimator may evaluate it."""

    def with_response(self, response: ResponseModel) -> Frame:
        """Returns this frame, with its caches, if `response` is unchanged, as it always is in a recording."""
        return self if response == self.response else super().with_response(response)


class TrialRecorder:
    """Simulates exposure trials on `scene`, and evaluates them with the exposure estimator `estimate`.

    It caches frames and estimates, so a second recording of the scene costs less than the first.
    """

    def __init__(self, scene: ExposureScene, estimate: Estimator, rng: np.random.Generator) -> None:
        """Prepares to simulate exposure trials on `scene`, with empty caches and only shutter limits shorter than its
        baseline's.
        """
        self._scene = scene
        self._estimate = estimate
        self._rng = rng
        self._frames: dict[Exposure, list[Frame]] = {}
        self._estimates: dict[bytes, BlendedEstimate] = {}
        # The configuration supplies the default caps. Nothing connects to its address.
        config = CameraConfig(name="simulated", url="http://simulated.invalid")
        self._camera = TunedCamera(config, DEVICE, DeviceModel(), LightingMemory())
        self._subjects: SubjectEstimates = PRIOR_ESTIMATES
        self._baseline = Settings(NEUTRAL_ADJUSTMENT._asdict() | to_control_values(scene.baseline))
        self._allowed_values = {name: control.values for name, control in DEVICE.controls.items()}
        self._allowed_values["shutter"] = [
            value
            for value in self._allowed_values["shutter"]
            if DEVICE.is_shutter_shorter(value, self._baseline["shutter"])
        ]

    @property
    def evaluation_count(self) -> int:
        """The number of distinct images on which the estimator has run."""
        return len(self._estimates)

    def record_trials(self, reward: SubjectReward) -> tuple[Transition, ...]:
        """Simulates each exposure action that the first state allows, and returns the transitions, scored by `reward`.

        The later steps are in their `next_transitions`.
        """
        config = self._camera.config.model_copy(update={"analytics": (reward.subject,)})
        self._camera = replace(self._camera, config=config)
        self._subjects = reward.estimates
        evaluator = ExposureEvaluator(self._estimate_cached)
        return self._record_transitions(self._create_first_context(), evaluator, step_index=0)

    def _record_transitions(
        self, context: PlanningContext, evaluator: ExposureEvaluator, step_index: int
    ) -> tuple[Transition, ...]:
        """Simulates trials from the state in `context`, at an episode's `step_index`, and returns the transitions.

        It recurses after one random shutter action, so that the states after a failure are recorded too.
        """
        actions = list_safe_actions(context)
        shutter_actions = [action for action in actions if get_action_control(action) == "shutter"]
        continued_action = None
        if shutter_actions and step_index + 1 < MAX_EPISODE_LENGTH:
            continued_action = shutter_actions[self._rng.integers(len(shutter_actions))]

        state = measure_state(context, evaluator.estimate)
        transitions = []
        for action, settings in actions.items():
            is_subsampled = step_index > 0 and action not in shutter_actions
            if is_subsampled and self._rng.random() > LATER_ACTION_PROBABILITY / step_index:
                continue
            result = self._run_trial(context, action, settings, evaluator)
            if not is_informative(state, result):
                continue
            next_context = self._create_next_context(context, result)
            reward = calculate_reward(context, result)
            next_state = measure_state(next_context, evaluator.estimate)
            next_actions = tuple(list_safe_actions(next_context))
            next_transitions: tuple[Transition, ...] = ()
            if action == continued_action:
                next_transitions = self._record_transitions(next_context, evaluator, step_index + 1)
            transitions.append(Transition(state, action, reward, next_state, next_actions, next_transitions))
        return tuple(transitions)

    def _run_trial(
        self, context: PlanningContext, action: str, settings: Settings, evaluator: ExposureEvaluator
    ) -> TrialResult:
        """Simulates frames at the exposure `settings`, and returns the `TrialResult` that `evaluator` gives them.

        The gain of a successful shutter trial is recomputed from the simulated sensor's true shutter times.
        """
        trial = Trial(Candidate(settings, ReasonCode.EXPOSURE_TRIAL, "", action), action, context)
        frames = self._get_frames(settings)
        result = evaluator.evaluate_trial(trial, frames, settings, time_s=0).result
        if result.failure or result.comparison is None or result.control != "shutter":
            return result
        # The evaluator infers the shutter time, since no camera reports it. A simulation knows the true one.
        comparison = result.comparison
        time_ratio = self._get_shutter_time_s(settings) / self._get_shutter_time_s(context.observation.settings)
        limit_ratio = comparison.new.limit_s / comparison.old.limit_s
        # This is the fraction of the limit's change, in stops, by which the shutter time changed.
        true_fraction = math.log(time_ratio) / math.log(limit_ratio)
        nearest_fraction = SHUTTER_FRACTIONS[np.abs(SHUTTER_FRACTIONS - true_fraction).argmin()]
        one_hot_probabilities = (nearest_fraction == SHUTTER_FRACTIONS).astype(float)
        true_comparison = replace(comparison, share_probabilities=tuple(one_hot_probabilities.tolist()))
        gain = true_comparison.estimate_gain(context.reward)
        return replace(result, claim=context.current_result.claim.add_claim(gain))

    def _create_first_context(self) -> PlanningContext:
        """Returns the planning context at the start of an episode.

        Its settings are the baseline or, if the scene `is_tuned`, have a random shorter shutter limit.
        """
        baseline = self._baseline
        baseline_statistics = FrameStatistics.measure(self._get_frames(baseline))
        condition = classify_frames(self._get_frames(baseline), daylight_noise=None)
        record = LightingRecord([TrialResult(BASELINE_ACTION, baseline, baseline_statistics)], condition)
        actions = list_exposure_actions(baseline, baseline, DEVICE.controls, self._allowed_values, MAINS_HZ)
        shutter_actions = [action for action in actions if get_action_control(action) == "shutter"]
        if shutter_actions and self._scene.is_tuned:
            action = shutter_actions[self._rng.integers(len(shutter_actions))]
            statistics = FrameStatistics.measure(self._get_frames(actions[action]))
            has_effect = statistics.get_distance(baseline_statistics) > 1
            result = TrialResult(action, actions[action], statistics, has_effect=has_effect, is_measured=False)
            record.add_result(result, baseline)
        return self._create_context(record)

    def _create_next_context(self, context: PlanningContext, result: TrialResult) -> PlanningContext:
        """Returns the planning context after the trial with `result`. `context` is not modified."""
        record = context.record
        write_count = 2 if result.failure else 1  # A failed trial needs a second write to revert it.
        writes = record.writes + [(0.0, WriteGroup.EXPOSURE)] * write_count
        next_record = replace(record, results=list(record.results), writes=writes)
        next_record.add_result(result, context.observation.settings)
        return self._create_context(next_record)

    def _create_context(self, record: LightingRecord) -> PlanningContext:
        """Returns a planning context that observes the scene at the latest accepted settings in `record`."""
        settings = record.kept_results[-1].settings
        frames = self._get_frames(settings)
        observation = Observation(
            frames[-1].image, 0.0, settings, self._baseline, 0.0, self._allowed_values, subjects=self._subjects
        )
        return PlanningContext(self._camera, observation, frames, record)

    def _get_effective_exposure(self, settings: Settings) -> Exposure:
        """Returns the exposure that the sensor applies for `settings`. Some sensors store a control and ignore it."""
        return self._scene.sensor.get_effective_exposure(to_sensor_exposure(dict(settings)), self._scene.baseline)

    def _get_shutter_time_s(self, settings: Settings) -> float:
        """Returns the shutter time that auto-exposure chooses for the scene at `settings`."""
        scene = self._scene
        return scene.sensor.compute_metering(
            scene.image, scene.weather, self._get_effective_exposure(settings)
        ).shutter_s

    def _get_frames(self, settings: Settings) -> list[Frame]:
        """Returns `FRAME_COUNT` JPEG-compressed frames of the scene at `settings`, cached by effective exposure."""
        scene = self._scene
        effective_exposure = self._get_effective_exposure(settings)
        if effective_exposure not in self._frames:
            metering = scene.sensor.compute_metering(scene.image, scene.weather, effective_exposure)
            frames: list[Frame] = []
            for _ in range(FRAME_COUNT):
                image = scene.sensor.capture(scene.image, scene.weather, effective_exposure, metering, self._rng)
                decoded_image = decode_jpeg(encode_jpeg(image, scene.jpeg_quality))
                frames.append(_SimulatedFrame(decoded_image, NEUTRAL_ADJUSTMENT, self._camera.response))
            self._frames[effective_exposure] = frames
        return self._frames[effective_exposure]

    def _estimate_cached(self, batch: Sequence[Views]) -> list[BlendedEstimate]:
        """Returns the exposure estimator's result for each image in `batch`, cached by the image's hash.

        Without the cache, the controller's rules would estimate a frame again for each trial that starts from it.
        """
        estimates = []
        for views in batch:
            digest = hashlib.sha256(views.tobytes()).digest()
            if digest not in self._estimates:
                (self._estimates[digest],) = self._estimate([views])
            estimates.append(self._estimates[digest])
        return estimates


def load_exposure_estimator() -> Estimator:
    """Returns a function that runs the shipped exposure model on a batch of images."""
    model = QualityModel(exposure.MODEL_PATH)
    return lambda batch: [BlendedEstimate(*estimate) for estimate in model.estimate(batch)]


def list_transitions(transitions: Sequence[Transition]) -> list[Transition]:
    """Returns `transitions` and all of their descendants as a flat list, with the later steps first."""
    later_transitions = []
    for transition in transitions:
        later_transitions += list_transitions(transition.next_transitions)
    return [*later_transitions, *transitions]
