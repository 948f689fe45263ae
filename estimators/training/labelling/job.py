"""Runs a labelling job, which turns the user's footage and analytic into a cache of scored image variants."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.analytics.base import Analytic
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.discovery import load_label_set
from estimators.labels.ground_truth import GroundTruth, format_name_list
from estimators.labels.identities import read_identities
from estimators.training.labelling.cache import CacheDescription, LabelCache
from estimators.training.labelling.scenes import LabelledScene, SceneGenerator
from estimators.training.labelling.sources import (
    MODEL_LABELLED,
    ImageSource,
    SourceImage,
    load_face_source,
    load_footage_source,
)
from estimators.training.labelling.tasks import LabellingTask, PseudoLabelTask
from estimators.training.labelling.validation import check_categories, probe_analytic
from estimators.training.workers import WorkerPool


@dataclass(frozen=True)
class LabellingRequest:
    """The user's inputs to a labelling job."""

    footage_paths: tuple[Path, ...]
    analytic_spec: AnalyticSpec
    categories: tuple[str, ...]
    """Lower-case synonyms for one subject category. If it is empty, the job is face recognition."""
    labels_path: Path | None = None
    """The label file or directory. If it is None, the conventional locations are searched."""
    confidence_threshold: float = 0.6
    """Minimum confidence at which a detection becomes a label, in footage that has no labels."""
    is_test_only: bool = False
    """Whether all images are held out for testing."""

    def __post_init__(self) -> None:
        """Raises `InvalidInputError` if any of `footage_paths` does not exist."""
        missing_paths = [path for path in self.footage_paths if not path.exists()]
        if missing_paths:
            raise InvalidInputError(
                f"There is no footage at {missing_paths[0]}. Give a video, or a directory of images."
            )


@dataclass(frozen=True)
class LabellingJob:
    """A validated labelling request, with its loaded image sources and its cache."""

    analytic_spec: AnalyticSpec
    sources: list[ImageSource]
    request: LabellingRequest
    cache: LabelCache

    def label_clean_images(self, workers: WorkerPool, start_progress: ProgressFactory) -> "LabellingJob":
        """Returns a copy of the job in which every image has ground truth, and images without a subject are removed.

        An unlabelled image is labelled with the analytic's own confident detections in the undegraded image, which are
        cached. Raises `InvalidInputError` if a source is left with no image.
        """
        # The keys are the names of the cache entries.
        named_images_by_source = [
            {f"look-{source_index:03}-{image_index:05}": image for image_index, image in enumerate(source.images)}
            for source_index, source in enumerate(self.sources)
        ]
        unlabelled_images = {
            name: image
            for images in named_images_by_source
            for name, image in images.items()
            if image.ground_truth is None
        }
        self._cache_pseudo_labels(unlabelled_images, workers, start_progress)

        sources = []
        for source, images in zip(self.sources, named_images_by_source, strict=True):
            for name in images.keys() & unlabelled_images.keys():
                label_rows = self.cache.read_entry(name)["truth"]
                images[name] = replace(images[name], ground_truth=GroundTruth(label_rows[:, :4], label_rows[:, 4] > 0))
            images_with_subjects = [
                image for image in images.values() if image.ground_truth and image.ground_truth.subject_count
            ]
            if not images_with_subjects:
                raise InvalidInputError(
                    f"{self.analytic_spec.name} finds no {format_name_list(self.request.categories)} "
                    f"in {source.name} with a confidence "
                    f"of {self.request.confidence_threshold:g}. Check --category, lower --confident, "
                    "or use busier footage; "
                    "and give a new --output."
                )
            sources.append(replace(source, images=images_with_subjects))
        return replace(self, sources=sources)

    def create_scenes(self, training_count: int, test_count: int) -> list[LabelledScene]:
        """Returns `test_count` test scenes, then `training_count` training scenes: images with simulated conditions.

        Raises `InvalidInputError` if a requested split has no images.
        """
        generator = SceneGenerator(self.sources, has_face_crops=bool(self.analytic_spec.gallery))
        if (training_count and not generator.can_train) or (test_count and not generator.can_test):
            raise InvalidInputError(
                "Too few images show a subject to train on some and hold out others. Add footage; "
                "in a video, subjects must appear both before and in its last fifth."
            )
        return [
            *map(generator.create_test_scene, range(test_count)),
            *map(generator.create_training_scene, range(training_count)),
        ]

    def label_scenes(
        self, scenes: Sequence[LabelledScene], workers: WorkerPool, start_progress: ProgressFactory
    ) -> None:
        """Scores the variants of each image of `scenes`, and caches the results. Cached images are skipped."""
        entries: dict[str, tuple[LabelledScene, int]] = {}
        for scene in scenes:
            split_name = "test" if scene.is_test else "train"
            entry_count = len(scene.images)
            if scene.is_test and scene.source.is_fixed_view:
                entry_count += 1  # The additional entry is the fixed camera's empty background.
            for image_index in range(entry_count):
                entries[f"{split_name}-{scene.number:06}-{image_index:02}"] = (scene, image_index)

        variant_count = sum(len(scene.conditions.settings) for scene, _ in entries.values())
        pending_names = [name for name in entries if not self.cache.has_entry(name)]
        completed_count = variant_count - sum(len(entries[name][0].conditions.settings) for name in pending_names)
        tasks = (
            (name, LabellingTask.from_scene(*entries[name], self.analytic_spec.sizes_px)) for name in pending_names
        )
        with start_progress("Scoring variants") as report_progress:
            for name, arrays in workers.iter_results(tasks):
                scene, image_index = entries[name]
                metadata = {"footage": scene.source.name, "light": scene.lighting, "pictures": len(scene.images)}
                if image_index < len(scene.images):
                    image = scene.images[image_index]
                    metadata["picture"] = image.names[0] if self.analytic_spec.gallery else image.path.name
                metadata_arrays = {key: np.array(value) for key, value in metadata.items()}
                self.cache.write_entry(name, {**arrays, **metadata_arrays})
                completed_count += len(scene.conditions.settings)
                report_progress(completed_count, variant_count)

    def _cache_pseudo_labels(
        self, images: dict[str, SourceImage], workers: WorkerPool, start_progress: ProgressFactory
    ) -> None:
        """Runs the analytic on each of `images` that has no cache entry, and stores its detections as labels."""
        pending_names = [name for name in images if not self.cache.has_entry(name)]
        if not pending_names:
            return
        size_px = max(self.analytic_spec.sizes_px, default=None)
        tasks = (
            (name, PseudoLabelTask(images[name].read(), images[name].names, size_px, self.request.confidence_threshold))
            for name in pending_names
        )
        cached_count = len(images) - len(pending_names)
        with start_progress("Finding subjects in the clean frames") as report_progress:
            for completed_count, (name, arrays) in enumerate(workers.iter_results(tasks), start=cached_count + 1):
                self.cache.write_entry(name, arrays)
                report_progress(completed_count, len(images))


@contextmanager
def prepare_job(
    request: LabellingRequest, cache: LabelCache, start_progress: ProgressFactory
) -> Iterator[LabellingJob]:
    """Validates `request`, loads its footage and yields the job, keeping `cache` locked until the context exits.

    Any error in the request is raised here, before the long-running work starts.
    """
    with cache.lock() as frame_directory:
        if request.categories:
            spec, analytic, sources = load_detection_sources(request, frame_directory, start_progress)
        else:
            spec, analytic, sources = _load_recognition_sources(request, start_progress)
        if request.is_test_only:
            sources = [source.with_all_held_out() for source in sources]
        for source in sources:
            if not source.images:
                raise InvalidInputError(
                    f"No image in {source.name} is labelled with a subject. Add labels, or omit that footage."
                )
        signature = probe_analytic(spec, analytic, sources[0])
        del analytic  # The workers need its memory.
        is_model_labelled = any(source.labelled_by == MODEL_LABELLED for source in sources)
        # Existing caches store the hash of this tuple's repr, so its values and types must not change.
        fingerprint_parts = (
            spec.compute_fingerprint(),
            request.confidence_threshold if is_model_labelled else False,
            [source.compute_fingerprint() for source in sources],
        )
        description = CacheDescription(
            analytic=spec.name,
            categories=request.categories,
            footage=tuple(path.absolute() for path in request.footage_paths),
            test_only=request.is_test_only,
            labelled_by={source.name: source.labelled_by for source in sources},
            signature=signature,
            fingerprint=hashlib.sha256(repr(fingerprint_parts).encode()).hexdigest(),
        )
        cache.initialize_or_verify(description)
        yield LabellingJob(spec, sources, request, cache)


def load_detection_sources(
    request: LabellingRequest, frame_directory: Path, start_progress: ProgressFactory
) -> tuple[AnalyticSpec, Analytic, list[ImageSource]]:
    """Returns the detector's specification, the loaded detector, and an image source for each footage path.

    Video frames are extracted under `frame_directory`. If two sources have the same name, all are named by their
    relative paths.
    """
    label_sets = [load_label_set(path, request.labels_path, request.categories[0]) for path in request.footage_paths]
    analytic = request.analytic_spec.load()
    check_categories(request.categories, request.analytic_spec.name, analytic, list(filter(None, label_sets)))
    sources = []
    for index, (path, label_set) in enumerate(zip(request.footage_paths, label_sets, strict=True)):
        with start_progress(f"Checking {path}") as report_progress:
            source = load_footage_source(
                path, label_set, request.categories, frame_directory / str(index), report_progress
            )
            sources.append(source)
    if len({source.name for source in sources}) < len(sources):
        resolved_paths = [path.resolve() for path in request.footage_paths]
        common_parent = os.path.commonpath([path.parent for path in resolved_paths])
        names = [str(path.relative_to(common_parent)) for path in resolved_paths]
        sources = [replace(source, name=name) for source, name in zip(sources, names, strict=True)]
    return request.analytic_spec, analytic, sources


def _load_recognition_sources(
    request: LabellingRequest, start_progress: ProgressFactory
) -> tuple[AnalyticSpec, Analytic, list[ImageSource]]:
    """Returns the face matcher's specification, the loaded matcher, and a list with the one source of face images.

    The matcher's gallery is the first image of each person.
    """
    (directory,) = request.footage_paths
    paths_by_identity = read_identities(directory)
    with start_progress(f"Checking {directory}") as report_progress:
        source = load_face_source(directory, paths_by_identity, report_progress)
    gallery = {identity: paths[0].absolute() for identity, paths in paths_by_identity.items()}
    spec = replace(request.analytic_spec, gallery=gallery)
    return spec, spec.load(), [source]
