"""Tests the selection of a single shutter limit for all cameras."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests import blobs

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.tools.bench.cache import ResultCache
from camtuner.tools.bench.fleet import CANDIDATE_LIMITS_S, choose_fleet_shutter, score_shutter_limits
from camtuner.tools.bench.job import CameraJob, JobSettings
from camtuner.tools.bench.run_size import QUICK_RUN_SIZE
from estimators.analytics.function import FunctionDetector
from estimators.labels.discovery import load_label_set
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.training.labelling.sources import load_footage_source
from virtual_camera.imaging.weather import Weather

FAST_CAMERA_INDEX = 4


@pytest.fixture
def job(tmp_path):
    """A `CameraJob` that runs only the `fleet` method, for a camera with fast subjects, on six synthetic images."""
    directory = blobs.write_coco(tmp_path / "boxes", count=6)
    label_set = load_label_set(directory, None, "box")
    source = load_footage_source(directory, label_set, ("box",), directory, lambda *_: None)
    settings = JobSettings("blobs", None, ("box",), 0.5, SHIPPED_MODEL_PATHS["person"], QUICK_RUN_SIZE, None, "program")
    return CameraJob(settings, replace(source, is_fixed_view=True), FAST_CAMERA_INDEX, tmp_path, ("fleet",))


def test_fleet_limit_maximizes_mean_score_over_cameras():
    scores = np.zeros((2, len(CANDIDATE_LIMITS_S)))
    scores[0, [0, 5]] = (10, 7)
    scores[1, [9, 5]] = (10, 7)
    assert choose_fleet_shutter(scores) == 1 / 30


def test_fleet_limit_breaks_tie_with_longest_shutter():
    assert choose_fleet_shutter([[1] * len(CANDIDATE_LIMITS_S)]) == 1 / 10


def test_fast_subjects_get_short_limit_without_scored_frames(job):
    """For fast subjects in low light, the fleet's shutter limit is 1/50 s or shorter, and is chosen without reading the
    frames reserved for scoring.
    """
    site = job.create_site()
    site.scenario.scored_frames = None
    site.lighting_schedule.get_weather = lambda _: Weather(required_exposure_s=0.1)
    with closing(ResultCache(job.cache_directory)) as cache:
        scorer = job.create_scorer(site, FunctionDetector(blobs.DETECTOR), cache)
        scores = score_shutter_limits(scorer, site.factory_settings)
        assert choose_fleet_shutter([scores]) <= 1 / 50


def test_chosen_limit_changes_only_fleet_cache_key(job):
    jobs = [replace(job, fleet_shutter_s=limit_s) for limit_s in (None, 1 / 30, 1 / 60)]
    assert len({variant.get_result_key("fleet") for variant in jobs}) == 3
    assert len({variant.get_result_key("camtuner") for variant in jobs}) == 1
