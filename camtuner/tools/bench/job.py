"""Defines the worker task that runs and scores every method on one camera, and caches each result."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from camtuner.tools.bench.cache import ResultCache, create_cache_key
from camtuner.tools.bench.claims import create_claim_sample
from camtuner.tools.bench.detector import CachedDetector
from camtuner.tools.bench.episode import Episode
from camtuner.tools.bench.estimator_cache import EstimatorCache
from camtuner.tools.bench.fleet import score_shutter_limits
from camtuner.tools.bench.methods import FLEET_METHOD, METHODS
from camtuner.tools.bench.oracle import Oracle
from camtuner.tools.bench.paper_variants import PaperPretrainer
from camtuner.tools.bench.recognition import CachedRecognizer, Recognizer
from camtuner.tools.bench.results import CameraResult, MethodRun
from camtuner.tools.bench.run_size import RunSize
from camtuner.tools.bench.scenario import Scenario
from camtuner.tools.bench.schedule import BAD_PRESET, PHASES
from camtuner.tools.bench.scoring import Scorer
from camtuner.tools.bench.site import Site
from camtuner.tools.bench.speeds import get_median_speed, get_traffic_speed
from camtuner.tools.bench.traffic import TrafficScenario, TrafficSource
from estimators.analytics.base import Analytic
from estimators.quality import exposure
from estimators.training.labelling.sources import ImageSource

RUN_ADAPTER = TypeAdapter(MethodRun)
RESULT_ADAPTER = TypeAdapter(CameraResult)


@dataclass(frozen=True)
class JobSettings:
    """The inputs on which a camera's results depend, other than its footage and index. Their `repr` is hashed."""

    detector_fingerprint: str
    detector_size_px: int | None
    categories: tuple[str, ...]
    min_confidence: float
    estimator_path: Path
    size: RunSize
    interval_s: float | None
    """The time between decisions, or None for the default schedule."""
    program_digest: str
    """The hash of the source code and the models, so that another version does not reuse cached results."""


@dataclass(frozen=True)
class CameraJob:
    """The task of running and scoring each of `method_names` on the simulated camera number `camera_index`."""

    settings: JobSettings
    source: ImageSource | TrafficSource
    camera_index: int
    cache_directory: Path
    method_names: tuple[str, ...]
    fleet_shutter_s: float | None = None
    """The shutter limit chosen for the fleet. While it is None, `FLEET_METHOD` only scores its candidate limits."""

    def run(self, analytic: Analytic | Recognizer) -> None:
        """Runs each method that has no cached result, scores it with the detector `analytic`, and caches it."""
        with closing(ResultCache(self.cache_directory)) as cache:
            site = self.create_site()
            scorer = self.create_scorer(site, analytic, cache)
            episode = self._create_episode(site, Oracle(site, scorer, cache))
            for name in self.method_names:
                key = self.get_result_key(name)
                if cache.get(key) is not None:
                    continue
                if name == FLEET_METHOD and self.fleet_shutter_s is None:
                    cache.put(
                        key, score_shutter_limits(scorer, site.factory_settings, site.scenario.extra_shutter_limits_s)
                    )
                else:
                    result = self._evaluate_method(name, episode, scorer, cache)
                    cache.put(key, RESULT_ADAPTER.dump_python(result, mode="json"))

    def get_result_key(self, method_name: str) -> str:
        """Returns the cache key of the result of `method_name` on this camera.

        For `FLEET_METHOD` without `fleet_shutter_s`, it is the key of the candidate limits' scores.
        """
        is_scoring_candidates = method_name == FLEET_METHOD and self.fleet_shutter_s is None
        kind = "merits" if is_scoring_candidates else "result"
        return self._create_key(kind, method_name, self.settings)

    def create_site(self) -> Site:
        """Returns the simulated camera and scene for this job's footage and camera index."""
        size = self.settings.size
        if isinstance(self.source, TrafficSource):
            speed = get_traffic_speed(self.source.carriers.subject, self.camera_index)
            frame_counts = (size.choosing_frames, size.scored_frames)
            return Site(TrafficScenario(self.source, self.camera_index, speed, *frame_counts), speed)
        scenario = Scenario(self.source, self.camera_index, size.choosing_frames, size.scored_frames)
        return Site(scenario, get_median_speed(self.settings.categories[0], self.camera_index))

    def create_scorer(self, site: Site, analytic: Analytic | Recognizer, cache: ResultCache) -> Scorer:
        """Returns a scorer for `site` that runs the detector `analytic` and stores its detections in `cache`."""
        settings = self.settings
        fingerprint = settings.detector_fingerprint
        detector: CachedDetector | CachedRecognizer
        if isinstance(analytic, Recognizer):
            detector = CachedRecognizer(analytic, fingerprint, cache)
        else:
            detector = CachedDetector(analytic, fingerprint, settings.detector_size_px, settings.categories, cache)
        return Scorer(site, detector, settings.min_confidence, settings.interval_s, settings.size.clip_frames)

    def _create_episode(self, site: Site, oracle: Oracle) -> Episode:
        """Returns the `Episode` (estimators, oracle and pre-trainer) for one simulated day on `site`, from factory
        settings.
        """
        settings = self.settings
        estimator_cache = EstimatorCache()
        estimate = estimator_cache.load_estimator(settings.estimator_path)
        return Episode(
            site=site,
            oracle=oracle,
            pretrainer=PaperPretrainer(site.scenario, estimate, settings.size.pretraining_scenes),
            estimator_path=settings.estimator_path,
            estimate_image=estimate,
            estimate_exposure=estimator_cache.load_estimator(exposure.MODEL_PATH),
            initial_settings=site.factory_settings,
            phase_count=len(PHASES),
            interval_s=settings.interval_s,
            fleet_shutter_s=self.fleet_shutter_s,
        )

    def _evaluate_method(self, name: str, episode: Episode, scorer: Scorer, cache: ResultCache) -> CameraResult:
        """Runs the method `name` from factory settings and from poor image settings, and returns a `CameraResult`.

        It has the scores of both runs by lighting phase, and any reported gains paired with the measured ones.
        """
        method = METHODS[name]
        site = episode.site
        is_software = method.software_source is not None
        day_count = min(method.day_count, self.settings.size.max_days_per_camera)
        phase_count = day_count * len(PHASES)
        run = self._get_run("run", name, replace(episode, phase_count=phase_count), cache)
        days = []
        for day_index in range(day_count):
            indexed_phases = enumerate(PHASES, start=day_index * len(PHASES))
            days.append(
                {phase: scorer.score_phase(run, index, is_software=is_software) for index, phase in indexed_phases}
            )
        recovery_episode = replace(episode, initial_settings=site.bad_preset_settings, phase_count=1)
        recovery_run = self._get_run("recovery", name, recovery_episode, cache)
        bad_preset_result = scorer.score_phase(recovery_run, 0, is_software=is_software)
        claim_samples = []
        if run.claims and not is_software:
            claim_samples = [create_claim_sample(site, scorer, run, index) for index in range(phase_count)]
            claim_samples.append(replace(create_claim_sample(site, scorer, recovery_run, 0), phase=BAD_PRESET))
        factory_shutter_s = site.factory_settings.exposure.shutter_s
        return CameraResult(factory_shutter_s, days, bad_preset_result, run, site.speeds.median, claim_samples)

    def _get_run(self, kind: str, name: str, episode: Episode, cache: ResultCache) -> MethodRun:
        """Returns the `MethodRun` of the method `name` in `episode` from `cache`, or else runs the method and caches
        it.

        `kind` prefixes the key. The key omits the settings that the writes do not depend on, so that scoring with
        another detector does not simulate the daemon again.
        """
        method = METHODS[name]
        settings = replace(self.settings, min_confidence=0)
        if not method.uses_detector:
            settings = replace(settings, detector_fingerprint="", detector_size_px=None)
        key = self._create_key(kind, method.software_source or name, settings)
        data = cache.get_or_compute(key, lambda: RUN_ADAPTER.dump_python(method.run_episode(episode), mode="json"))
        return RUN_ADAPTER.validate_python(data)

    def _create_key(self, kind: str, method_name: str, settings: JobSettings) -> str:
        """Returns the cache key `kind/method_name/camera_index/digest`, whose digest covers `settings` and the footage.

        The digest omits the range of cameras, so that runs share the cameras that they have in common.
        """
        shared_settings = replace(settings, size=settings.size._replace(days=0, skipped_cameras=0))
        fleet_shutter_s = self.fleet_shutter_s if method_name == FLEET_METHOD else None
        digest = create_cache_key(shared_settings, self.source.compute_fingerprint(), fleet_shutter_s)
        return f"{kind}/{method_name}/{self.camera_index}/{digest}"
