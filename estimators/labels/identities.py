"""Reads the identity of the person in each face image."""

import csv
import unicodedata
from collections import defaultdict
from pathlib import Path

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file
from estimators.labels.text import read_text_file

IDENTITIES_FILE_NAME = "identities.csv"


def read_identities(directory: Path) -> dict[str, list[Path]]:
    """Returns the face image paths of each person, by lower-case identity.

    The identities come from the columns `file` and `identity` of identities.csv. Without that file, each subdirectory
    of `directory` is one person. Raises `InvalidInputError` if there are fewer than two people.
    """
    paths_by_identity = defaultdict(list)
    csv_path = directory / IDENTITIES_FILE_NAME
    if csv_path.is_file():
        for file_name, identity in _read_identity_rows(csv_path):
            normalized_identity = unicodedata.normalize("NFKC", identity).lower()
            paths_by_identity[normalized_identity].append(directory / file_name.replace("\\", "/"))
    else:
        for path in sorted(filter(is_image_file, directory.glob("*/*"))):
            paths_by_identity[path.parent.name.lower()].append(path)
    if len(paths_by_identity) < 2:
        raise InvalidInputError(
            f"{directory} has faces of fewer than two people. "
            f"Give it a directory for each person, or an {IDENTITIES_FILE_NAME}."
        )
    return dict(paths_by_identity)


def _read_identity_rows(csv_path: Path) -> list[tuple[str, str]]:
    """Returns the file name and the identity in each row of a CSV file, delimited by commas, semicolons or tabs.

    Raises `InvalidInputError` if the file is malformed, or lacks the `file` or `identity` heading or a value.
    """
    lines = read_text_file(csv_path).splitlines()
    first_line = next(filter(str.strip, lines), "")
    delimiter = max(",;\t", key=first_line.count)
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise InvalidInputError(
            f"{csv_path} cannot be read ({error}). Look for a quotation mark that is not closed."
        ) from None
    non_empty_rows = [(line_number, row) for line_number, row in enumerate(rows, start=1) if any(row)]
    header = [cell.lower() for cell in non_empty_rows[0][1]] if non_empty_rows else []
    if not {"file", "identity"} <= set(header):
        raise InvalidInputError(f"{csv_path} must start with the headings file and identity. Add that row.")
    identity_rows = []
    for line_number, row in non_empty_rows[1:]:
        cells = dict(zip(header, row, strict=False))
        if not cells.get("file") or not cells.get("identity"):
            raise InvalidInputError(
                f"{csv_path}, line {line_number} lacks its file or its identity. Fill it in, or remove the row."
            )
        identity_rows.append((cells["file"], cells["identity"]))
    return identity_rows
