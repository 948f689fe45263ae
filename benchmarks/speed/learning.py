"""Times the commands that train or run a network on images."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2

from benchmarks.speed.timing import Row, Timer, Workspace, create_command_row, create_command_timer
from camtuner.core.imaging.footage import Footage

BACKBONE_SCRIPT = """import sys, numpy
from estimators.quality import runtime, views
for _ in range(int(sys.argv[1])): runtime.extract_features(numpy.zeros(views.VIEWS_SHAPE, 'u1'))"""


def create_backbone_baseline(pass_count: int) -> Timer:
    """Returns a baseline that only runs `pass_count` forward passes of the estimator's backbone."""
    return create_command_timer("its network alone, on one core", sys.executable, "-c", BACKBONE_SCRIPT, pass_count)


def write_images(workspace: Workspace, image_count: int) -> Path:
    """Saves every tenth frame of the input video, up to `image_count` images, and returns their new directory."""
    directory = workspace.create_directory()
    for index, frame in enumerate(islice(Footage(workspace.video_path).iter_frames(), 0, 10 * image_count, 10)):
        cv2.imwrite(str(directory / f"{index}.jpg"), frame)
    return directory


def iter_learning_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Yields the rows of `pretrain` and of the `estimator` commands, on up to `10 * scale` images."""
    directory = write_images(workspace, 10 * scale)
    image_paths = list(directory.iterdir())
    description = f"{len(image_paths)} images"
    score_arguments = ("estimator", "score", *image_paths)
    yield create_command_row(
        "estimator-score", description, score_arguments, create_backbone_baseline(len(image_paths))
    )

    pretrain_scene_count = 10 * scale
    pretrain_options = ("--scenes", pretrain_scene_count, "--device", "cpu", "-o", workspace.allocate_path())
    pretrain_arguments = ("pretrain", "--footage", directory, *pretrain_options)
    pretrain_baseline = create_backbone_baseline(500 * scale)
    yield create_command_row("pretrain", f"{pretrain_scene_count} scenes", pretrain_arguments, pretrain_baseline)

    try_arguments = ("estimator", "try", workspace.detector, directory / "0.jpg", "-o", workspace.allocate_path(".jpg"))
    yield create_command_row("estimator-try", "1 image", try_arguments)

    label_scene_count = 2 * scale
    label_options = ("--scenes", label_scene_count, "--test-scenes", 0, "--output", workspace.allocate_path())
    label_arguments = ("estimator", "label", directory, "--detector", workspace.detector, *label_options)
    label_description = f"{description}, {label_scene_count} scenes"
    yield create_command_row("estimator-label", label_description, label_arguments)
