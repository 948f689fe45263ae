"""Loads and validates the user's footage, and splits it into training images and held-out images."""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.imaging.footage import Footage, get_natural_sort_key, read_image
from camtuner.core.imaging.images import BgrImage, resize_image, shrink_image, to_grey
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.progress import ProgressCallback
from estimators.labels.ground_truth import GroundTruth, ImageLabels, LabelSet
from estimators.labels.image_paths import find_image_directory

MAX_IMAGE_COUNT = 5000
"""Maximum number of images from one directory. A larger one is sampled evenly."""
MAX_VIDEO_FRAME_COUNT = 300
"""Maximum number of frames from one video. A longer one is sampled evenly."""
THUMBNAIL_SIZE_PX = (64, 48)
FIXED_VIEW_MIN_CORRELATION = 0.5
"""Footage is from a fixed camera if its edges typically correlate with their median by more than this."""
HELD_OUT_PERCENT = 20
MODEL_LABELLED = "model-labelled"
"""The value of `labelled_by` for footage whose labels are the analytic's own detections."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class SourceImage:
    """One image file or extracted video frame, with its ground truth."""

    path: Path
    thumbnail: BgrImage
    ground_truth: GroundTruth | None
    """The boxes, in pixels of the image that `read` returns. It is None until the analytic has labelled the image."""
    names: tuple[str, ...]
    """The category names, or the identity, that a correct detection may have."""
    is_held_out: bool = False
    """Whether the image is reserved for testing."""

    def read(self) -> BgrImage:
        """Reads the image from its file, and downscales it with `shrink_image`."""
        return shrink_image(read_image(self.path))


@dataclass(frozen=True)
class ImageSource:
    """The images that are used from one video or directory."""

    name: str
    labelled_by: str
    """The name of the label format, or `MODEL_LABELLED`."""
    images: list[SourceImage]
    is_fixed_view: bool = False
    """Whether all images come from one fixed camera."""

    def with_all_held_out(self) -> "ImageSource":
        """Returns a copy in which every image is reserved for testing."""
        return replace(self, images=[replace(image, is_held_out=True) for image in self.images])

    def compute_fingerprint(self) -> str:
        """Returns a SHA-256 digest of each image's category names, split, file name, thumbnail and ground truth."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(f"{image.names} {image.is_held_out} {image.path.name}".encode() + image.thumbnail.tobytes())
            if image.ground_truth:
                digest.update(image.ground_truth.boxes.tobytes() + image.ground_truth.is_ignored.tobytes())
        return digest.hexdigest()


def load_footage_source(
    path: Path,
    label_set: LabelSet | None,
    names: tuple[str, ...],
    frame_directory: Path,
    report_progress: ProgressCallback,
) -> ImageSource:
    """Loads the video or image directory at `path`, and holds out `HELD_OUT_PERCENT` of its images for testing.

    With a `label_set`, only images that have a subject of the categories `names` are used. A video's frames are
    extracted to `frame_directory`.
    """
    labels_by_path = {}
    if label_set:
        labels_by_path = {key: labels for key, labels in label_set.labels_by_image.items() if isinstance(key, Path)}
    labelled_paths: Sequence[tuple[Path, ImageLabels | None]]
    if label_set and labels_by_path:
        check_files_exist(labels_by_path, label_set.path)
        sorted_items = sorted(labels_by_path.items(), key=lambda item: (item[0].parent, get_natural_sort_key(item[0])))
        items_with_subjects = [
            (image_path, labels) for image_path, labels in sorted_items if _has_subject(labels, names)
        ]
        labelled_paths = sample_evenly(items_with_subjects, MAX_IMAGE_COUNT)
    else:
        labelled_paths = _sample_sequence_frames(Footage(find_image_directory(path)), label_set, names, frame_directory)

    images = []
    for completed_count, (image_path, image_labels) in enumerate(labelled_paths, start=1):
        images.append(_load_source_image(image_path, image_labels, names))
        report_progress(completed_count, len(labelled_paths))

    is_fixed_view = _is_fixed_view(images)
    # Adjacent frames are near duplicates, so a sequence holds out its end, and not a random subset.
    is_sequence = is_fixed_view or path.is_file() or (label_set is not None and not labels_by_path)
    for index, image in enumerate(images):
        if is_sequence:
            percentile = 100 * (len(images) - 1 - index) / len(images)
        else:
            percentile = _hash_to_percentile(image.path.name)
        images[index] = replace(image, is_held_out=percentile < HELD_OUT_PERCENT)
    return ImageSource(
        path.absolute().name, label_set.format_name if label_set else MODEL_LABELLED, images, is_fixed_view
    )


def load_face_source(
    directory: Path, paths_by_identity: dict[str, list[Path]], report_progress: ProgressCallback
) -> ImageSource:
    """Loads face images, and holds out `HELD_OUT_PERCENT` of the identities for testing.

    Each person's first image is excluded, since it is their reference image in the gallery.
    """
    check_files_exist([path for paths in paths_by_identity.values() for path in paths], directory)
    shuffled_identities = sorted(paths_by_identity, key=_hash_to_percentile)
    percentiles = {identity: 100 * index / len(paths_by_identity) for index, identity in enumerate(shuffled_identities)}
    all_queries = [(identity, path) for identity, paths in paths_by_identity.items() for path in paths[1:]]
    queries = sample_evenly(all_queries, MAX_IMAGE_COUNT)
    images = []
    for completed_count, (identity, path) in enumerate(queries, start=1):
        image = shrink_image(read_image(path))
        whole_image_truth = GroundTruth(np.array([[0, 0, *image.shape[1::-1]]], float), np.array([False]))
        thumbnail = resize_image(image, *THUMBNAIL_SIZE_PX)
        is_held_out = percentiles[identity] < HELD_OUT_PERCENT
        images.append(SourceImage(path, thumbnail, whole_image_truth, (identity,), is_held_out))
        report_progress(completed_count, len(queries))
    return ImageSource(directory.absolute().name, "identities", images)


def check_files_exist(image_paths: Iterable[Path], labels_path: Path) -> None:
    """Raises `InvalidInputError` if any of `image_paths`, which `labels_path` refers to, is not a file."""
    missing_paths = [path for path in image_paths if not path.is_file()]
    if missing_paths:
        raise InvalidInputError(
            f"{labels_path} names images that are missing: {missing_paths[0]}, of {len(missing_paths)} in all. "
            "Add them, or remove them from the labels."
        )


def _sample_sequence_frames(
    footage: Footage, label_set: LabelSet | None, names: tuple[str, ...], frame_directory: Path
) -> list[tuple[Path, ImageLabels | None]]:
    """Returns the path and the labels (or None) of evenly sampled frames of a video or an image sequence.

    With a `label_set`, only frames that have a subject of the categories `names` are sampled. A video's frames are
    written to `frame_directory` as JPEG files. Raises `InvalidInputError` if a label is beyond the last frame.
    """
    labels_by_frame = {}
    if label_set:
        labels_by_frame = {key: labels for key, labels in label_set.labels_by_image.items() if isinstance(key, int)}
    max_count = MAX_IMAGE_COUNT if footage.files else MAX_VIDEO_FRAME_COUNT
    indices_with_subjects = sorted(index for index, labels in labels_by_frame.items() if _has_subject(labels, names))
    selected_indices = set(sample_evenly(indices_with_subjects, max_count))
    if footage.files:
        frame_count = len(footage.files)
        paths_by_index = {
            index: path for index, path in enumerate(footage.files) if not label_set or index in selected_indices
        }
    else:
        frame_count = 0
        paths_by_index = {}
        frame_directory.mkdir(parents=True, exist_ok=True)
        interval_s = 0 if label_set else footage.duration_s / max_count
        for index, frame in enumerate(footage.iter_lazy_frames(interval_s)):
            frame_count = index + 1
            if not label_set or index in selected_indices:
                paths_by_index[index] = frame_directory / f"frame-{frame_count:06}.jpg"
                write_output_file(paths_by_index[index], encode_jpeg(frame.read(), 95))
        footage.check_complete()
    if label_set and max(labels_by_frame, default=0) >= frame_count:
        raise InvalidInputError(
            f"{label_set.path} labels frame {max(labels_by_frame) + 1}, but {footage.path} has {frame_count}. "
            "Give the labelled footage."
        )
    return sample_evenly([(path, labels_by_frame.get(index)) for index, path in paths_by_index.items()], max_count)


def _load_source_image(path: Path, image_labels: ImageLabels | None, names: tuple[str, ...]) -> SourceImage:
    """Reads the image at `path`, and returns a `SourceImage` with its thumbnail and any ground truth.

    The boxes are scaled to the downscaled image that `SourceImage.read` returns.
    """
    original = read_image(path)
    image = shrink_image(original)
    ground_truth = None
    if image_labels:
        ground_truth = image_labels.to_ground_truth(names, path, *original.shape[1::-1])
        ground_truth = replace(ground_truth, boxes=ground_truth.boxes * image.shape[1] / original.shape[1])
    return SourceImage(path, resize_image(image, *THUMBNAIL_SIZE_PX), ground_truth, names)


def _has_subject(image_labels: ImageLabels, names: Collection[str]) -> bool:
    """Returns whether the image has a label of the categories `names` that is not an ignore region."""
    return any(label.name in names and not label.is_ignored for label in image_labels.labels)


def _is_fixed_view(images: Sequence[SourceImage]) -> bool:
    """Returns whether `images` appear to come from one fixed camera, by the similarity of their thumbnails' edges."""
    if len(images) < 3:
        return False
    # Edges are compared, and not levels, since any two streets have a bright sky and a dark road.
    edges = np.array([np.diff(to_grey(image.thumbnail).astype(float)).ravel() for image in sample_evenly(images, 30)])
    median_edges = np.median(edges, axis=0)
    similarities = edges @ median_edges / (np.linalg.norm(edges, axis=1) * np.linalg.norm(median_edges) + 1e-9)
    return bool(np.median(similarities) > FIXED_VIEW_MIN_CORRELATION)


def _hash_to_percentile(name: str) -> int:
    """Returns a hash of `name` from 0 to 99, which is the same in every run."""
    return zlib.crc32(name.encode()) % 100


def sample_evenly(items: Sequence[Item], max_count: int) -> list[Item]:
    """Returns `max_count` evenly spaced elements of `items`, or all of them if there are no more than that."""
    if len(items) <= max_count:
        return list(items)
    return [items[index * len(items) // max_count] for index in range(max_count)]
