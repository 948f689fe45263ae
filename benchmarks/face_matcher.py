"""Measures the face matcher's true and false match rates on held-out people, by face height and by motion blur.

    python -m benchmarks.face_matcher ORL POINTING04 WIDER [--compare-dlib]

The photographs get a lens's blur and no noise. The models are read from the directory that `FACE_MODELS` names.
"""

import argparse
import importlib
import os
from pathlib import Path

import numpy as np

from camtuner.core.imaging.images import DISPLAY_GAMMA, BgrImage, resize_image
from estimators.analytics.dlib_embedding import INPUT_SIDE_PX, DlibEmbedder
from estimators.analytics.face_verification import EMBEDDER_FILE_NAME, MAX_MATCH_DISTANCE, MODEL_DIRECTORY_VARIABLE
from estimators.labels.face_photographs import FacePhotograph
from estimators.training.signal.face_subject import FaceSubject
from estimators.training.signal.recognition import compose_crop
from virtual_camera.imaging.compositing import LENS_BLUR_PX
from virtual_camera.imaging.sensor import MID_GREY
from virtual_camera.imaging.weather import TO_LINEAR

CONDITIONS = (
    *((height_px, 0.0) for height_px in (12, 14, 16, 18, 20, 24, 28, 32, 40, 80)),
    *((80, blur_heights) for blur_heights in (0.1, 0.2, 0.3, 0.4)),
)
"""Pairs of a face height in pixels and a horizontal blur in face heights."""


def create_crop(subject: FaceSubject, probe: FacePhotograph, height_px: float, blur_heights: float) -> BgrImage:
    """Returns a noiseless crop of `probe` at its original brightness."""
    radiance = TO_LINEAR[subject.crop_head(probe, height_px)]
    crop = compose_crop(radiance, MID_GREY, height_px, np.array([blur_heights, 0]), LENS_BLUR_PX)
    return np.asarray(np.rint(255 * crop.clip(0, 1) ** (1 / DISPLAY_GAMMA)), np.uint8)


def print_match_rates(subject: FaceSubject) -> None:
    """Prints a Markdown table of the rates under the gallery's rule, and under the fixed threshold alone."""
    probes = subject.list_probes(is_test=True)
    identities = np.array(subject.gallery.identities)
    is_genuine = np.array([identities == probe.identity for probe in probes])
    print(f"{len(probes)} photographs, {len(identities)} enrolled people\n")
    print("| Height, px | Blur, heights | Matched | False matches | Matched, threshold alone | False matches |")
    print("|---|---|---|---|---|---|")
    for height_px, blur_heights in CONDITIONS:
        embeddings = subject.embed_crops([create_crop(subject, probe, height_px, blur_heights) for probe in probes])
        is_identified = np.array([identities == match for match in subject.gallery.identify_faces(embeddings)])
        is_within_threshold = subject.gallery.compute_distances(embeddings) <= MAX_MATCH_DISTANCE
        cells = [
            f"{is_match[is_genuine].mean():.0%} | {is_match[~is_genuine].mean():.2%}"
            for is_match in (is_identified, is_within_threshold)
        ]
        print(f"| {height_px} | {blur_heights:g} | {' | '.join(cells)} |", flush=True)


def print_dlib_difference(subject: FaceSubject) -> None:
    """Prints the largest difference between the converted network's embeddings and those of the package `dlib`."""
    weights_path = Path(os.environ.get(MODEL_DIRECTORY_VARIABLE, "."), EMBEDDER_FILE_NAME)
    heads = [subject.crop_head(probe, INPUT_SIDE_PX) for probe in subject.list_probes(is_test=True)[::6]]
    faces = [resize_image(head, INPUT_SIDE_PX, INPUT_SIDE_PX) for head in heads]
    embeddings = DlibEmbedder(weights_path).compute_embeddings(faces)
    network = importlib.import_module("dlib").face_recognition_model_v1(str(weights_path))
    expected = np.array([network.compute_face_descriptor(face[..., ::-1].copy()) for face in faces])
    print(f"Maximum difference from dlib on {len(faces)} faces: {np.abs(embeddings - expected).max():.1e}")


def main() -> None:
    """Prints the match rates, and optionally the difference from dlib."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("orl", "pointing04", "wider"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--compare-dlib", action="store_true", help="requires the package dlib")
    arguments = parser.parse_args()
    subject = FaceSubject.from_directories(arguments.orl, arguments.pointing04, arguments.wider)
    print_match_rates(subject)
    if arguments.compare_dlib:
        print_dlib_difference(subject)


if __name__ == "__main__":
    main()
