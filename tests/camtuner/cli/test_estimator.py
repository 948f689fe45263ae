"""Tests of `camtuner estimator`: labelling footage, and training, evaluating and using a quality estimator."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from estimators.training.labelling.cache import LabelCache
from tests import blobs
from tests.support import run_camtuner, start_camtuner, wait_until

BLOB_DETECTOR_OPTIONS = ("--detector", blobs.DETECTOR, "--category", "box")
SMALL_JOB_OPTIONS = ("--scenes", 6, "--test-scenes", 1)
TRAIN_EXTRA_SKIP_REASON = "needs the `train` extra"
MATCHER_MODEL_ID = "facebook/dinov2-small"


def run_label_command(*arguments):
    """Runs `camtuner estimator label` with `arguments`, and returns the completed process."""
    return run_camtuner("estimator", "label", *arguments)


def read_cached_arrays(cache_directory):
    """Returns the bytes of every array in a label cache, keyed by entry name and array name."""
    cache = LabelCache(cache_directory)
    return {
        (entry_path.stem, array_name): array.tobytes()
        for entry_path in cache_directory.glob("*.npz")
        for array_name, array in cache.read_entry(entry_path.stem).items()
    }


def has_exited(process):
    """Returns whether the `psutil` process has exited, even if it has not been reaped yet."""
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    """Returns the path of an unlabelled video of 30 frames, each with two boxes for the blob detector."""
    return blobs.write_video(tmp_path_factory.mktemp("video") / "gate.avi")


@pytest.fixture(scope="module")
def reference_cache_directory(video_path):
    """Runs an uninterrupted local labelling job with `SMALL_JOB_OPTIONS`, and returns its cache directory."""
    cache_directory = video_path.parent / "reference"
    result = run_label_command(video_path, *BLOB_DETECTOR_OPTIONS, *SMALL_JOB_OPTIONS, "--output", cache_directory)
    assert result.returncode == 0
    return cache_directory


def test_daemon_uses_estimator_trained_on_unlabelled_video(video_path, tmp_path, write_config, foggy_camera):
    """Covers the whole workflow: `label`, `train`, `evaluate` and `run`."""
    pytest.importorskip("torch", reason=TRAIN_EXTRA_SKIP_REASON)
    cache_directory = tmp_path / "labels"
    model_path = tmp_path / "Mine.onnx"
    plot_path = tmp_path / "plot.png"
    label_result = run_label_command(
        video_path, *BLOB_DETECTOR_OPTIONS, "--scenes", 250, "--output", cache_directory, "--json"
    )
    assert json.loads(label_result.stdout) == [
        {"footage": "gate.avi", "labels": "model-labelled", "pictures": 30, "held_out": 6, "subjects": 60}
    ]

    train_command = ("estimator", "train", cache_directory, "--output", model_path)
    assert "agrees with PyTorch" in run_camtuner(*train_command).stdout
    assert "exists already" in run_camtuner(*train_command).stderr

    evaluate_result = run_camtuner(
        "estimator", "evaluate", cache_directory, "--analytics", model_path, "--plot", plot_path, "--json"
    )
    report = json.loads(evaluate_result.stdout)
    metrics_by_group = {row["group"]: row for row in report["figures"] if row["scorer"] == "estimator"}
    assert report["labels"] == {"gate.avi": "model-labelled"}
    assert metrics_by_group["all scenes"]["pairs_right_percent"] > 85
    assert metrics_by_group["all scenes"]["pearson"] > 0.7
    assert metrics_by_group["shown the empty view"]["pairs_right_percent"] > 70
    assert cv2.imread(str(plot_path)).std() > 10

    baseline_settings = foggy_camera.settings
    config_options = write_config(analytics=["Mine.onnx"])
    with start_camtuner("run", *config_options) as daemon:
        wait_until(lambda: foggy_camera.settings.contrast > baseline_settings.contrast or daemon.poll() is not None)
        daemon.terminate()
        assert daemon.wait(30) == 0
    assert "policy for Mine" in run_camtuner("qtable", "show", *config_options).stdout


def test_label_stops_workers_on_sigint_and_resumes(video_path, reference_cache_directory, tmp_path):
    """The resumed job rewrites no finished entry, and its labels equal those of an uninterrupted job.

    A concurrent job with the same output directory is rejected.
    """
    # Every scene is generated before the first is labelled. 200 scenes leave enough work to interrupt.
    options = ("--scenes", 200, "--test-scenes", 0, "--output", tmp_path)
    with start_camtuner("estimator", "label", video_path, *BLOB_DETECTOR_OPTIONS, *options) as process:
        wait_until(lambda: list(tmp_path.glob("train-*.npz")))
        concurrent_result = run_label_command(video_path, *BLOB_DETECTOR_OPTIONS, "--output", tmp_path)
        assert "Another job" in concurrent_result.stderr
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=30)
        assert output.endswith("The same command goes on from its last checkpoint.\n")
    wait_until(lambda: all(has_exited(worker) for worker in workers))

    modification_times_ns = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.npz")}
    resumed_result = run_label_command(video_path, *BLOB_DETECTOR_OPTIONS, *SMALL_JOB_OPTIONS, "--output", tmp_path)
    assert resumed_result.returncode == 0
    assert {path: path.stat().st_mtime_ns for path in modification_times_ns} == modification_times_ns
    assert not list(tmp_path.rglob("*.jpg"))
    assert read_cached_arrays(reference_cache_directory).items() <= read_cached_arrays(tmp_path).items()


@pytest.fixture
def ray_cluster(tmp_path_factory):
    """Starts a single-node Ray cluster on loopback, and yields its address and the environment that a client needs."""
    pytest.importorskip("ray", reason="needs the `ray` extra")
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
    command = [Path(sys.executable).with_name("ray"), "start", "--head", "--block", f"--port={port}", "--num-cpus=2"]
    options = ["--include-dashboard=false", "--disable-usage-stats", "--object-store-memory=100000000"]
    home_directory = tmp_path_factory.mktemp("ray")
    log_path = home_directory / "log"
    ray_variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    # Without this file, Ray would send network requests to detect its cloud provider.
    (home_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = os.environ | ray_variables | {"HOME": str(home_directory), "PYTHONUNBUFFERED": "1"}
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            [*command, *options], stdout=log_file, stderr=log_file, env=environment, cwd=home_directory
        ) as head_process,
    ):
        try:
            wait_until(lambda: "Ray runtime started" in log_path.read_text() or head_process.poll() is not None)
            assert head_process.poll() is None, log_path.read_text()
            yield f"127.0.0.1:{port}", environment
        finally:
            head_process.terminate()


def test_ray_results_match_local_results(video_path, reference_cache_directory, tmp_path, ray_cluster):
    """Covers `estimator label`, `pretrain` and `scan`."""
    address, environment = ray_cluster
    label_options = (*BLOB_DETECTOR_OPTIONS, *SMALL_JOB_OPTIONS, "--output", tmp_path, "--ray", address)
    label_result = run_camtuner("estimator", "label", video_path, *label_options, env=environment)
    assert label_result.returncode == 0, label_result.stderr
    expected_arrays = read_cached_arrays(reference_cache_directory)
    assert len(expected_arrays) > 100
    assert read_cached_arrays(tmp_path) == expected_arrays

    scan_reports = {}
    for backend, backend_options in {"local": (), "cluster": ("--ray", address)}.items():
        policy_path = tmp_path / f"{backend}.policy"
        pretrain_options = ("--footage", video_path, "--scenes", 2, "--device", "cpu", "-o", policy_path)
        assert run_camtuner("pretrain", *pretrain_options, *backend_options, env=environment).returncode == 0
        assert policy_path.read_bytes() == (tmp_path / "local.policy").read_bytes()

        scan_directory = tmp_path / backend
        scan_options = ("--writeinferencereports", "true", "--numprocesses", 1, "-o", scan_directory)
        run_camtuner("scan", video_path, *scan_options, *backend_options, env=environment)
        report_path = scan_directory / "workzone" / "inference_reports" / f"{video_path.stem}.csv"
        scan_reports[backend] = report_path.read_text()
    assert scan_reports["cluster"] == scan_reports["local"]


def test_label_rejects_output_directory_with_other_content(video_path, reference_cache_directory):
    """Neither another job's cache nor a directory of unrelated files is written to."""
    expected_arrays = read_cached_arrays(reference_cache_directory)
    other_job_result = run_label_command(
        video_path, *BLOB_DETECTOR_OPTIONS, *SMALL_JOB_OPTIONS, "--size", 128, "--output", reference_cache_directory
    )
    assert other_job_result.returncode == 2
    assert "holds the labels of other" in other_job_result.stderr
    other_files_result = run_label_command(video_path, *BLOB_DETECTOR_OPTIONS, "--output", video_path.parent)
    assert "holds other files" in other_files_result.stderr
    assert read_cached_arrays(reference_cache_directory) == expected_arrays


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--detector", blobs.DETECTOR, "--category", "yeti"), "has no category 'yeti'; it has box"),
        (("--detector", "weights.pt"), "Export it to ONNX"),
        (("--detector", "absent.onnx"), "no model at absent.onnx"),
        ((), "one of --detector and --matcher"),
        ((*BLOB_DETECTOR_OPTIONS, "--size", 5), "--size from 64"),
    ],
)
def test_label_rejects_invalid_options_before_writing(tmp_path, options, expected_message):
    dataset_directory = blobs.write_coco(tmp_path / "set", 3)
    result = run_label_command(dataset_directory, *options, "--output", tmp_path / "labels")
    assert result.returncode == 2, result.stderr
    assert expected_message in result.stderr
    assert not list(tmp_path.glob("labels/*"))


def test_label_rejects_detector_function_with_other_category_name(video_path, tmp_path):
    """A function does not list its classes, so it is run on a sample of the footage before labelling starts."""
    dataset_directory = blobs.write_coco(tmp_path / "set", 3)
    annotations_path = dataset_directory / "annotations.json"
    annotations_path.write_text(annotations_path.read_text().replace('"box"', '"person"'))
    for footage_path in (video_path, dataset_directory):
        result = run_label_command(footage_path, "--detector", blobs.DETECTOR, "--output", tmp_path / "labels")
        assert result.returncode == 2
        assert f"no person in a sample of {footage_path.name}, only box" in result.stderr


def test_label_resumes_only_if_detector_results_are_unchanged(video_path, tmp_path):
    """A detector function may be edited to fix an exception, but not to give different results."""
    detector_path = tmp_path / "detector.py"

    def label_with_detector(function_body):
        """Rewrites the detector to print to stdout and run `function_body`, reruns the labelling job, and returns its
        process.
        """
        detector_path.write_text(f"def find(image):\n    print('debug output')\n    {function_body}")
        options = ("--category", 0, "--scenes", 8, "--test-scenes", 0, "--workers", 1, "--json")
        return run_label_command(
            video_path, "--detector", f"{detector_path}:find", *options, "--output", tmp_path / "labels"
        )

    failed_result = label_with_detector("yield 9, 9, 60, 60, 0.9, 0.0 * (1 / (image.shape[1] == 256))")
    assert "Fix the function" in failed_result.stderr
    fixed_result = label_with_detector("yield 9, 9, 60, 60, 0.9, 0.0")
    assert json.loads(fixed_result.stdout)[0]["subjects"] == 30
    changed_result = label_with_detector("yield 9, 9, 60, 60, 0.7, 0.0")
    assert "gives different results" in changed_result.stderr


def test_label_distinguishes_footage_with_same_name(tmp_path):
    """Also, an output directory beside the unlabelled footage is not mistaken for its annotations."""
    labelled_directory = blobs.write_coco(tmp_path / "a", 6)
    unlabelled_directory = blobs.write_coco(tmp_path / "b", 6)
    (unlabelled_directory / "annotations.json").unlink()
    options = ("--scenes", 1, "--test-scenes", 0, "--output", unlabelled_directory / "labels", "--json")
    result = run_label_command(
        labelled_directory / "images", unlabelled_directory / "images", *BLOB_DETECTOR_OPTIONS, *options
    )
    label_sources = {row["footage"]: row["labels"] for row in json.loads(result.stdout)}
    assert label_sources == {"a/images": "COCO", "b/images": "model-labelled"}


@pytest.fixture
def low_resolution_matcher(tmp_path, monkeypatch):
    """Makes `MATCHER_MODEL_ID` resolve to a Hugging Face cache with the real weights and a 70 px input, not 224 px."""
    pytest.importorskip("transformers", reason=TRAIN_EXTRA_SKIP_REASON)
    from huggingface_hub import hf_hub_download

    config_path = Path(hf_hub_download(MATCHER_MODEL_ID, "config.json"))
    weights_path = Path(hf_hub_download(MATCHER_MODEL_ID, "model.safetensors"))
    preprocessor_path = Path(hf_hub_download(MATCHER_MODEL_ID, "preprocessor_config.json"))
    revision = config_path.parent.name
    repository_directory = tmp_path / "hub" / config_path.parents[2].name
    snapshot_directory = repository_directory / "snapshots" / revision
    snapshot_directory.mkdir(parents=True)
    (repository_directory / "refs").mkdir()
    (repository_directory / "refs" / "main").write_text(revision)
    for path in (config_path, weights_path):
        (snapshot_directory / path.name).symlink_to(path)
    size_overrides = {"size": {"shortest_edge": 80}, "crop_size": {"height": 70, "width": 70}}
    preprocessor_config = json.loads(preprocessor_path.read_text()) | size_overrides
    (snapshot_directory / preprocessor_path.name).write_text(json.dumps(preprocessor_config))
    monkeypatch.setenv("HF_HUB_CACHE", str(repository_directory.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.usefixtures("low_resolution_matcher")
def test_recognition_estimator_has_101_classes(tmp_path, street_image):
    """An estimator that is trained on a face matcher's labels scores from 0 to 100, and `evaluate` accepts it.

    `evaluate` rejects those labels for the shipped `face` estimator, which is not for recognition.
    """
    faces_directory = tmp_path / "faces"
    for person_index in range(5):
        person_directory = faces_directory / f"p{person_index}"
        person_directory.mkdir(parents=True)
        for offset_px in (0, 6):
            left = 120 * person_index + offset_px
            cv2.imwrite(str(person_directory / f"{offset_px}.png"), street_image[80:192, left : left + 92])
    cache_directory = tmp_path / "labels"
    model_path = tmp_path / "faces.onnx"

    # A single worker is used, because each worker imports PyTorch and Transformers again.
    label_options = ("--matcher", MATCHER_MODEL_ID, "--scenes", 20, "--test-scenes", 1, "--workers", 1)
    label_result = run_label_command(faces_directory, *label_options, "--output", cache_directory)
    assert label_result.returncode == 0, label_result.stderr
    train_result = run_camtuner("estimator", "train", cache_directory, "--output", model_path)
    assert train_result.returncode == 0, train_result.stderr

    score_result = run_camtuner("estimator", "score", "--analytics", model_path, person_directory / "0.png")
    assert "from 0 to 100" in score_result.stdout
    evaluate_command = ("estimator", "evaluate", cache_directory, "--plot", tmp_path / "plot.png")
    assert "faces (identities)" in run_camtuner(*evaluate_command, "--analytics", model_path).stdout
    assert "only one is for face recognition" in run_camtuner(*evaluate_command, "--analytics", "face").stderr


@pytest.mark.parametrize("analytic", ["person", "car", "face", "plate"])
def test_score_ranks_street_image_above_noise(tmp_path, street_image, analytic):
    street_path = tmp_path / "street.png"
    noise_path = tmp_path / "noise.png"
    noise_image = np.random.default_rng(0).integers(0, 9, street_image.shape, np.uint8)
    cv2.imwrite(str(street_path), street_image)
    cv2.imwrite(str(noise_path), noise_image)
    result = run_camtuner("estimator", "score", "--analytics", analytic, street_path, noise_path, "--json")
    street_score, noise_score = json.loads(result.stdout)
    assert street_score["image"] == str(street_path)
    assert noise_score["image"] == str(noise_path)
    assert street_score["quality"] < 200
    assert street_score["quality"] > noise_score["quality"] + 20
    assert noise_score["quality"] > 0
