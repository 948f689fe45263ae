"""Adapts a detector to one camera's background, and rejects the result if its recall falls."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import check_creatable
from camtuner.core.imaging.footage import Footage, iter_frames_with_progress
from camtuner.core.progress import ProgressFactory
from estimators.companions.detector.adapting import MAX_RECALL_LOSS_POINTS, AdaptationSet, fine_tune_detector
from estimators.companions.detector.backgrounds import sample_backgrounds
from estimators.companions.detector.evaluation import DetectorScores, evaluate_detector, load_onnx_detector
from estimators.companions.detector.examples import get_examples_path, read_examples, write_examples
from estimators.companions.detector.gathering import MIN_TEACHER_CONFIDENCE
from estimators.companions.detector.training import Detector
from estimators.companions.detector.validation import Teacher, build_negative_examples, build_positive_examples
from estimators.training.labelling.sources import sample_evenly


class AdaptationResult(NamedTuple):
    """The result of adapting a detector. The field names are `--json` keys."""

    kept: bool
    """Whether the adapted detector retained enough recall to be written."""
    backgrounds: int
    """Number of background frames that it was adapted on."""
    before: DetectorScores
    after: DetectorScores


def adapt_detector(
    model_path: Path,
    footage_path: Path,
    teacher_name: str,
    load_teacher: Callable[[str, Sequence[str], float], Teacher],
    teacher_categories: Sequence[str] | None,
    step_count: int,
    output_path: Path,
    start_progress: ProgressFactory,
    report_result: Callable[[AdaptationResult], None],
) -> None:
    """Fine-tunes the detector at `model_path` on a fixed camera's footage, and writes it to `output_path`.

    `load_teacher` takes a model name, category names and a minimum confidence. If held-out recall falls by more than
    `MAX_RECALL_LOSS_POINTS`, nothing is written and `CamtunerError` is raised. `report_result` is called in both cases.
    """
    detector = Detector.from_file(model_path)
    original_examples = read_examples(get_examples_path(model_path))
    footage = Footage(footage_path)
    recipe = [model_path.resolve(), footage.get_fingerprint(), teacher_name, step_count, *(teacher_categories or ())]
    checkpoint = Checkpoint(output_path, recipe)
    check_creatable(get_examples_path(output_path))
    original_model_data = model_path.read_bytes()
    scores_before = evaluate_detector(original_model_data, original_examples)
    if not scores_before.recall:
        raise InvalidInputError(
            f"{model_path} finds nothing in its held-out images, so a loss of recall could not be measured. "
            "Train it for longer."
        )

    category_names = teacher_categories or [detector.category]
    original_detector = load_onnx_detector(original_model_data)
    teacher = load_teacher(teacher_name, category_names, MIN_TEACHER_CONFIDENCE)
    examples_with_subjects = [example for example in original_examples if example.ground_truth.subject_count]
    if not any(len(teacher(example.decode_image())) for example in sample_evenly(examples_with_subjects, 20)):
        raise InvalidInputError(
            f"{teacher_name} finds no {category_names[0]} in the model's own examples, so a stationary one would be "
            "learnt as background. Give the teacher's name for that class with --category, or another --teacher."
        )

    with start_progress("Sampling backgrounds") as report_progress:
        samples = sample_backgrounds(frame for _, frame in iter_frames_with_progress(footage, report_progress))
    footage.check_complete()
    if not samples.backgrounds:
        raise InvalidInputError(
            f"{footage_path} has too few frames to show a background. Give a minute or more of video."
        )
    adaptation_set = AdaptationSet(
        original=[example for example in original_examples if not example.is_held_out],
        negatives=build_negative_examples(samples, original_detector, detector.input_size, teacher),
        positives=build_positive_examples(samples, original_detector, detector.input_size),
    )
    with start_progress("Adapting") as report_progress:
        fine_tune_detector(detector, adaptation_set, step_count, checkpoint, report_progress)

    adapted_model_data = detector.to_onnx()
    scores_after = evaluate_detector(adapted_model_data, original_examples)
    is_accepted = scores_after.recall >= scores_before.recall - MAX_RECALL_LOSS_POINTS
    report_result(AdaptationResult(is_accepted, len(adaptation_set.negatives), scores_before, scores_after))
    if not is_accepted:
        checkpoint.path.unlink(missing_ok=True)
        raise CamtunerError(
            f"Its recall fell by more than {MAX_RECALL_LOSS_POINTS:g} points, so nothing was written. "
            f"Keep using {model_path}, or try fewer --steps."
        )
    write_examples(get_examples_path(output_path), [*original_examples, *adaptation_set.negatives])
    checkpoint.finish(adapted_model_data)
