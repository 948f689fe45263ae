"""Tests the bench on plates and faces: its sites, its scores and the command."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support import estimate_by_exposure_rule

pytest.importorskip("brisque", reason="needs the `bench` extra")

from onnx import TensorProto, helper, numpy_helper, save
from skimage.data import astronaut

from camtuner.cli.main import create_cli_app
from camtuner.cli.traffic import create_carrier_source
from camtuner.core.clock import SimulatedClock
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.scene.subjects.schedule import BURST_INTERVALS_S
from camtuner.tools.bench.cache import CACHE_FILE_NAME, ResultCache
from camtuner.tools.bench.camera import SiteCamera
from camtuner.tools.bench.ctc_reader import load_reader
from camtuner.tools.bench.estimator_cache import EstimatorCache
from camtuner.tools.bench.fleet import limit_shutter
from camtuner.tools.bench.input_checks import RecognitionRequest, load_recognition_inputs
from camtuner.tools.bench.oracle import Oracle
from camtuner.tools.bench.recognition import CachedRecognizer
from camtuner.tools.bench.report import render_examples
from camtuner.tools.bench.results import MethodRun
from camtuner.tools.bench.run_size import RunSize
from camtuner.tools.bench.schedule import PHASE_DURATION_S, PHASES
from camtuner.tools.bench.scoring import Scorer
from camtuner.tools.bench.site import CachingSensor, Site
from camtuner.tools.bench.speeds import get_traffic_speed
from camtuner.tools.bench.traffic import TrafficScenario, TrafficSource
from estimators.analytics.face_verification import FaceEmbedder
from estimators.training.workers import WorkerPool
from virtual_camera.imaging.weather import Weather
from virtual_camera.traffic.vehicles import VehicleSource

PLATE_SOURCE = TrafficSource(VehicleSource())
NIGHT = Weather(required_exposure_s=0.3)


@pytest.fixture
def cache(tmp_path):
    with closing(ResultCache(tmp_path)) as result_cache:
        yield result_cache


def create_site(source, heights_per_s, weather, camera_index=0):
    """Returns a site with the typical sensor in constant `weather`, with two selection and four scored frames."""
    site = Site(TrafficScenario(source, camera_index, heights_per_s, 2, 4), heights_per_s)
    site.sensor = CachingSensor()
    site.lighting_schedule.get_weather = lambda _: weather
    return site


def create_scorer(site, inputs, cache):
    return Scorer(site, CachedRecognizer(inputs.analytic, inputs.detector_fingerprint, cache), 0.6, None, 2)


def score_limit(site, scorer, limit_s):
    """Returns the percentage of the scored subjects that are recognized at the shutter limit `limit_s`."""
    frames = site.scenario.scored_frames
    return scorer.calculate_ap50(MethodRun(limit_shutter(site.factory_settings, limit_s)), frames, [0] * len(frames))


def invoke_bench(*arguments):
    """Runs `camtuner bench` in this process, and returns its standard output."""
    return CliRunner().invoke(create_cli_app("bench"), ["bench", *map(str, arguments)], catch_exceptions=False).stdout


def test_methods_never_observe_scored_plates():
    scenario = TrafficScenario(PLATE_SOURCE, 0, 16, 3, 3)
    assert len({frame.label for frame in scenario.selection_frames + scenario.scored_frames}) == 6
    assert set(scenario.busy_frames).isdisjoint(scenario.scored_frames)


def test_sites_differ_in_plate_format_and_size():
    boxes = np.array(
        [TrafficScenario(PLATE_SOURCE, index, 16, 0, 1).scored_frames[0].ground_truth.boxes[0] for index in range(4)]
    )
    assert np.ptp(boxes[:, 2]) > 20
    assert np.ptp(boxes[:, 2] / boxes[:, 3]) > 1


def test_long_burst_continues_motion_of_one_plate():
    site = create_site(PLATE_SOURCE, 1, Weather())
    frames = list(SiteCamera(site, SimulatedClock(0)).read_burst(BURST_INTERVALS_S, lambda: False))
    first_frame = site.scenario.busy_frames[0]
    left, top, width, height = first_frame.ground_truth.boxes[0].round().astype(int)
    plate = frames[0].image[top : top + height, left : left + width]
    rows = [frame.image[top : top + height] for frame in frames]
    columns = [cv2.matchTemplate(row, plate, cv2.TM_SQDIFF).argmin() for row in rows]
    velocity_px_per_s = first_frame.traffic.find_crossing(first_frame.time_s).velocity_px_per_s
    assert len(frames) == len(BURST_INTERVALS_S) + 1
    assert columns == pytest.approx([left + velocity_px_per_s * frame.time_s for frame in frames], abs=1.5)


def test_fast_plates_are_read_only_with_short_shutter(cache):
    site = create_site(PLATE_SOURCE, 30, NIGHT)
    scorer = create_scorer(site, load_recognition_inputs(RecognitionRequest(VehicleSource(), ())), cache)
    assert score_limit(site, scorer, 1 / 15) == 0
    assert score_limit(site, scorer, 1 / 500) >= 75
    assert Oracle(site, scorer, cache).find_best_exposure(["night"]).shutter_s <= 1 / 250


def test_faces_match_only_without_blur_and_are_masked_in_report(tmp_path, cache):
    try:
        FaceEmbedder()
    except InvalidInputError as error:
        pytest.skip(str(error))
    portrait = read_image(Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg"))
    for identity, head in {"first": portrait[68:336, 152:372], "second": astronaut()[40:180, 167:282, ::-1]}.items():
        (tmp_path / identity).mkdir()
        cv2.imwrite(str(tmp_path / identity / "1.png"), head)
    inputs = load_recognition_inputs(RecognitionRequest(create_carrier_source(False, None, tmp_path), ()))
    site = create_site(inputs.sources[0], 8, NIGHT)
    scorer = create_scorer(site, inputs, cache)
    assert score_limit(site, scorer, 1 / 6) == 0
    assert score_limit(site, scorer, 1 / 250) >= 75

    run = MethodRun(limit_shutter(site.factory_settings, 1 / 250))
    example = render_examples(site, scorer, run, 2, should_mask_subjects=True)[1]
    image = decode_jpeg(base64.b64decode(example.url.partition(",")[2]))
    assert inputs.analytic.identify_subject(image, site.scenario.scored_frames[0].ground_truth.boxes[0]) is None


def test_ctc_reader_collapses_repeats_and_normalizes_text(tmp_path):
    """The model's constant output is "aa", a blank, "a-O7" and a space."""
    scores = np.eye(6, dtype=np.float32)[None, [1, 1, 0, 1, 2, 3, 4, 5]]
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["scores"], value=numpy_helper.from_array(scores))],
        "reader",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 32, "width"])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, scores.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, {"character": "a\n-\nO\n7"})
    save(model, tmp_path / "reader.onnx")
    assert load_reader(tmp_path / "reader.onnx").read_texts([np.zeros((20, 90, 3), np.uint8)]) == ["AA07"]


def test_command_reports_read_rate_and_lead_without_plate_text(tmp_path, monkeypatch):
    """The daemon makes only two decisions, with a rule as its estimator, to keep the test short."""

    @contextmanager
    def start_thread_worker(spec, worker_count):
        """Replaces `start_local_workers` with a single thread, so that the patches apply to the jobs."""
        with ThreadPoolExecutor(1) as executor:
            yield WorkerPool(lambda job: executor.submit(job.run, spec.load()), 1)

    monkeypatch.setattr("camtuner.tools.bench.run.start_local_workers", start_thread_worker)
    monkeypatch.setattr(EstimatorCache, "load_estimator", lambda *_: estimate_by_exposure_rule)
    monkeypatch.setattr("camtuner.tools.bench.simulation.iter_decision_times", lambda *_: [0, PHASE_DURATION_S])
    monkeypatch.setattr("camtuner.tools.bench.run_size.RECOGNITION_RUN_SIZE", RunSize(2, 1, 2, 1, 1, 1))
    stdout = invoke_bench(
        "--plates", "--only", "fixed-500", "--frames", "3", "--skip-cameras", "1", "--output", tmp_path
    )
    results = json.loads((tmp_path / "bench.json").read_text())
    speeds = [camera["site_speed"] for camera in results["days"]["camtuner"]]
    assert speeds == [get_traffic_speed("plate", 1), get_traffic_speed("plate", 2)]
    assert results["run"]["scored_frames"] == 3
    assert "Read rate" in stdout
    assert "AP50" not in stdout + re.sub('src="[^"]*"', "", (tmp_path / "bench.html").read_text())
    assert "of 1 fixed shutter limits" in stdout
    assert results["standings"]["fixed-500"]["gain"]["mean"] > 5
    assert [list(day) for day in results["days"]["camtuner"][0]["days"]] == [list(PHASES)]
    label = TrafficScenario(PLATE_SOURCE, 1, 16, 1, 1).scored_frames[0].label
    for name in ("bench.json", CACHE_FILE_NAME):
        assert label.encode() not in (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "nothing to simulate"),
        (("gate.mp4", "--reader", "reader.onnx"), "Add --plates"),
        (("--plates", "--detector", "mtcnn"), "run no detector"),
        (("--plates", "--reader", __file__), "Cannot read plates with"),
        (("--plates", "missing.mp4"), "no footage at"),
    ],
)
def test_invalid_recognition_options_are_rejected(tmp_path, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        invoke_bench(*arguments, "--output", tmp_path)
