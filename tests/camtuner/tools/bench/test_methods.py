"""Tests each bench method on one dark lighting phase, with an estimator whose optimum is known."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tests import blobs
from tests.support import estimate_by_exposure_rule

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.tools.bench.cache import ResultCache
from camtuner.tools.bench.detector import CachedDetector
from camtuner.tools.bench.episode import Episode
from camtuner.tools.bench.estimator_cache import EstimatorCache
from camtuner.tools.bench.job import CameraJob, JobSettings
from camtuner.tools.bench.methods import METHODS, select_methods
from camtuner.tools.bench.oracle import Oracle
from camtuner.tools.bench.paper_variants import PaperPretrainer
from camtuner.tools.bench.results import MethodRun
from camtuner.tools.bench.run_size import QUICK_RUN_SIZE
from camtuner.tools.bench.scenario import Scenario
from camtuner.tools.bench.schedule import PHASE_DURATION_S
from camtuner.tools.bench.scoring import Scorer
from camtuner.tools.bench.site import CachingSensor, Site
from estimators.analytics.function import FunctionDetector
from estimators.labels.discovery import load_label_set
from estimators.quality import exposure
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.training.labelling.sources import load_footage_source
from virtual_camera.imaging.weather import Weather

UNDEREXPOSURE_STOPS = 2.5


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """An image source of nine labelled synthetic images of bright boxes, marked as a fixed view."""
    directory = blobs.write_coco(tmp_path_factory.mktemp("footage") / "boxes", count=9)
    label_set = load_label_set(directory, None, "box")
    source = load_footage_source(directory, label_set, ("box",), directory, lambda *_: None)
    return replace(source, is_fixed_view=True)


@pytest.fixture(scope="module")
def site(source):
    """A site with constant infrared lighting, whose auto-exposure target is `UNDEREXPOSURE_STOPS` too low."""
    site = Site(Scenario(source, 0, selection_count=3, scored_count=6), heights_per_s=0.8)
    site.sensor = CachingSensor(target_level_ratio=2**-UNDEREXPOSURE_STOPS)
    site.lighting_schedule.get_weather = lambda _: Weather(is_infrared=True, required_exposure_s=0.7)
    return site


@pytest.fixture(scope="module")
def scorer(site, cache):
    """A `Scorer` for `site` that uses the test detector of bright boxes, with its detections stored in `cache`."""
    detector = CachedDetector(FunctionDetector(blobs.DETECTOR), "blobs", None, ("box",), cache)
    return Scorer(site, detector, 0.5, None, QUICK_RUN_SIZE.clip_frames)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Yields a `ResultCache` in a temporary directory, and closes it after the module's tests."""
    with closing(ResultCache(tmp_path_factory.mktemp("cache"))) as cache:
        yield cache


@pytest.fixture(scope="module")
def episode(site, scorer, cache):
    """An `Episode` of one lighting phase at `site`, from factory settings, with a rule-based image estimator."""
    return Episode(
        site=site,
        oracle=Oracle(site, scorer, cache),
        pretrainer=PaperPretrainer(site.scenario, estimate_by_exposure_rule, 1),
        estimator_path=Path("exposure.onnx"),
        estimate_image=estimate_by_exposure_rule,
        estimate_exposure=EstimatorCache().load_estimator(exposure.MODEL_PATH),
        initial_settings=site.factory_settings,
        phase_count=1,
        interval_s=None,
        fleet_shutter_s=1 / 50,
    )


@pytest.fixture(scope="module")
def runs(episode):
    """The `MethodRun` of each method, by name."""
    runs = {name: method.run_episode(episode) for name, method in METHODS.items() if not method.software_source}
    return runs | {"software": runs[METHODS["software"].software_source]}


@pytest.fixture(scope="module")
def results(runs, scorer):
    """The `PhaseResult` of each method, by name."""
    return {name: scorer.score_phase(run, 0, is_software=name == "software") for name, run in runs.items()}


@pytest.mark.parametrize(
    "name", ["fixed", "servo", "confidence", "black-box", "untrained", "picture", "camtuner", "software", "best"]
)
def test_method_improves_dark_image(results, name):
    assert results[name].ap50 > results["factory"].ap50 + 20


def test_shipped_models_improve_dark_image(episode, scorer, results):
    model_path = SHIPPED_MODEL_PATHS["person"]
    estimate_image = EstimatorCache().load_estimator(model_path)
    run = METHODS["camtuner"].run_episode(replace(episode, estimator_path=model_path, estimate_image=estimate_image))
    assert scorer.score_phase(run, 0).ap50 > results["factory"].ap50 + 20


def test_camtuner_is_repeatable(episode, runs):
    assert METHODS["camtuner"].run_episode(episode) == runs["camtuner"]


def test_software_correction_preserves_recording(results):
    """Software correction leaves the H.264 size at the factory value, while tuning the camera's image controls
    increases it.
    """
    assert results["software"].h264_bytes == results["factory"].h264_bytes
    assert results["picture"].h264_bytes > results["factory"].h264_bytes


def test_only_unthrottled_agent_exceeds_budget(results):
    """Only `sarsa-unthrottled` exceeds the write budget. The other online agents make at least 12 writes, and `factory`
    makes none.
    """
    write_counts = {name: result.writes for name, result in results.items()}
    assert write_counts.pop("sarsa-unthrottled") > 100
    assert write_counts["factory"] == 0
    assert min(write_counts["sarsa-online"], write_counts["sarsa-both"], write_counts["q-learning"]) >= 12
    assert max(write_counts.values()) <= 12 + np.ceil(100 / 8)


def test_call_counts_include_search_evaluations(results):
    """`servo` and `best` count no estimator calls, `brisque` counts them in threes, and `black-box` counts more than
    camtuner, which counts some.
    """
    assert results["servo"].calls == 0
    assert results["best"].calls == 0
    assert results["brisque"].calls > 0
    assert results["brisque"].calls % 3 == 0
    assert results["black-box"].calls > results["camtuner"].calls > 0


@pytest.mark.parametrize("name", ["fixed", "day-night", "servo", "brisque", "confidence", "sarsa-both", "picture"])
def test_image_baseline_preserves_exposure(runs, site, name):
    assert {settings.exposure for _, settings in runs[name].writes} <= {site.factory_settings.exposure}


@pytest.mark.parametrize(("name", "expected_s"), [("fixed-15", 1 / 15), ("fixed-120", 1 / 120), ("fleet", 1 / 50)])
def test_fixed_shutter_writes_limit_once(runs, name, expected_s):
    assert [settings.exposure.shutter_s for _, settings in runs[name].writes] == [expected_s]


def test_claims_are_recorded_from_status(runs):
    """camtuner's run records a positive claimed gain by the end of the phase, and the `servo` run records no claims."""
    assert runs["camtuner"].get_claim(PHASE_DURATION_S - 1).gain_points > 0
    assert runs["servo"].claims == []


def test_best_method_covers_both_control_groups(runs, scorer):
    """The settings of `best` score at least as high on the selection frames as those of `preset` and of `fixed`."""
    scores = {name: scorer.calculate_selection_score("noon", run.get_settings(0)) for name, run in runs.items()}
    assert scores["best"] >= scores["preset"]
    assert scores["best"] >= scores["fixed"]


def test_default_selection_omits_slow_baselines():
    shutter_names = ("fixed-15", "fixed-30", "fixed-60", "fixed-120", "fleet")
    expected_names = ("factory", *shutter_names, "preset", "picture", "sweep", "untrained", "camtuner", "best")
    assert select_methods([]) == expected_names


def test_cached_runs_are_shared_between_detectors_and_with_software(source, tmp_path, monkeypatch):
    """`software` reuses the simulated run of `picture`. With a second detector, only `confidence`, which depends on the
    detector, is simulated again.
    """
    method_names = ("confidence", "picture", "software")
    simulated_names = []

    def record_episode(name, episode):
        """Replaces a method's `run_episode`: records `name`, and returns a run without writes."""
        simulated_names.append(name)
        return MethodRun(episode.initial_settings)

    def run_camera_job(detector_fingerprint):
        """Runs a job with the shared cache, and returns the names of the methods whose runs were not cached."""
        simulated_names.clear()
        settings = JobSettings(
            detector_fingerprint, None, ("box",), 0.5, SHIPPED_MODEL_PATHS["person"], QUICK_RUN_SIZE, None, "program"
        )
        CameraJob(settings, source, 0, tmp_path, method_names).run(FunctionDetector(blobs.DETECTOR))
        return set(simulated_names)

    for name in method_names:
        monkeypatch.setitem(METHODS, name, replace(METHODS[name], run_episode=partial(record_episode, name)))
    assert run_camera_job("first") == {"confidence", "picture"}
    assert run_camera_job("second") == {"confidence"}
