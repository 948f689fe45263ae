"""Saves the progress of long work beside its output, so that repeating the command resumes it."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

from camtuner.core.archives import ArchiveFormat, ArchiveHeader, Arrays
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import check_creatable, write_output_file

SAVE_INTERVAL_S = 10.0
WORK_TO_SAVE_RATIO = 20
"""A large state is saved less often, so that saving takes at most a twentieth of the time."""


class _CheckpointHeader(ArchiveHeader):
    recipe: str


FORMAT = ArchiveFormat("checkpoint", _CheckpointHeader, version=1, max_size_mb=512, remedy="Delete it to start again.")


class Checkpoint:
    """The file `OUTPUT.unfinished`, which contains the state of one job until its output is written."""

    def __init__(
        self, output: Path, recipe: object, *, is_incremental: bool = False, is_disposable: bool = False
    ) -> None:
        """Prepares the checkpoint of a job. Raises `InvalidInputError` if its `output` exists or cannot be created.

        `recipe` contains every input that determines the result; its `repr` identifies the job. If `is_incremental`,
        the job writes `output` while it runs, so that file may exist when it resumes. If `is_disposable`, the
        checkpoint of a different job is ignored; otherwise `load` rejects it.
        """
        self._is_disposable = is_disposable
        self._output_path = output
        self.path = get_checkpoint_path(output)
        if not (is_incremental and self.path.exists()):
            check_creatable(output)
        recipe_digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
        self._header = _CheckpointHeader(version=FORMAT.version, recipe=recipe_digest)
        self._saved_at_s = time.monotonic()

    def load(self) -> Arrays:
        """Returns the saved arrays, or an empty mapping if the job has no checkpoint yet.

        The checkpoint of a different job raises `InvalidInputError`, or gives an empty mapping if it is disposable.
        """
        if not self.path.exists():
            return {}
        with FORMAT.unpack(FORMAT.read(self.path), str(self.path)) as (header, arrays):
            if header == self._header:
                return {name: arrays[name] for name in arrays if name != "header"}
            if self._is_disposable:
                return {}
            raise InvalidInputError(
                f"{self.path} is unfinished work on other footage or options. Repeat that command to resume it, "
                "delete the file, or choose another --output."
            )

    def save_if_due(self, get_state: Callable[[], Arrays]) -> None:
        """Saves `get_state()` if `SAVE_INTERVAL_S` has passed since the last save.

        Call it between steps, so that Ctrl-C or a power failure loses only a few seconds of work.
        """
        start_time_s = time.monotonic()
        if start_time_s - self._saved_at_s >= SAVE_INTERVAL_S:
            self.save(get_state())
            save_duration_s = time.monotonic() - start_time_s
            self._saved_at_s = start_time_s + WORK_TO_SAVE_RATIO * save_duration_s

    def save(self, state: Arrays) -> None:
        """Atomically writes the arrays in `state` to the checkpoint file, with the digest that identifies the job."""
        write_output_file(self.path, FORMAT.pack(self._header, state))

    def finish(self, result: bytes) -> None:
        """Writes `result` to the output file, and deletes the checkpoint."""
        write_output_file(self._output_path, result)
        self.path.unlink(missing_ok=True)


def get_checkpoint_path(output: Path) -> Path:
    """Returns `output` with `.unfinished` appended, the file that stores the progress of the job that writes it."""
    return Path(f"{output}.unfinished")
