"""Reads the millisecond timestamp that is burnt into a frame, with digit templates learnt from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from camtuner.core.archives import ArchiveFormat, ArchiveHeader, validate_array
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import BgrImage

FORMAT = ArchiveFormat(
    "digits", ArchiveHeader, version=1, max_size_mb=1, remedy="Make one with `camtuner scan digits`."
)
UNREADABLE = -1
"""The reading of a frame whose timestamp could not be read."""
MAX_AMBIGUITY = 0.35
"""Maximum displacement of a cell from its template towards another, as a fraction of the distance between the two.

At 0.5 the cell would be equally near to both.
"""
MAX_TEMPLATE_DISTANCE = 0.6
"""Maximum distance of a cell from its template in any direction, as a fraction of that template's from a blank cell."""
MAX_BLANK_CORRELATION = 0.75
"""A cell next to the number may be a missed digit if its correlation with any template exceeds this."""
NOISE_FLOOR_LEVELS = 8.0
"""Contrast below this many grey levels is a compression artefact rather than a digit."""
CLOCK_TOLERANCE_MS = 25
"""Maximum expected difference between a burnt-in timestamp and the one that the frame's presentation time implies."""
MAX_CELL_COUNT = 18


class Strip(NamedTuple):
    """The region of a frame that holds the timestamp: a row of square cells, with at most one digit in each.

    Its `repr` is hashed into the completion marker of a report, so renaming it or a field invalidates existing reports.
    """

    left: int = 25
    top: int = 340
    width: int = 160
    height: int = 16

    def extract_cells(self, frame: BgrImage) -> np.ndarray:
        """Returns the grey levels of each digit cell of the timestamp strip in `frame`, flattened to one row per cell.

        One extra cell is included on each side, because a digit there shows that the strip is mispositioned. Raises
        `InvalidInputError` if the strip extends outside the frame.
        """
        region = frame[self.top : self.top + self.height, self.left : self.left + self.width]
        if region.shape[:2] != (self.height, self.width):
            raise InvalidInputError(
                f"The frame is {frame.shape[1]}x{frame.shape[0]}, which does not hold the timestamp's strip. "
                "Correct --timestampx and --timestampy."
            )
        cell_count = self.width // self.height + 2
        band = frame[self.top : self.top + self.height]
        padded = np.pad(band, ((0, 0), (self.height, self.height), (0, 0)))
        levels = padded[:, self.left : self.left + cell_count * self.height].mean(2, dtype=np.float32)
        return np.asarray(levels.reshape(self.height, cell_count, self.height).swapaxes(0, 1).reshape(cell_count, -1))


@dataclass(frozen=True)
class DigitTemplates:
    """The templates of a timestamp's font, with which a strip's cells are read."""

    templates: np.ndarray
    """One row of grey levels for each digit from 0 to 9."""
    is_left_aligned: bool
    """Whether the number begins in the strip's first cell, whatever its length."""

    @classmethod
    def from_frames(cls, frames: Sequence[tuple[float, np.ndarray]], first_timestamp: str) -> Self:
        """Learns a template of each timestamp digit from `frames`, each given as its time in seconds and its cells.

        `first_timestamp` is the text, in milliseconds, that the first frame shows. The other frames are labelled by
        adding their elapsed time to it. Raises `InvalidInputError` if the strip is too short, or a digit never appears.
        """
        first_time_s, first_cells = frames[0]
        digit_count = len(first_timestamp)
        start_candidates = range(1, len(first_cells) - digit_count)
        if not start_candidates:
            raise InvalidInputError(
                f"The strip has {len(first_cells) - 2} cells, too few for --first. Correct it, or --timestampmaxwidth."
            )
        start_index = max(start_candidates, key=lambda start: first_cells[start : start + digit_count].std(1).min())
        cells_by_digit: list[list[np.ndarray]] = [[] for _ in range(10)]
        for time_s, cells in frames:
            expected_ms = int(first_timestamp) + round(1000 * (time_s - first_time_s))
            earliest_text, latest_text = (
                str(max(expected_ms + error_ms, 0)).zfill(digit_count)
                for error_ms in (-CLOCK_TOLERANCE_MS, CLOCK_TOLERANCE_MS)
            )
            if len(latest_text) != digit_count:
                continue  # the direction in which a longer number grows is unknown
            for position in range(digit_count - 2):  # the last two digits cannot be predicted
                if earliest_text[: position + 1] == latest_text[: position + 1]:
                    cells_by_digit[int(earliest_text[position])].append(cells[start_index + position])
        missing_digits = [str(digit) for digit, cells in enumerate(cells_by_digit) if not cells]
        if missing_digits:
            raise InvalidInputError(
                f"The sample has no reliable example of these digits: {', '.join(missing_digits)}. "
                "Give two seconds of video whose timestamp is past 1000 ms."
            )
        templates = np.array([np.median(cells, 0) for cells in cells_by_digit], np.float32)
        return cls(templates, start_index == 1 and len(start_candidates) > 1)

    @classmethod
    def from_file(cls, path: Path, strip: Strip) -> Self:
        """Loads the timestamp digit templates at `path`. Raises `InvalidInputError` if they do not fit `strip`."""
        with FORMAT.unpack(FORMAT.read(path), str(path)) as (_, arrays):
            templates = validate_array(arrays["templates"], (10, arrays["templates"].size // 10))
            is_left_aligned = bool(arrays["starts_at_left"])
        if templates.shape[1] != strip.height**2:
            raise InvalidInputError(
                f"{path} is for cells {templates.shape[1] ** 0.5:.0f} pixels high. Set --timestampheight to that."
            )
        return cls(templates, is_left_aligned)

    def serialize(self) -> bytes:
        """Returns the digit templates and their alignment as the bytes of an archive, which `from_file` loads."""
        arrays = {"templates": self.templates, "starts_at_left": np.array(self.is_left_aligned)}
        return FORMAT.pack(ArchiveHeader(version=FORMAT.version), arrays)

    def read_number(self, cells: np.ndarray) -> int:
        """Returns the number that `cells` show, or `UNREADABLE` if any digit is uncertain.

        Compression blurs every digit, so each cell takes the nearest template, but only if no other is almost as near.
        """
        blank_template = np.full(self.templates.shape[1], self.templates.min())
        candidates = np.vstack([self.templates, blank_template])  # index 10 is the blank
        # All these distances are squared.
        template_distances = ((candidates[:, None] - candidates) ** 2).sum(2)
        cell_distances = ((cells[:, None] - candidates) ** 2).sum(2)
        nearest_templates = cell_distances.argmin(1)
        nearest_distances = cell_distances.min(1)
        max_distances = MAX_TEMPLATE_DISTANCE**2 * template_distances[nearest_templates, 10]
        digit_mask = (nearest_templates < 10) & (nearest_distances < max_distances)
        digit_indices = np.flatnonzero(digit_mask[1:-1]) + 1
        if not len(digit_indices):
            return UNREADABLE
        has_gap = digit_indices[-1] - digit_indices[0] >= len(digit_indices)
        if has_gap or (self.is_left_aligned and digit_indices[0] > 1):
            return UNREADABLE
        # A number that lacks its first digit still advances at the right rate, and would pass the later checks. So a
        # dim or overexposed digit in an adjacent cell must make the reading fail here.
        adjacent_cells = cells[[digit_indices[0] - 1, digit_indices[-1] + 1]]
        if (_normalize_cells(adjacent_cells) @ _normalize_cells(self.templates).T).max() > MAX_BLANK_CORRELATION:
            return UNREADABLE
        digits = nearest_templates[digit_indices]
        margins = cell_distances[digit_indices] - nearest_distances[digit_indices, None]
        is_ambiguous = (margins < (1 - 2 * MAX_AMBIGUITY) * template_distances[digits]).any()
        has_tie = (margins == 0).sum() > len(digit_indices)
        if is_ambiguous or has_tie:
            return UNREADABLE
        return int("".join(map(str, digits)))


def _normalize_cells(cells: np.ndarray) -> np.ndarray:
    """Normalises each of `cells` for brightness and contrast, without amplifying faint compression artefacts."""
    centred = cells - cells.mean(1, keepdims=True)
    return np.asarray(centred / np.sqrt((centred**2 + NOISE_FLOOR_LEVELS**2).sum(1, keepdims=True)))
