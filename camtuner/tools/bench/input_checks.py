"""Reads and validates the user's footage and detector, before the simulation starts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.images import shrink_image
from camtuner.core.progress import ProgressFactory
from camtuner.tools.bench.cache import ResultCache, create_cache_key
from camtuner.tools.bench.detector import CachedDetector
from camtuner.tools.bench.recognition import FaceRecognizerSpec, PlateRecognizerSpec, Recognizer
from camtuner.tools.bench.traffic import TrafficSource
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD, Analytic
from estimators.analytics.plate_reader import SHIPPED_READER_PATH
from estimators.analytics.spec import AnalyticSpec
from estimators.labels.ground_truth import GroundTruth, format_name_list
from estimators.training.labelling.job import LabellingRequest, load_detection_sources
from estimators.training.labelling.sources import MODEL_LABELLED, ImageSource, sample_evenly
from estimators.training.labelling.tasks import create_pseudo_labels
from estimators.training.labelling.validation import probe_analytic
from virtual_camera.traffic.people import PersonSource
from virtual_camera.traffic.vehicles import VehicleSource

MIN_IMAGE_COUNT = 6
MAX_IMAGE_COUNT = 150


class RecognitionRequest(NamedTuple):
    """The options of a run that scores plates or faces on simulated traffic."""

    carriers: VehicleSource | PersonSource
    background_paths: tuple[Path, ...]
    """Footage whose first frames are the views behind the traffic. If it is empty, the views are drawn."""
    reader_path: Path | None = None
    """The plate reader, or None for the shipped one."""


class BenchInputs(NamedTuple):
    """The loaded detector or recognizer of a bench run, and its labelled footage or traffic."""

    analytic: Analytic | Recognizer
    spec: AnalyticSpec | PlateRecognizerSpec | FaceRecognizerSpec
    """The description from which each worker loads `analytic`."""
    detector_fingerprint: str
    sources: Sequence[ImageSource | TrafficSource]
    """The footage or the traffic. Every image of the footage has at least one labelled subject."""
    label_origins: dict[str, str]
    """The origin of the labels, by the name of the footage."""
    categories: tuple[str, ...]
    size_px: int | None = None
    min_confidence: float = DEFAULT_CONFIDENCE_THRESHOLD


def load_recognition_inputs(request: RecognitionRequest) -> BenchInputs:
    """Loads the plate reader or the face matcher, and the backgrounds. Raises `InvalidInputError` if one is invalid.

    Each identity's first photograph is enrolled. It is shown to the camera only if the identity has no other.
    """
    carriers = request.carriers
    spec: PlateRecognizerSpec | FaceRecognizerSpec
    if isinstance(carriers, PersonSource):
        groups = [list(group) for _, group in groupby(carriers.photographs, lambda photograph: photograph.identity)]
        spec = FaceRecognizerSpec(tuple(group[0] for group in groups))
        carriers = PersonSource(tuple(photograph for group in groups for photograph in group[1:] or group))
    else:
        spec = PlateRecognizerSpec((request.reader_path or SHIPPED_READER_PATH).absolute())
    recognizer = spec.load()
    backgrounds = [shrink_image(next(Footage(path).iter_frames())) for path in request.background_paths]
    sources = [TrafficSource(carriers, background) for background in backgrounds] or [TrafficSource(carriers)]
    view_names = [path.absolute().name for path in request.background_paths] or ["drawn streets"]
    label_origins = dict.fromkeys(view_names, "simulated traffic")
    return BenchInputs(recognizer, spec, spec.compute_fingerprint(), sources, label_origins, (carriers.subject,))


def load_inputs(
    request: LabellingRequest,
    is_held_out: bool,
    frame_directory: Path,
    cache: ResultCache,
    start_progress: ProgressFactory,
) -> BenchInputs:
    """Loads the detector and the footage of `request`, and labels unlabelled footage with the detector.

    If `is_held_out` is true, only held-out images are used. Raises `InvalidInputError` if a source has fewer than
    `MIN_IMAGE_COUNT` images with a subject.
    """
    choice, analytic, sources = load_detection_sources(request, frame_directory, start_progress)
    sample_outputs = [round(value, 2) for value in probe_analytic(choice, analytic, sources[0])]
    fingerprint = create_cache_key(choice.compute_fingerprint(), sample_outputs)
    detector = CachedDetector(analytic, fingerprint, max(choice.sizes_px, default=None), request.categories, cache)
    labelled_sources = []
    for source in sources:
        eligible_images = [image for image in source.images if image.is_held_out or not is_held_out]
        images = sample_evenly(eligible_images, MAX_IMAGE_COUNT)
        if source.labelled_by == MODEL_LABELLED:
            with start_progress(f"Finding subjects in {source.name}") as report_progress:
                for index, image in enumerate(images):
                    rows = create_pseudo_labels(detector.detect(image.read()), request.confidence_threshold)
                    images[index] = replace(image, ground_truth=GroundTruth(rows[:, :4], rows[:, 4] > 0))
                    report_progress(index + 1, len(images))
        images = [image for image in images if image.ground_truth and image.ground_truth.subject_count]
        if len(images) < MIN_IMAGE_COUNT:
            image_kind = "held-out images" if is_held_out else "images"
            raise InvalidInputError(
                f"{source.name} has {len(images)} {image_kind} with a "
                f"{format_name_list(request.categories)}, and the bench needs {MIN_IMAGE_COUNT}. "
                "Give longer or busier footage."
            )
        labelled_sources.append(replace(source, images=images))
    return BenchInputs(
        analytic,
        request.analytic_spec,
        fingerprint,
        labelled_sources,
        {source.name: source.labelled_by for source in labelled_sources},
        request.categories,
        max(request.analytic_spec.sizes_px, default=None),
        request.confidence_threshold,
    )
