"""Saves the frames of many videos on which the classifier is least confident, for labelling."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.errors import require_extra
from camtuner.core.progress import ProgressFactory
from estimators.companions.scan.runtime import SerialisedModel
from estimators.companions.scan.sampling import BIN_NAMES, SelectedFrame, save_selected_frames, select_uncertain_frames
from estimators.companions.scan.scanning import Framing, ScanTask
from estimators.companions.scan.videos import run_scans

BATCH_SIZE = 4


def sample_frames(
    video_paths: list[Path],
    model: SerialisedModel,
    classes: Sequence[str],
    framing: Framing,
    frame_count: int,
    output_directory: Path,
    process_count: int,
    ray_address: str | None,
    start_progress: ProgressFactory,
    print_message: Callable[[str], None],
) -> tuple[dict[str, int], list[str]]:
    """Saves under `output_directory` the `frame_count` frames of `video_paths` on which `model` is least confident.

    Returns the number of frames in each confidence bin, and the names of the videos that could not be scanned.
    """
    recipe = [video_paths, model.compute_fingerprint(), framing, frame_count]
    checkpoint = Checkpoint(output_directory, recipe, is_incremental=True)
    saved_state = checkpoint.load()
    index_by_path = {path: index for index, path in enumerate(video_paths)}
    scanned_paths = [video_paths[index] for index in saved_state.get("done", ())]
    selected_frames = [
        SelectedFrame(confidence, video_paths[int(video_index)], int(frame_number), classes[int(class_index)])
        for confidence, video_index, frame_number, class_index in saved_state.get("picks", ())
    ]
    scans = [ScanTask(path, framing, BATCH_SIZE) for path in sorted(set(video_paths) - set(scanned_paths))]
    failed_names = []
    with require_extra("ray"), start_progress("Scanning") as report_progress:
        results = run_scans(scans, model, process_count, ray_address, report_progress) if scans else ()
        for path, result in results:
            if "problem" in result:
                failed_names.append(path.name)
                print_message(f"{path.name}: {result['problem']}")
                continue
            min_gap_frames = round(float(result["frames_per_s"]))  # one second
            candidates = select_uncertain_frames(path, result["chances"], classes, min_gap_frames, frame_count)
            selected_frames = heapq.nsmallest(frame_count, selected_frames + candidates)
            scanned_paths.append(path)
            rows = [
                (confidence, index_by_path[video_path], frame_number, classes.index(predicted_class))
                for confidence, video_path, frame_number, predicted_class in selected_frames
            ]
            scanned_indices = [index_by_path[scanned_path] for scanned_path in scanned_paths]
            checkpoint.save({"done": np.array(scanned_indices), "picks": np.array(rows)})
    with start_progress("Saving") as report_progress:
        source_paths = sorted({selected.video_path for selected in selected_frames})
        for saved_count, path in enumerate(source_paths, start=1):
            save_selected_frames(selected_frames, path, framing, output_directory)
            report_progress(saved_count, len(source_paths))
    if not failed_names:
        checkpoint.path.unlink(missing_ok=True)
    counts_by_bin = dict.fromkeys(BIN_NAMES, 0) | Counter(selected.bin_name for selected in selected_frames)
    return counts_by_bin, failed_names
