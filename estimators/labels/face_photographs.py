"""Reads the photographs of three face data sets, in which one photograph of each person is the enrolled reference."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np

from camtuner.core.errors import InvalidInputError
from estimators.labels.coco import read_coco
from estimators.labels.identities import read_identities
from estimators.labels.text import read_text_file

ORL_BOX = np.array([9.0, 17, 74, 92])
"""The typical face box in an ORL photograph, which is 92 x 112 px."""
MAX_PAN_DEG = 30
MAX_TILT_DEG = 15
MIN_WIDER_HEIGHT_PX = 64


class FacePhotograph(NamedTuple):
    """One face in an image file."""

    data_set: str
    person_number: int
    """The person's number within the data set, from 1."""
    path: Path
    box: np.ndarray
    """The approximate left, top, width and height of the face, in pixels."""
    is_reference: bool
    """Whether this is the person's enrolled photograph."""

    @property
    def identity(self) -> str:
        """A name of the person that is unique across data sets."""
        return f"{self.data_set}-{self.person_number}"


def read_orl_photographs(directory: Path) -> list[FacePhotograph]:
    """Returns every photograph of the ORL Database of Faces. Each person's first is the reference."""
    paths_by_identity = read_identities(directory)
    # The identities are s1 or s01 to s40, so that ordering by length first is numeric.
    identities = sorted(paths_by_identity, key=lambda identity: (len(identity), identity))
    return [
        FacePhotograph("orl", person_number, path, ORL_BOX, index == 0)
        for person_number, identity in enumerate(identities, start=1)
        for index, path in enumerate(paths_by_identity[identity])
    ]


def read_pointing04_photographs(directory: Path) -> list[FacePhotograph]:
    """Returns each person's frontal photograph of series 1 as the reference, and the near-frontal ones of series 2.

    Raises `InvalidInputError` if labels.csv is missing or malformed.
    """
    labels_path = directory / "labels.csv"
    photographs = []
    try:
        for row in csv.DictReader(read_text_file(labels_path).splitlines()):
            pan_deg = abs(int(row["pan_deg"]))
            tilt_deg = abs(int(row["tilt_deg"]))
            series = int(row["series"])
            is_reference = series == 1 and pan_deg == tilt_deg == 0
            if is_reference or (series == 2 and pan_deg <= MAX_PAN_DEG and tilt_deg <= MAX_TILT_DEG):
                centre = np.array([float(row["face_cx"]), float(row["face_cy"])])
                size = np.array([float(row["face_w"]), float(row["face_h"])])
                box = np.concatenate([centre - size / 2, size])
                path = directory / row["file"]
                photographs.append(FacePhotograph("pointing04", int(row["subject"]), path, box, is_reference))
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{labels_path} has a missing or invalid value ({error}). Give it the columns file, subject, series, "
            "tilt_deg, pan_deg, face_cx, face_cy, face_w and face_h."
        ) from None
    return photographs


def read_wider_photographs(directory: Path) -> list[FacePhotograph]:
    """Returns the large faces of WIDER FACE, from annotations.json in COCO format.

    The data set has no identities, so each face counts as another person, and is its own reference.
    """
    label_set = read_coco(directory / "annotations.json", directory)
    photographs: list[FacePhotograph] = []
    for path, image_labels in sorted(label_set.labels_by_image.items()):
        assert isinstance(path, Path)
        for label in image_labels.labels:
            if label.name == "face" and not label.is_ignored and label.box[3] >= MIN_WIDER_HEIGHT_PX:
                photographs.append(FacePhotograph("wider", len(photographs) + 1, path, np.array(label.box), True))
    return photographs
