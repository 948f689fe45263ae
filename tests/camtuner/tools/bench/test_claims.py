"""Tests the bench's claim samples and their statistics, on constructed runs."""

from contextlib import closing
from dataclasses import replace

import pytest

from tests import blobs

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.tools.bench.cache import ResultCache
from camtuner.tools.bench.calibration import summarize_claims
from camtuner.tools.bench.claims import create_claim_sample
from camtuner.tools.bench.detector import CachedDetector
from camtuner.tools.bench.results import CameraSettings, Claim, ClaimSample, MethodRun
from camtuner.tools.bench.scenario import Scenario
from camtuner.tools.bench.schedule import PHASE_DURATION_S
from camtuner.tools.bench.scoring import Scorer
from camtuner.tools.bench.site import Site
from estimators.analytics.function import FunctionDetector
from estimators.labels.discovery import load_label_set
from estimators.training.labelling.sources import load_footage_source
from virtual_camera.imaging.sensor import Exposure

SAMPLE = ClaimSample(
    camera_index=0,
    day_index=0,
    phase="night",
    site_speed=0.5,
    changed_controls=["shutter"],
    settings=CameraSettings(NEUTRAL_ADJUSTMENT, Exposure(1 / 30)),
    frame_count=16,
    claimed_gain=None,
    claimed_interval=None,
    true_gain=5,
    claimed_size_ratio=None,
    true_size_ratio=2,
)
UNTUNED_SAMPLE = replace(SAMPLE, changed_controls=[], claimed_gain=0, true_gain=0, true_size_ratio=1)
CLAIM = Claim(10, (6, 14), 1.5)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A simulated camera site on six synthetic images of bright boxes, whose subjects move at 0.8 heights/s."""
    directory = blobs.write_coco(tmp_path_factory.mktemp("footage") / "boxes", count=6)
    label_set = load_label_set(directory, None, "box")
    source = load_footage_source(directory, label_set, ("box",), directory, lambda *_: None)
    return Site(Scenario(replace(source, is_fixed_view=True), 0, selection_count=2, scored_count=4), 0.8)


@pytest.fixture(scope="module")
def scorer(site, tmp_path_factory):
    """Yields a `Scorer` for `site` that uses the test detector of bright boxes, with a temporary result cache."""
    with closing(ResultCache(tmp_path_factory.mktemp("cache"))) as cache:
        detector = CachedDetector(FunctionDetector(blobs.DETECTOR), "blobs", None, ("box",), cache)
        yield Scorer(site, detector, 0.5, None, 4)


def create_run(site, claims, write_time_s=0):
    """Returns a `MethodRun` with `claims` that starts at contrast 0, and writes factory settings at `write_time_s`."""
    initial_settings = site.factory_settings._replace(adjustment=ImageAdjustment(contrast=0))
    return MethodRun(initial_settings, [(write_time_s, site.factory_settings)], claims=claims)


def test_sample_pairs_claim_with_measurements(site, scorer):
    """A claim sample has the changed controls and the claimed gain, interval and size ratio, and also the AP50 gain and
    H.264 size ratio measured against the initial settings.
    """
    run = create_run(site, [(0, CLAIM)])
    sample = create_claim_sample(site, scorer, run, 0)
    tuned_result = scorer.score_phase(run, 0)
    baseline_result = scorer.score_phase(MethodRun(run.initial_settings), 0)
    assert sample.changed_controls == ["contrast"]
    assert sample.claimed_gain == 10
    assert sample.claimed_interval == (6, 14)
    assert sample.claimed_size_ratio == 1.5
    assert sample.true_gain > 20
    assert sample.true_gain == tuned_result.ap50 - baseline_result.ap50
    assert sample.true_size_ratio == tuned_result.h264_bytes / baseline_result.h264_bytes


def test_sample_counts_untuned_time_as_zero_gain(site, scorer):
    """If the camera is tuned for only half of a phase, the claimed gain and its interval are halved."""
    run = create_run(site, [(0, Claim(0)), (PHASE_DURATION_S / 2, CLAIM)], write_time_s=PHASE_DURATION_S / 2)
    sample = create_claim_sample(site, scorer, run, 0)
    assert sample.claimed_gain == 5
    assert sample.claimed_interval == (3, 7)


def test_true_gain_covers_only_times_with_claim(site, scorer):
    run = create_run(site, [(0, Claim(0)), (PHASE_DURATION_S / 2, Claim())], write_time_s=PHASE_DURATION_S / 2)
    sample = create_claim_sample(site, scorer, run, 0)
    assert sample.frame_count == 2
    assert sample.true_gain == 0


def test_sample_has_no_claim_if_mostly_unknown(site, scorer):
    """If a claim covers only the last quarter of a phase, the sample has no claimed gain or interval, and scores all
    frames.
    """
    run = create_run(site, [(0.75 * PHASE_DURATION_S, CLAIM)])
    sample = create_claim_sample(site, scorer, run, 0)
    assert sample.claimed_gain is None
    assert sample.claimed_interval is None
    assert sample.frame_count == 4


def test_sample_has_no_interval_if_any_claim_lacks_interval(site, scorer):
    run = create_run(site, [(0, CLAIM), (PHASE_DURATION_S / 2, Claim(8))])
    sample = create_claim_sample(site, scorer, run, 0)
    assert sample.claimed_interval is None


def test_calibration_covers_tuned_samples_only():
    """`summarize_claims` skips samples without changed controls, and computes the unknown share, claim errors, interval
    coverage and size ratios from the rest.
    """
    calibration = summarize_claims(
        [
            replace(SAMPLE, claimed_gain=8, claimed_interval=(4, 12), claimed_size_ratio=1, true_size_ratio=2),
            replace(SAMPLE, claimed_gain=-4, claimed_interval=(-6, 0), claimed_size_ratio=9, true_size_ratio=8),
            replace(SAMPLE, claimed_gain=5),
            SAMPLE,
            UNTUNED_SAMPLE,
        ]
    )
    assert calibration.sample_count == 4
    assert calibration.unknown_share == 0.25
    assert calibration.mean_claim_error == 4
    assert calibration.max_overstatement == 3
    assert calibration.interval_count == 2
    assert calibration.interval_coverage == 0.5
    assert calibration.claimed_size_ratio == pytest.approx(3)
    assert calibration.true_size_ratio == pytest.approx(4)
    assert calibration.max_size_claim_factor == 2


def test_calibration_omits_error_statistics_for_unknown_claims():
    calibration = summarize_claims([SAMPLE])
    assert calibration.unknown_share == 1
    assert calibration.mean_claim_error is None
    assert calibration.interval_coverage is None
    assert calibration.true_size_ratio == pytest.approx(2)


def test_untuned_run_has_no_calibration():
    assert summarize_claims([UNTUNED_SAMPLE]) is None


def test_scenario_keeps_selection_image_beside_many_scored_frames(tmp_path):
    directory = blobs.write_coco(tmp_path / "boxes", count=6)
    source = load_footage_source(
        directory, load_label_set(directory, None, "box"), ("box",), directory, lambda *_: None
    )
    scenario = Scenario(replace(source, is_fixed_view=True), 0, selection_count=2, scored_count=30)
    assert len(scenario.selection_frames) == 2
