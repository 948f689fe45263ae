"""The `camtuner estimator label` command."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import cv2
import typer

from camtuner.cli.common import JsonOption, print_json, print_table, show_progress_bar
from camtuner.cli.detection import (
    DEFAULT_WORKER_COUNT,
    DETECTOR_HELP,
    CategoryOption,
    FootageArgument,
    LabelsOption,
    RayOption,
    WorkerCountOption,
    create_labelling_request,
)
from camtuner.core.errors import InvalidInputError, require_extra

DEFAULT_TRAINING_SCENE_COUNT = 1000
MAX_TRAINING_SCENE_COUNT = 100_000
MAX_TEST_SCENE_COUNT = 1000


def label_footage(
    footage: FootageArgument,
    output_directory: Annotated[Path, typer.Option("--output", metavar="DIR", help="The directory for the results.")],
    detector: Annotated[str | None, typer.Option(metavar="MODEL", help=DETECTOR_HELP)] = None,
    matcher: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A Hugging Face embedding model, to score face recognition.")
    ] = None,
    requested_categories: CategoryOption = None,
    labels_path: LabelsOption = None,
    sizes_px: Annotated[
        list[int] | None,
        typer.Option(
            "--size",
            metavar="PX",
            help="Resize the detector's input so that its long side has this many pixels. Repeat the option for "
            "several sizes.",
        ),
    ] = None,
    min_confidence: Annotated[
        float,
        typer.Option(
            "--confident",
            help="With no labels, detections of at least this confidence on the clean frames become the labels.",
        ),
    ] = 0.6,
    training_scene_count: Annotated[
        int | None,
        typer.Option(
            "--scenes",
            min=0,
            max=MAX_TRAINING_SCENE_COUNT,
            help=f"The number of training scenes, of 8 variants each. [default: {DEFAULT_TRAINING_SCENE_COUNT}]",
        ),
    ] = None,
    test_scene_count: Annotated[
        int,
        typer.Option(
            "--test-scenes", min=0, max=MAX_TEST_SCENE_COUNT, help="The number of test scenes, of 384 variants each."
        ),
    ] = 6,
    is_test_only: Annotated[
        bool, typer.Option("--test-only", help="Use all of the footage for test scenes, instead of a fifth.")
    ] = False,
    worker_count: WorkerCountOption = DEFAULT_WORKER_COUNT,
    ray_address: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score variants of your images with your analytic. The scores are the data for `estimator train` and `estimator
    evaluate`. Run the command again to continue after an interruption, or to add scenes.
    """
    if bool(detector) == bool(matcher):
        raise InvalidInputError("Name the analytic with one of --detector and --matcher.")
    if matcher and (len(footage) > 1 or requested_categories or labels_path or sizes_px):
        raise InvalidInputError(
            "--matcher takes one directory of faces. Leave out other footage, --category, --labels and --size."
        )
    if is_test_only and training_scene_count:
        raise InvalidInputError("--test-only leaves no images to train on. Leave out --scenes.")
    if is_test_only:
        training_scene_count = 0
    elif training_scene_count is None:
        training_scene_count = DEFAULT_TRAINING_SCENE_COUNT
    if training_scene_count + test_scene_count == 0:
        raise InvalidInputError("There is nothing to label. Give --scenes or --test-scenes of 1 or more.")

    cv2.setNumThreads(1)  # The workers occupy the cores, and OpenCV's thread pool spins between small images.
    with require_extra():
        from estimators.training.labelling.cache import LabelCache
        from estimators.training.labelling.job import prepare_job
        from estimators.training.labelling.sources import MODEL_LABELLED
        from estimators.training.workers import start_local_workers, start_ray_workers

        request = create_labelling_request(
            footage, str(detector or matcher), requested_categories, labels_path, sizes_px or [], min_confidence
        )
        request = replace(request, categories=() if matcher else request.categories, is_test_only=is_test_only)
        with prepare_job(request, LabelCache(output_directory), show_progress_bar) as unlabelled_job:
            choice = unlabelled_job.analytic_spec
            with (
                start_ray_workers(choice, ray_address)
                if ray_address
                else start_local_workers(choice, worker_count) as pool
            ):
                for source in unlabelled_job.sources:
                    prefix = "No labels found, so it is" if source.labelled_by == MODEL_LABELLED else "Labels:"
                    print(
                        f"{source.name}: {len(source.images)} images. {prefix} {source.labelled_by}.", file=sys.stderr
                    )
                job = unlabelled_job.label_clean_images(pool, show_progress_bar)
                job.label_scenes(job.create_scenes(training_scene_count, test_scene_count), pool, show_progress_bar)

    rows = [
        {
            "footage": source.name,
            "labels": source.labelled_by,
            "pictures": len(source.images),
            "held_out": sum(image.is_held_out for image in source.images),
            "subjects": sum(image.ground_truth.subject_count for image in source.images if image.ground_truth),
        }
        for source in job.sources
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(["Footage", "Labels", "Images", "Held out", "Subjects"], [list(row.values()) for row in rows])
        next_command = "train" if training_scene_count else "evaluate"
        print(f"{output_directory} is ready for `camtuner estimator {next_command}`.")
