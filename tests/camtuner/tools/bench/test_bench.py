"""Tests `camtuner bench` end to end, with a fast detector.

The tests share one run, and the resumed run starts from a copy of its cache.
"""

import json
import re
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from tests import blobs
from tests.support import estimate_by_exposure_rule, run_camtuner, start_camtuner, wait_until

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.cli.main import create_cli_app
from camtuner.core.controls.shutter import ALL_FLICKER_FREE_S
from camtuner.core.errors import InvalidInputError
from camtuner.core.times import DAY_S
from camtuner.tools.bench.cache import CACHE_FILE_NAME
from camtuner.tools.bench.estimator_cache import EstimatorCache
from camtuner.tools.bench.job import CameraJob
from camtuner.tools.bench.schedule import LIGHTING_STEP_S, PHASE_DURATION_S, PHASES, iter_decision_times
from camtuner.tools.bench.speeds import get_median_speed
from estimators.quality import exposure
from estimators.training.workers import WorkerPool

OPTIONS = ("--detector", blobs.DETECTOR, "--category", "box", "--analytics", "person", "--quick", "--workers", "1")
METHOD_NAMES = ("fixed-30", "fleet", "fixed", "servo", "best")
BACKGROUND_LEVEL = 77.0
TEXTURE_SCALE = 0.75
FAST_HEIGHTS_PER_S = 10.0
THIN_FOG_DEPTH = 0.25
DELETE_SQL = "DELETE FROM kept WHERE key GLOB ?"


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    """Writes a 30-frame video of bright boxes, and returns its path. The background's texture is too weak to cause
    false detections at a high contrast.
    """
    path = tmp_path_factory.mktemp("video") / "<gate> & yard.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, (blobs.WIDTH, blobs.HEIGHT))
    for index in range(30):
        image = blobs.draw_blob_image(index, fixed=True)[0]
        background = BACKGROUND_LEVEL + TEXTURE_SCALE * (image - BACKGROUND_LEVEL)
        writer.write(np.where(image < 100, background, image).astype(np.uint8))
    writer.release()
    return path


@pytest.fixture(scope="module")
def output_directory(video_path):
    """The path of the shared bench run's output directory, `bench`, beside the test video."""
    return video_path.parent / "bench"


@pytest.fixture(scope="module")
def stdout(video_path, output_directory):
    """The output of the shared bench run, which executes in this process.

    A rule replaces the image estimator, because the network would dominate the run time.
    """
    load_network = EstimatorCache.load_estimator
    create_default_site = CameraJob.create_site

    def load_estimator(cache, path):
        """Returns the real exposure model, or the rule-based estimator in place of any other model."""
        return load_network(cache, path) if path == exposure.MODEL_PATH else estimate_by_exposure_rule

    def list_decision_times(phase_count, interval_s):
        """Returns every decision time of the first day, but only the first lighting step of each later phase."""
        times_s = iter_decision_times(phase_count, interval_s)
        return [time_s for time_s in times_s if time_s < DAY_S or time_s % PHASE_DURATION_S < LIGHTING_STEP_S]

    def get_site_speed(category, camera_index):
        """Returns the median subject speed, which is raised for camera 0 so that motion blur causes missed detections.

        The detector tolerates the blur at walking speed.
        """
        return FAST_HEIGHTS_PER_S if camera_index == 0 else get_median_speed(category, camera_index)

    def create_site(job):
        """Returns the job's site. For camera 0, the fog is limited to `THIN_FOG_DEPTH`.

        Camera 1 is not patched, because the resumed run simulates it again in a subprocess.
        """
        site = create_default_site(job)
        get_default_weather = site.lighting_schedule.get_weather

        def get_thin_fog_weather(time_s):
            """Returns the site's default weather at `time_s`, with its fog depth limited to `THIN_FOG_DEPTH`."""
            weather = get_default_weather(time_s)
            return replace(weather, fog_depth=min(weather.fog_depth, THIN_FOG_DEPTH))

        if job.camera_index == 0:
            site.lighting_schedule.get_weather = get_thin_fog_weather
        return site

    @contextmanager
    def start_thread_worker(analytic_spec, worker_count):
        """Replaces `start_local_workers` with a single thread, so that the patches apply to the jobs."""
        with ThreadPoolExecutor(1) as executor:
            yield WorkerPool(lambda job: executor.submit(job.run, analytic_spec.load()), 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(EstimatorCache, "load_estimator", load_estimator)
        patch.setattr(CameraJob, "create_site", create_site)
        patch.setattr("camtuner.tools.bench.run.start_local_workers", start_thread_worker)
        patch.setattr("camtuner.tools.bench.simulation.iter_decision_times", list_decision_times)
        patch.setattr("camtuner.tools.bench.job.get_median_speed", get_site_speed)
        return invoke_bench(video_path, *(f"--only={name}" for name in METHOD_NAMES), "--output", output_directory)


@pytest.fixture(scope="module")
def results(stdout, output_directory):
    """The parsed `bench.json` of the shared run."""
    return json.loads((output_directory / "bench.json").read_text())


def test_settings_affect_detection_scores(results):
    """In the bench results, `best` gains more than `fixed` overall, and both `fixed` and camtuner gain in deep night
    and from a bad preset.
    """
    standings = results["standings"]
    assert standings["best"]["gain"]["mean"] > 5
    assert standings["best"]["gain"]["mean"] > standings["fixed"]["gain"]["mean"]
    assert standings["fixed"]["gain_by_light"]["deep night"]["mean"] > 5
    assert standings["fixed"]["gain_by_light"]["bad preset"]["mean"] > 20
    assert standings["camtuner"]["gain_by_light"]["deep night"]["mean"] > 5
    assert standings["camtuner"]["gain_by_light"]["bad preset"]["mean"] > 20


def test_camtuner_gains_in_fog_unlike_fixed_shutter(results):
    """The gain comes from camera 0, whose fog is thinned because the test detector cannot measure the bench's own.

    The detector needs a box to be 55 grey levels above its background. The bench's fog (optical depths 1.5 and 1.8)
    leaves a median of 5 to 6 levels, and defog with maximum contrast gives 32 to 36. So every method scores an AP50 of
    0 there, including `best`. `THIN_FOG_DEPTH` leaves 38 levels, which is still undetected at factory settings.
    """
    standings = results["standings"]
    assert standings["camtuner"]["gain_by_light"]["fog"]["mean"] > 10
    assert abs(standings["fixed-30"]["gain_by_light"]["fog"]["mean"]) < 10


def test_settings_affect_recording_size(results):
    """The H.264 size growth is zero for factory settings, and positive for camtuner."""
    assert results["standings"]["factory"]["h264_growth_percent"] == 0
    assert results["standings"]["camtuner"]["h264_growth_percent"] > 0


def test_cameras_have_different_factory_limits(results):
    """The two simulated cameras have factory shutter limits of 1/6 s and 1/30 s."""
    assert [camera["factory_shutter_s"] for camera in results["days"]["factory"]] == [1 / 6, 1 / 30]


def test_lighting_affects_detection_scores(results):
    """At factory settings, AP50 is higher at noon than in backlight, and higher in backlight than in fog."""
    phases = results["days"]["factory"][0]["days"][0]
    assert phases["noon"]["ap50"] > phases["backlight"]["ap50"] > phases["fog"]["ap50"]


def test_camtuner_tunes_exposure_for_two_days(results):
    """camtuner's run covers two days, makes trials, and writes no shutter limit above the factory's 1/6 s."""
    camera = results["days"]["camtuner"][0]
    assert len(camera["days"]) == 2
    assert camera["run"]["trials"] > 0
    assert max(exposure_values[0] for _, (_, exposure_values) in camera["run"]["writes"]) < 0.17


def test_bad_preset_is_scored_separately(results):
    """The bad preset has its own result, over 20 AP50 points below noon's, and camtuner gains over 20 points on it."""
    camera = results["days"]["factory"][1]
    assert camera["bad_preset"]["ap50"] < camera["days"][0]["noon"]["ap50"] - 20
    assert results["standings"]["camtuner"]["gain_by_light"]["bad preset"]["mean"] > 20


def test_fleet_limit_is_shared_by_all_cameras(results):
    """The `fleet` method writes one flicker-free shutter limit to every camera, capped at its factory limit."""
    limit_s = results["run"]["fleet_shutter_s"]
    written_limits_s = [camera["run"]["writes"][0][1][1][0] for camera in results["days"]["fleet"]]
    assert limit_s in ALL_FLICKER_FREE_S
    assert written_limits_s == [limit_s, min(limit_s, 1 / 30)]


def test_claim_samples_cover_both_days_and_bad_preset(results):
    """camtuner's claimed gain is sampled in each phase of both days and for the bad preset, with the site's subject
    speed. Only camtuner, not `factory`, has claim statistics.
    """
    samples = results["days"]["camtuner"][1]["claim_samples"]
    assert [sample["phase"] for sample in samples] == [*PHASES, *PHASES, "bad preset"]
    assert {sample["site_speed"] for sample in samples} == {get_median_speed("box", 1)}
    assert results["standings"]["camtuner"]["claims"]["sample_count"] > 0
    assert results["standings"]["factory"]["claims"] is None


def test_json_keeps_released_field_names(results):
    assert list(results) == ["version", "run", "standings", "days"]
    assert {"most_writes", "most_decisions_to_settle", "harms", "calls"} <= results["standings"]["camtuner"].keys()


@pytest.mark.parametrize(
    "text", ["simulated", "From 1/30 s", "Worst camera by day", "second night", "lead at night", "Claim error"]
)
def test_terminal_output_contains_expected_text(stdout, text):
    assert text in stdout


@pytest.mark.usefixtures("stdout")
def test_report_is_self_contained_and_escapes_names(output_directory):
    """bench.html embeds all its resources and escapes the footage's name, and bench.png is not blank."""
    page = (output_directory / "bench.html").read_text()
    assert "&lt;gate&gt; &amp; yard.avi (labels: model-labelled)" in page
    assert set(re.findall(r'(?:src|href)="([^"]{0,11})', page)) == {"data:image/"}
    assert cv2.imread(str(output_directory / "bench.png")).std() > 10


def test_interrupted_run_resumes_to_same_results(video_path, output_directory, results, tmp_path):
    """Also covers `--sensor` and `--json`, since each start of the command takes seconds."""
    shutil.copy(output_directory / CACHE_FILE_NAME, tmp_path)
    with closing(sqlite3.connect(tmp_path / CACHE_FILE_NAME, isolation_level=None)) as connection:
        connection.executemany(DELETE_SQL, [("result/*/1/*",), ("*/servo/1/*",)])
    arguments = ("bench", video_path, *OPTIONS, "--sensor", "--only", "Servo", "--output", tmp_path)
    with start_camtuner(*arguments) as process:
        wait_until(lambda: "Simulating" in process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[0]
    assert not (tmp_path / "sensor.json").exists()

    assert list(json.loads(run_camtuner(*arguments, "--json").stdout)) == ["factory", "servo", "camtuner"]
    resumed_days = json.loads((tmp_path / "sensor.json").read_text())["days"]
    for name, cameras in resumed_days.items():
        assert remove_h264_sizes(cameras) == remove_h264_sizes(results["days"][name])
    assert cv2.imread(str(tmp_path / "sensor.png")).std() > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--only", "sarsa"), "Choose from: factory"), (("--interval", "nan"), "from 1 to 300"), ((), "other files")],
)
def test_invalid_usage_is_reported_and_preserves_files(video_path, tmp_path, arguments, message):
    """An unknown method, an invalid interval or an output directory with other files raises `InvalidInputError` with
    exit status 2, and leaves that directory unchanged.
    """
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InvalidInputError, match=message) as error:
        invoke_bench(video_path, "--output", tmp_path, *arguments)
    assert error.value.exit_status == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def invoke_bench(video_path, *arguments):
    """Runs `camtuner bench` in this process with `OPTIONS` and `arguments`, and returns its standard output."""
    command = ["bench", *map(str, (video_path, *OPTIONS, *arguments))]
    result = CliRunner().invoke(create_cli_app("bench"), command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def remove_h264_sizes(cameras):
    """Returns `cameras` as JSON text without the H.264 sizes, because x264's output size varies between runs."""
    return re.sub(r'"(h264_bytes|true_size_ratio)": [\d.]+', "", json.dumps(cameras))
