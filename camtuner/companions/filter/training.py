"""Fine-tunes the filter's network on footage, and evaluates it before and after."""

from collections.abc import Sequence
from pathlib import Path

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import InvalidInputError
from camtuner.core.progress import ProgressFactory
from estimators.companions.filter import training
from estimators.companions.filter.runtime import SHIPPED_MODEL_PATH, SiameseModel
from estimators.companions.networks.training_images import open_training_images

MAX_TEST_BATCH_COUNT = 40


def train_filter(
    footage_paths: Sequence[Path],
    model_path: Path | None,
    step_count: int,
    output_path: Path,
    start_progress: ProgressFactory,
    *,
    from_imagenet: bool,
) -> dict[str, training.FilterScores]:
    """Trains a filter model, writes it to `output_path`, and returns its held-out scores as `before` and `after`.

    Training starts from ImageNet's weights if `from_imagenet`, and otherwise from `model_path` or the shipped model.
    """
    initial_model_path = None if from_imagenet else model_path or SHIPPED_MODEL_PATH
    embedder = training.Embedder(initial_model_path)
    with open_training_images(footage_paths, ("person", "car"), start_progress) as images_by_footage:
        images = [image for footage_images in images_by_footage for image in footage_images]
        training_pool = training.build_image_pool([image for image in images if not image.is_held_out])
        test_pool = training.build_image_pool([image for image in images if image.is_held_out])
    if not (training_pool.scenes and test_pool.scenes):
        raise InvalidInputError(f"{len(images)} images are too few to train and test on. Give more footage.")
    recipe = [[path.resolve() for path in footage_paths], len(images), model_path, from_imagenet, step_count]
    checkpoint = Checkpoint(output_path, recipe)
    initial_threshold = SiameseModel(initial_model_path).threshold if initial_model_path else None
    batch_count = min(step_count, MAX_TEST_BATCH_COUNT)
    scores = {"before": training.evaluate_embedder(embedder, test_pool, batch_count, initial_threshold)}
    with start_progress("Training") as report_progress:
        training.train_embedder(embedder, training_pool, step_count, checkpoint, report_progress)
    scores["after"] = training.evaluate_embedder(embedder, test_pool, batch_count, None)
    checkpoint.finish(embedder.to_onnx(scores["after"].threshold))
    return scores
