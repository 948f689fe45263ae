"""Reads label files as text, and as rows of numbers."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from camtuner.core.errors import InvalidInputError

MAX_FILE_SIZE_MB = 1000


def read_text_file(path: Path) -> str:
    """Returns the file's text. Raises `InvalidInputError` if it is unreadable, too large, or not UTF-8 text."""
    try:
        if path.stat().st_size > MAX_FILE_SIZE_MB * 10**6:
            raise InvalidInputError(f"{path} is over {MAX_FILE_SIZE_MB} MB. Keep the labels of a few thousand images.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path} ({error.strerror}). Check the path.") from error
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise InvalidInputError(f"{path} is not text in UTF-8. Save it as UTF-8.")
    return text


def iter_numeric_rows(path: Path, row_format: str) -> Iterator[tuple[str, list[float]]]:
    """Yields the location ("FILE, line N") and the numbers of each row in a text file.

    Spaces, tabs, commas and semicolons are all delimiters. Comments after `#`, and a non-numeric first row (a header),
    are skipped. A malformed row raises `InvalidInputError`, with `row_format` describing the expected columns.
    """
    is_first_row = True
    for line_number, line in enumerate(read_text_file(path).splitlines(), start=1):
        cells = [cell for cell in re.split(r'[\s,;"]+', line.partition("#")[0]) if cell]
        if not cells:
            continue
        is_header = is_first_row and not any(cell[0].isdigit() for cell in cells)
        is_first_row = False
        if is_header:
            continue
        location = f"{path}, line {line_number}"
        if re.search(r"\d,\d", line) and re.search(r"\d[\s;]+[-\d]", line.replace('"', "")):
            raise InvalidInputError(f"{location} has decimal commas. Write its numbers with points.")
        if re.search(r"(^|[,;])\s*[,;]\s*[-\d]", line):
            raise InvalidInputError(f"{location} has an empty cell. Each row is: {row_format}.")
        try:
            values = [float(cell) for cell in cells]
        except ValueError:
            values = [np.nan]
        if not np.isfinite(values).all():
            raise InvalidInputError(f"{location} is not a row of numbers. Each row is: {row_format}.")
        yield location, values


def read_class_names(path: Path) -> list[str]:
    """Returns the lower-case class names in a file that has one on each line. Blank lines are skipped."""
    return [line.strip().lower() for line in read_text_file(path).splitlines() if line.strip()]
