"""Tests of face detection, embedding and matching. Those that need the outside models skip without `FACE_MODELS`."""

from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
import pytest

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import read_image

verification = pytest.importorskip("estimators.analytics.face_verification", reason="needs the `train` extra")

PORTRAIT_PATH = Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg")
PORTRAIT_BOX = np.array([170.0, 110, 185, 220])
ASTRONAUT_BOX = np.array([178.0, 62, 92, 115])


@pytest.fixture(scope="module")
def embedder():
    try:
        return verification.FaceEmbedder()
    except InvalidInputError as error:
        pytest.skip(str(error))


def test_gallery_matches_only_nearest_identity():
    gallery = verification.FaceGallery(["first", "second"], np.array([[0.0, 0.0], [0.5, 0.0]]))
    assert gallery.identify_faces(np.array([[0.1, 0.0], [0.3, 0.0]])) == ["first", "second"]


@pytest.mark.parametrize("embedding", [[0.0, 0.61], [np.nan, np.nan]])
def test_gallery_rejects_distant_or_undetected_face(embedding):
    gallery = verification.FaceGallery(["first"], np.zeros((1, 2)))
    assert gallery.identify_faces(np.array([embedding])) == [None]


@pytest.mark.parametrize("scale", [0.5, 3.0])
def test_alignment_moves_landmarks_to_template(scale):
    rotation = cv2.getRotationMatrix2D((0, 0), 10, scale)
    landmarks = verification.ALIGNED_LANDMARKS_PX @ rotation[:, :2].T + 50
    image = np.zeros((600, 600, 3), np.uint8)
    cv2.circle(image, np.rint(landmarks[2]).astype(int).tolist(), 4, (255, 255, 255), -1)
    aligned = verification.align_face(image, verification.DetectedFace(np.zeros(4), landmarks))
    nose_position = np.argwhere(aligned[..., 0] > 127).mean(axis=0)[::-1]
    assert nose_position == pytest.approx(verification.ALIGNED_LANDMARKS_PX[2], abs=1.5)


def test_missing_model_error_names_source(tmp_path):
    with pytest.raises(InvalidInputError, match=r"yunet_n_dynamic\.onnx does not exist.*libfacedetection.*FACE_MODELS"):
        verification.FaceEmbedder(tmp_path)


def test_truncated_weights_are_rejected(tmp_path):
    for file_name in verification.MODEL_SOURCES:
        (tmp_path / file_name).write_bytes(b"truncated")
    with pytest.raises(InvalidInputError, match=r"truncated or is another model.*face-recognition-models"):
        verification.FaceEmbedder(tmp_path)


def test_small_mirrored_face_matches_own_photograph(embedder):
    portrait = read_image(PORTRAIT_PATH)
    astronaut = pytest.importorskip("skimage.data").astronaut()[..., ::-1].copy()
    references = embedder.compute_embeddings([portrait, astronaut], [PORTRAIT_BOX, ASTRONAUT_BOX])
    small_portrait = cv2.resize(portrait[:, ::-1], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    embeddings = embedder.compute_embeddings([small_portrait], [PORTRAIT_BOX / 4])
    ((own_distance, other_distance),) = verification.FaceGallery(["own", "other"], references).compute_distances(
        embeddings
    )
    assert own_distance < 0.4
    assert verification.MAX_MATCH_DISTANCE < other_distance < 1.2


def test_image_without_face_has_nan_embedding(embedder):
    embeddings = embedder.compute_embeddings([np.full((600, 512, 3), 90, np.uint8)], [PORTRAIT_BOX])
    assert np.isnan(embeddings).all()
