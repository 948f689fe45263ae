"""Labels simulated plates, fits a model that predicts their reads, and tests it. Repeat the command to resume."""

import argparse
import os
from pathlib import Path

from camtuner.cli.common import show_progress_bar
from estimators.training.plates.subject import PlateSubject, list_fonts
from estimators.training.signal.recognition_evaluation import format_evaluation
from estimators.training.signal.recognition_job import LabellingJob, build_recognition_model

RECOGNITION_STEP_COUNT = 6000


def main() -> None:
    """Builds the model into the package, and prints its held-out figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["recognition", "estimator"])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--backgrounds", type=Path, nargs="+", required=True, help="directories of JPEG files")
    parser.add_argument("--fonts", type=Path, help="a directory of further fonts")
    parser.add_argument("--sites", type=int, default=800)
    parser.add_argument("--test-sites", type=int, default=60)
    parser.add_argument("--workers", type=int, default=os.cpu_count() or 1)
    arguments = parser.parse_args()
    subject = PlateSubject(list_fonts(arguments.fonts))
    job = LabellingJob(subject, arguments.backgrounds, arguments.labels, arguments.workers, show_progress_bar)
    if arguments.model == "recognition":
        training_sites = job.label_sites(arguments.sites, is_test=False)
        test_sites = job.label_sites(arguments.test_sites, is_test=True)
        build_recognition_model(subject, training_sites, RECOGNITION_STEP_COUNT)
        print(format_evaluation(subject.name, test_sites))
        return
    # Worker processes import this module, and do not need PyTorch.
    from estimators.training.plates import estimator

    training_scenes = estimator.label_scenes(job, arguments.sites, is_test=False)
    test_scenes = estimator.label_scenes(job, arguments.test_sites, is_test=True)
    estimator.build_estimator(job, training_scenes)
    print(estimator.format_estimator_evaluation(test_scenes))


if __name__ == "__main__":
    main()
