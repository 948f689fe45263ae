"""Runs the bench, from the user's request to the result files."""

from collections.abc import Collection, Sequence
from concurrent.futures import wait
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import camtuner
import estimators
import virtual_camera
from camtuner.core.errors import CamtunerError
from camtuner.core.progress import ProgressCallback, ProgressFactory
from camtuner.tools.bench.cache import ResultCache, create_cache_key, hash_bytes
from camtuner.tools.bench.fleet import choose_fleet_shutter
from camtuner.tools.bench.input_checks import BenchInputs, RecognitionRequest, load_inputs, load_recognition_inputs
from camtuner.tools.bench.job import RESULT_ADAPTER, CameraJob, JobSettings
from camtuner.tools.bench.methods import CAMTUNER_METHOD, FLEET_METHOD, RECOGNITION_METHOD_NAMES, select_methods
from camtuner.tools.bench.output import OutputFileNames, prepare_output_directory, write_outputs
from camtuner.tools.bench.recognition import FaceRecognizerSpec
from camtuner.tools.bench.report import render_examples
from camtuner.tools.bench.results import DETECTION_SCORE_NAME, RECOGNITION_SCORE_NAMES, CameraResult
from camtuner.tools.bench.run_size import RunSize
from camtuner.tools.bench.summary import MethodSummary, summarize_results
from estimators.quality.runtime import QualityModel
from estimators.training.labelling.job import LabellingRequest
from estimators.training.workers import WorkerPool, start_local_workers

PROGRAM_SUFFIXES = (".py", ".policy", ".json", ".onnx")
PROGRESS_INTERVAL_S = 2


@dataclass(frozen=True)
class BenchRequest:
    """The options of a bench run."""

    detection: LabellingRequest | RecognitionRequest
    """The footage, the detector and the categories to score, or else the plates or the faces to recognize."""
    is_held_out: bool
    """Whether only the footage's held-out images are used."""
    estimator_path: Path
    size: RunSize
    interval_s: float | None
    """The time between decisions, or None for the default schedule."""
    method_names: Collection[str]
    """The methods to compare. If it is empty, the default methods are compared."""
    output_directory: Path
    file_names: OutputFileNames

    @property
    def score_name(self) -> str:
        """The name of the score, for tables and charts."""
        if isinstance(self.detection, RecognitionRequest):
            return RECOGNITION_SCORE_NAMES[self.detection.carriers.subject]
        return DETECTION_SCORE_NAME


def run_bench(request: BenchRequest, worker_count: int, start_progress: ProgressFactory) -> dict[str, MethodSummary]:
    """Runs and scores the requested methods, writes the output files, and returns each method's summary by name."""
    detection = request.detection
    is_recognition = isinstance(detection, RecognitionRequest)
    method_names = select_methods(request.method_names or (RECOGNITION_METHOD_NAMES if is_recognition else ()))
    QualityModel(request.estimator_path)  # Rejects an invalid file before anything is written.
    prepare_output_directory(request.output_directory)
    with closing(ResultCache(request.output_directory)) as cache, TemporaryDirectory() as frame_directory:
        if isinstance(detection, RecognitionRequest):
            inputs = load_recognition_inputs(detection)
        else:
            inputs = load_inputs(detection, request.is_held_out, Path(frame_directory), cache, start_progress)
        jobs = _create_jobs(request, inputs, method_names)
        site = jobs[0].create_site()
        with start_local_workers(inputs.spec, worker_count) as workers:
            with start_progress("Simulating the days") as report_progress:
                _run_jobs(jobs, workers, cache, report_progress)
            if FLEET_METHOD in method_names:
                scores_by_camera = [cache.get(job.get_result_key(FLEET_METHOD)) for job in jobs]
                fleet_shutter_s = choose_fleet_shutter(scores_by_camera, site.scenario.extra_shutter_limits_s)
                jobs = [replace(job, fleet_shutter_s=fleet_shutter_s) for job in jobs]
                with start_progress("Scoring the fleet's shutter limit") as report_progress:
                    _run_jobs(jobs, workers, cache, report_progress)
        results = {name: _load_results(jobs, name, cache) for name in method_names}
        scorer = jobs[0].create_scorer(site, inputs.analytic, cache)
        run = results[CAMTUNER_METHOD][0].run
        has_faces = isinstance(inputs.spec, FaceRecognizerSpec)
        examples = render_examples(site, scorer, run, inputs.min_confidence, should_mask_subjects=has_faces)
    summaries = summarize_results(results)
    metadata = _describe_run(request, inputs) | {"fleet_shutter_s": jobs[0].fleet_shutter_s}
    write_outputs(request.output_directory, request.file_names, metadata, summaries, results, examples)
    return summaries


def _create_jobs(request: BenchRequest, inputs: BenchInputs, method_names: tuple[str, ...]) -> list[CameraJob]:
    """Returns one job for each simulated camera. The cameras use the footage sources in rotation."""
    settings = JobSettings(
        detector_fingerprint=inputs.detector_fingerprint,
        detector_size_px=inputs.size_px,
        categories=inputs.categories,
        min_confidence=inputs.min_confidence,
        estimator_path=request.estimator_path,
        size=request.size,
        interval_s=request.interval_s,
        program_digest=_hash_program(request.estimator_path),
    )
    sources = inputs.sources
    first_index = request.size.skipped_cameras
    return [
        CameraJob(settings, sources[index % len(sources)], index, request.output_directory, method_names)
        for index in range(first_index, first_index + request.size.days)
    ]


def _hash_program(estimator_path: Path) -> str:
    """Returns a hash of the source code, the shipped models and the estimator at `estimator_path`.

    It is part of the cache keys, so that a result of another version of the code or the models is not reused.
    """
    directories = [Path(package.__path__[0]) for package in (camtuner, estimators, virtual_camera)]
    paths = sorted(
        path for directory in directories for path in directory.rglob("*") if path.suffix in PROGRAM_SUFFIXES
    )
    return create_cache_key([hash_bytes(path.read_bytes()) for path in (*paths, estimator_path)])


def _run_jobs(
    jobs: Sequence[CameraJob], workers: WorkerPool, cache: ResultCache, report_progress: ProgressCallback
) -> None:
    """Runs the unfinished `jobs` on `workers`, and blocks until `cache` has every method's result on every camera.

    It reports the progress periodically, and raises the error of a job that fails.
    """
    method_names = jobs[0].method_names
    keys = {job.camera_index: [job.get_result_key(name) for name in method_names] for job in jobs}

    def count_results(job: CameraJob) -> int:
        """Returns the number of methods whose result for `job` is in the cache."""
        return sum(cache.get(key) is not None for key in keys[job.camera_index])

    pending_futures = {workers.submit(job) for job in jobs if count_results(job) < len(method_names)}
    while pending_futures:
        finished_futures, pending_futures = wait(pending_futures, timeout=PROGRESS_INTERVAL_S)
        for future in finished_futures:
            result = future.result()
            if isinstance(result, CamtunerError):
                raise result
        report_progress(sum(map(count_results, jobs)), len(jobs) * len(method_names))


def _load_results(jobs: Sequence[CameraJob], method_name: str, cache: ResultCache) -> list[CameraResult]:
    """Returns the cached result of `method_name` for each of `jobs`."""
    return [RESULT_ADAPTER.validate_python(cache.get(job.get_result_key(method_name))) for job in jobs]


def _describe_run(request: BenchRequest, inputs: BenchInputs) -> dict[str, object]:
    """Returns the detector, estimator, footage and options of the run, for the `run` key of `bench.json`."""
    return {
        "detector": inputs.spec.name,
        "score": request.score_name,
        "size": inputs.size_px,
        "categories": inputs.categories,
        "confident": inputs.min_confidence,
        "estimator": request.estimator_path.stem,
        "footage": inputs.label_origins,
        "held_out": request.is_held_out,
        "interval_s": request.interval_s,
        **request.size._asdict(),
    }
