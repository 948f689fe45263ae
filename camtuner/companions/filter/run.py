"""Filters frames and passes the kept ones to sinks, with a checkpoint from which an interrupted run resumes."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from camtuner.companions.filter.embedding import get_lookahead_count, iter_gated_frames
from camtuner.companions.filter.sinks import Sink, create_directory_sink, create_nats_sink, open_csv_sink
from camtuner.companions.filter.sources import TimedFrame, iter_recorded_frames
from camtuner.core.addresses import validate_nats_subject
from camtuner.core.archives import Arrays
from camtuner.core.checkpoints import Checkpoint, get_checkpoint_path
from camtuner.core.files import check_creatable
from camtuner.core.imaging.footage import Footage
from camtuner.core.progress import ProgressFactory
from estimators.companions.filter.runtime import SHIPPED_MODEL_PATH, FrameFilter, SiameseModel

if TYPE_CHECKING:
    from camtuner.core.nats_stream import Broker

MAX_LIVE_INDEX_COUNT = 10_000
"""Maximum number of kept-frame indices that are stored for a live source, which may run indefinitely."""


class FilterJob:
    """The progress of one filter run, which is restored from `checkpoint` and saved to it."""

    def __init__(
        self, frame_filter: FrameFilter, checkpoint: Checkpoint | None, max_index_count: int | None = None
    ) -> None:
        """Restores any saved progress. `max_index_count` limits the length of `kept_indices`, but not `kept_count`."""
        self._filter = frame_filter
        self._checkpoint = checkpoint
        saved_state = checkpoint.load() if checkpoint else {}
        self.frame_count = int(saved_state.get("frames", 0))
        """Number of frames processed, whether kept or dropped."""
        self.kept_indices = deque(map(int, saved_state.get("kept", ())), max_index_count)
        """The indices of the most recently kept frames."""
        self.kept_count = len(self.kept_indices)
        """Number of frames kept."""
        frame_filter.reference_embedding = saved_state.get("reference", frame_filter.reference_embedding)
        self._gate_thumbnail = saved_state.get("thumbnail", frame_filter.gate.reference_thumbnail)
        frame_filter.gate.reference_thumbnail = self._gate_thumbnail
        if checkpoint and not saved_state:
            checkpoint.save(self._get_state())  # the checkpoint's existence marks the outputs as belonging to this run

    def process_frames(self, frames: Iterable[TimedFrame], sinks: Sequence[Sink], lookahead_count: int = 0) -> None:
        """Passes each of `frames` that the filter keeps to all `sinks`, and saves the checkpoint periodically.

        Up to `lookahead_count` frames are read early and embedded concurrently, which does not affect the result.
        """
        with closing(iter_gated_frames(frames, self._filter, lookahead_count)) as gated_frames:
            for frame, embedding, gate_thumbnail in gated_frames:
                if embedding and self._filter.should_keep_embedding(embedding.result()):
                    for sink in sinks:
                        sink(frame, self._filter.last_distance)
                    self.kept_indices.append(frame.frame_index)
                    self.kept_count += 1
                self.frame_count += 1
                self._gate_thumbnail = gate_thumbnail
                if self._checkpoint:
                    self._checkpoint.save_if_due(self._get_state)

    def _get_state(self) -> Arrays:
        """Returns the checkpoint's arrays by name: frame count, kept frames' indices, the filter's reference
        embedding and the gate's reference thumbnail.
        """
        return {
            "frames": np.array(self.frame_count),
            "kept": np.array(self.kept_indices, int),
            "reference": self._filter.reference_embedding,
            "thumbnail": self._gate_thumbnail,
        }


def filter_frames(
    source: Footage | Generator[TimedFrame, None, None],
    model_path: Path | None,
    threshold: float | None,
    output_directory: Path | None,
    csv_path: Path | None,
    broker: "Broker | None",
    nats_subject: str,
    start_progress: ProgressFactory,
    print_message: Callable[[str], None],
    stop_context: AbstractContextManager[None],
) -> FilterJob:
    """Filters `source`, sends the kept frames to a directory, a CSV file or NATS, and returns the finished job.

    Recorded footage resumes from a checkpoint if `output_directory` or `csv_path` is given. A live source is read
    inside `stop_context`, which ends the run.
    """
    footage = source if isinstance(source, Footage) else None
    model = SiameseModel(model_path or SHIPPED_MODEL_PATH)
    threshold = threshold or model.threshold
    output_paths = [path.resolve() for path in (csv_path, output_directory) if path]
    recipe = None
    if footage:
        # Only a video is identified by its size, because a corrupt image in a directory may be replaced between runs.
        footage_identity = footage.files[:1] or footage.get_fingerprint()
        recipe = [footage.path.resolve(), footage_identity, output_paths, model_path, threshold]
    is_resumable = bool(footage and output_paths)
    is_resuming = is_resumable and get_checkpoint_path(output_paths[0]).exists() and all(map(Path.exists, output_paths))
    if not is_resuming:
        for path in output_paths:
            check_creatable(path, "name")
            get_checkpoint_path(path).unlink(missing_ok=True)
    checkpoint = Checkpoint(output_paths[0], recipe, is_incremental=True) if is_resumable else None
    job = FilterJob(FrameFilter(model.embed_image, threshold), checkpoint, None if footage else MAX_LIVE_INDEX_COUNT)
    with ExitStack() as stack:
        if isinstance(source, Footage):
            frames = iter_recorded_frames(source, job.frame_count, stack.enter_context(start_progress("Filtering")))
        else:
            frames = stack.enter_context(closing(source))
        # The first frame is read before the sinks are opened, so that a source that fails leaves no output file.
        prefetched_frames = list(itertools.islice(frames, 1))
        frames = itertools.chain(prefetched_frames, frames)
        sinks = []
        if broker:
            print_warning = None if footage else print_message
            sinks.append(create_nats_sink(broker, validate_nats_subject(nats_subject), print_warning))
        if output_directory:
            sinks.append(create_directory_sink(output_directory))
        if csv_path:
            sinks.append(stack.enter_context(open_csv_sink(csv_path, job.kept_count)))
        if not footage:
            print_message("Filtering, until Ctrl-C.")
            stack.enter_context(stop_context)
        # Reading ahead would delay the frames of a live source.
        lookahead_count = get_lookahead_count(footage.width, footage.height) if footage else 0
        job.process_frames(frames, sinks, lookahead_count)
    if checkpoint:
        checkpoint.path.unlink()
    return job
