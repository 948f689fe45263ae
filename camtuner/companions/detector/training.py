"""Trains a site-specific detector on the site's footage."""

from collections.abc import Callable, Sequence
from pathlib import Path

from camtuner.core.checkpoints import Checkpoint, get_checkpoint_path
from camtuner.core.files import check_creatable
from camtuner.core.progress import ProgressFactory
from estimators.analytics.base import Analytic
from estimators.companions.detector.evaluation import DetectorScores, evaluate_detector
from estimators.companions.detector.examples import get_examples_path, write_examples
from estimators.companions.detector.gathering import gather_examples
from estimators.companions.detector.network import MULTI_SCALE_KERNEL_SIZES, PLAIN_KERNEL_SIZES
from estimators.companions.detector.training import Detector, fit_detector


def train_detector(
    footage_paths: Sequence[Path],
    labels_path: Path | None,
    category_names: tuple[str, ...],
    teacher: tuple[str, Callable[[], Analytic]] | None,
    long_side_px: int,
    step_count: int,
    output_path: Path,
    start_progress: ProgressFactory,
    *,
    use_plain_blocks: bool,
) -> tuple[DetectorScores, Path]:
    """Trains a detector, writes it to `output_path`, and returns its held-out scores and its examples file's path.

    `teacher` is the name and loader of a large model that labels the footage. `use_plain_blocks` selects PeleeNet's
    3x3 residual blocks instead of the multi-scale ones.
    """
    examples_path = get_examples_path(output_path)
    check_creatable(examples_path)
    examples, input_size = gather_examples(
        footage_paths, labels_path, category_names, teacher, long_side_px, examples_path, start_progress
    )
    kernel_sizes = PLAIN_KERNEL_SIZES if use_plain_blocks else MULTI_SCALE_KERNEL_SIZES
    detector = Detector.create_untrained(examples, input_size, category_names[0], kernel_sizes)
    example_fingerprints = [(len(example.jpeg), example.ground_truth.boxes.tobytes()) for example in examples]
    checkpoint = Checkpoint(output_path, [example_fingerprints, step_count, use_plain_blocks])
    with start_progress("Training") as report_progress:
        fit_detector(detector, examples, step_count, checkpoint, report_progress)
    model_data = detector.to_onnx()
    scores = evaluate_detector(model_data, examples)
    write_examples(examples_path, examples)
    get_checkpoint_path(examples_path).unlink(missing_ok=True)
    checkpoint.finish(model_data)
    return scores, examples_path
