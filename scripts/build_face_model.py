"""Labels simulated faces, fits the model that predicts their recognition, and tests it. Repeat the command to resume.

The face detector and the embedding network are read from the directory that `FACE_MODELS` names.
"""

import argparse
import os
from pathlib import Path

from camtuner.cli.common import show_progress_bar
from estimators.training.signal.face_subject import FaceSubject
from estimators.training.signal.recognition_evaluation import format_evaluation
from estimators.training.signal.recognition_job import LabellingJob, build_recognition_model

TRAINING_SUBJECT_COUNT = 8
"""Faces at each training site. A face costs far more to label than a site, so few faces give more varied cameras."""
TEST_SUBJECT_COUNT = 16
STEP_COUNT = 800
"""With about 10,000 faces, longer training memorizes them: the validation loss rises, and the blur curve steepens."""


def main() -> None:
    """Builds the model into the package, and prints its held-out figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    for name in ("orl", "pointing04", "wider"):
        parser.add_argument(f"--{name}", type=Path, required=True, help="the data set's directory")
    parser.add_argument("--backgrounds", type=Path, nargs="+", required=True, help="directories of JPEG files")
    parser.add_argument("--sites", type=int, default=1200)
    parser.add_argument("--test-sites", type=int, default=120)
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    subject = FaceSubject.from_directories(arguments.orl, arguments.pointing04, arguments.wider)
    job = LabellingJob(subject, arguments.backgrounds, arguments.labels, arguments.workers, show_progress_bar)
    training_sites = job.label_sites(arguments.sites, is_test=False, subject_count=TRAINING_SUBJECT_COUNT)
    test_sites = job.label_sites(arguments.test_sites, is_test=True, subject_count=TEST_SUBJECT_COUNT)
    build_recognition_model(subject, training_sites, STEP_COUNT)
    print(format_evaluation(subject.name, test_sites))


if __name__ == "__main__":
    main()
