"""Writes the people that the face model never trained on as a directory of identities, for `camtuner bench --faces`.

It needs the models in the directory that `FACE_MODELS` names.
"""

import argparse
from pathlib import Path

import cv2

from camtuner.core.imaging.footage import read_image
from estimators.analytics.face_verification import FaceEmbedder
from estimators.labels.face_photographs import read_orl_photographs, read_pointing04_photographs
from virtual_camera.traffic.people import FACE_TOP_FACES, HEAD_ASPECT_RATIO, HEAD_HEIGHT_FACES

HELD_OUT_NUMBERS = {"orl": range(31, 41), "pointing04": range(12, 16)}


def main() -> None:
    """Crops each held-out photograph to the head around its detected face. The reference is each identity's first."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="The directory that contains orl-faces and pointing04.")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    embedder = FaceEmbedder()
    photographs = read_orl_photographs(arguments.data_directory / "orl-faces")
    photographs += read_pointing04_photographs(arguments.data_directory / "pointing04")
    for photograph in photographs:
        if photograph.person_number not in HELD_OUT_NUMBERS[photograph.data_set]:
            continue
        image = read_image(photograph.path)
        face = embedder.detect_face(image, photograph.box)
        left, top, width, height = (face.box if face else photograph.box).tolist()
        head_height = HEAD_HEIGHT_FACES * height
        centre = (left + width / 2, top - FACE_TOP_FACES * height + head_height / 2)
        head = cv2.getRectSubPix(image, (round(HEAD_ASPECT_RATIO * head_height), round(head_height)), centre)
        prefix = "enrolled" if photograph.is_reference else "probe"
        path = arguments.output_directory / photograph.identity / f"{prefix}-{photograph.path.stem}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), head)


if __name__ == "__main__":
    main()
