"""The types and the timers that all groups of speed benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

from virtual_camera.footage.encoding import ENCODER_QUALITY_OPTIONS


class Timer(NamedTuple):
    """One side of a comparison."""

    description: str
    measure_duration_s: Callable[[], float]


class Row(NamedTuple):
    """One operation on one input. It is timed only if the command line selects it."""

    name: str
    timer: Timer
    """Its description is that of the input."""
    baseline: Timer


CAMTUNER_COMMAND = (sys.executable, "-m", "camtuner")
FFMPEG_COMMAND = ("ffmpeg", "-v", "error", "-y")
ENCODER_ARGUMENTS = (
    "-c:v",
    "libx264",
    "-crf",
    ENCODER_QUALITY_OPTIONS["crf"],
    "-preset",
    ENCODER_QUALITY_OPTIONS["preset"],
    "-pix_fmt",
    "yuv420p",
)
REPEAT_COUNT = 7
"""The number of times that a request is timed in each run."""


@dataclass(frozen=True)
class Workspace:
    """The inputs from the command line, and the temporary directory for the benchmarks' files."""

    video_path: Path
    detector: str
    directory: Path
    _path_numbers: Iterator[int] = field(default_factory=count)
    _clip_paths: dict[tuple[int, str], Path] = field(default_factory=dict)

    def allocate_path(self, suffix: str = "") -> Path:
        """Returns an unused path in the temporary directory that ends with `suffix`, without creating a file."""
        return self.directory / f"{next(self._path_numbers)}{suffix}"

    def create_directory(self) -> Path:
        """Creates an empty subdirectory of the temporary directory, and returns its path."""
        directory = self.allocate_path()
        directory.mkdir()
        return directory

    def create_clip(self, duration_s: int, *filters: str) -> Path:
        """Encodes the first `duration_s` seconds of the input video, with ffmpeg's `filters`, to an MP4 file at 25
        frames per second. Returns its path. Each distinct clip is encoded only once.
        """
        filter_graph = ",".join([*filters, "fps=25"])
        if clip_path := self._clip_paths.get((duration_s, filter_graph)):
            return clip_path
        clip_path = self.allocate_path(".mp4")
        input_arguments = ("-i", self.video_path, "-vf", filter_graph, "-t", duration_s)
        run_command((*FFMPEG_COMMAND, *input_arguments, *ENCODER_ARGUMENTS, clip_path))
        self._clip_paths[duration_s, filter_graph] = clip_path
        return clip_path


def run_command(command: Sequence[object]) -> None:
    """Runs `command` and discards its output. Raises `RuntimeError`, with its stderr, if it fails."""
    arguments = list(map(str, command))
    result = subprocess.run(arguments, check=False, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(arguments)} exited with status {result.returncode}: {result.stderr}")


def measure_duration_s(function: Callable[[], object]) -> float:
    """Returns the wall-clock duration of one call of `function`."""
    start_time_s = time.perf_counter()
    function()
    return time.perf_counter() - start_time_s


def measure_median_duration_s(function: Callable[[], object]) -> float:
    """Returns the median wall-clock duration of `REPEAT_COUNT` calls of `function`."""
    return median(measure_duration_s(function) for _ in range(REPEAT_COUNT))


def create_command_timer(description: str, *command: object) -> Timer:
    """Returns a timer that runs `command` once."""
    return Timer(description, partial(measure_duration_s, partial(run_command, command)))


IMPORT_BASELINE = create_command_timer(
    "its libraries' import", sys.executable, "-c", "import cv2, numpy, pydantic, typer, yaml"
)


def create_command_row(
    name: str,
    input_description: str,
    arguments: Sequence[object],
    baseline: Timer = IMPORT_BASELINE,
    prepare: Callable[[], object] = lambda: None,
) -> Row:
    """Returns a row that times camtuner with `arguments`, after an untimed call of `prepare`."""

    def measure_command_s() -> float:
        """Prepares the command's input, and returns the duration of the command alone."""
        prepare()
        return measure_duration_s(partial(run_camtuner, *arguments))

    return Row(name, Timer(input_description, measure_command_s), baseline)


def run_camtuner(*arguments: object) -> None:
    """Runs camtuner with `arguments`. Raises `RuntimeError` if it fails."""
    run_command((*CAMTUNER_COMMAND, *arguments))


def create_if_missing(path: Path, *arguments: object) -> None:
    """Runs camtuner with `arguments`, which create `path`, unless an earlier row has created it."""
    if not path.exists():
        run_camtuner(*arguments)
