"""The directory that stores a labelling job's results: a description, and an .npz entry for each finished task."""

import io
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from camtuner.core.archives import Arrays
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.locks import acquire_file_lock

FORMAT_VERSION = 1
SIGNATURE_TOLERANCE = 0.02
"""Maximum difference between corresponding confidences in two signatures of the same analytic."""
DESCRIPTION_FILE_NAME = "labels.json"
FRAME_DIRECTORY_NAME = ".camtuner-frames"


class CacheDescription(BaseModel):
    """The content of labels.json, which identifies the job that a cache belongs to. Field names are stored keys."""

    version: int = FORMAT_VERSION
    analytic: str
    """The analytic's display name."""
    categories: tuple[str, ...]
    """The names of the subject category. It is empty for face recognition."""
    footage: tuple[Path, ...]
    test_only: bool
    labelled_by: dict[str, str]
    """The label format of each footage source, by the source's name."""
    fingerprint: str
    """A digest of the images, their labels, the options and the model file."""
    signature: tuple[float, ...] = ()
    """The analytic's top confidences on one image. Only they reveal a change in a user's function or what it loads."""


class LabelCache:
    """Reads and writes the results of a labelling job in one directory, so that the job can be resumed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def read_description(self) -> CacheDescription:
        """Returns the content of labels.json. Raises `InvalidInputError` if it is invalid or of another version."""
        try:
            description = CacheDescription.model_validate_json((self.directory / DESCRIPTION_FILE_NAME).read_bytes())
        except (OSError, ValidationError):
            raise InvalidInputError(
                f"{self.directory} holds no labels. Give the --output of `camtuner estimator label`."
            ) from None
        if description.version != FORMAT_VERSION:
            raise InvalidInputError(f"{self.directory} holds labels of format {description.version}. Upgrade camtuner.")
        return description

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Creates the cache directory if necessary, and locks it against other jobs until the context exits.

        Yields the path of a temporary directory for a video's frames, which is deleted on exit. Raises
        `InvalidInputError` if the directory is unwritable or holds other files, and `CamtunerError` if another job has
        the lock.
        """
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            existing_names = {path.name for path in self.directory.iterdir() if not path.name.startswith(".")}
            lock_descriptor = os.open(self.directory, os.O_RDONLY)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot create the directory {self.directory} ({error.strerror}). Choose another."
            ) from error
        with ExitStack() as stack:
            stack.callback(os.close, lock_descriptor)
            if existing_names and DESCRIPTION_FILE_NAME not in existing_names:
                raise InvalidInputError(f"{self.directory} holds other files. Choose a new directory for --output.")
            if not os.access(self.directory, os.W_OK):
                raise InvalidInputError(f"Cannot write in {self.directory}. Choose another --output.")
            if not acquire_file_lock(lock_descriptor):
                raise CamtunerError(f"Another job is labelling into {self.directory}. Let it finish, or stop it.")
            frame_directory = self.directory / FRAME_DIRECTORY_NAME
            stack.callback(shutil.rmtree, frame_directory, ignore_errors=True)
            yield frame_directory

    def initialize_or_verify(self, description: CacheDescription) -> None:
        """Writes `description` if the cache has no entries, and otherwise verifies that they belong to the same job.

        Raises `InvalidInputError` if the stored fingerprint or signature differs from that of `description`.
        """
        if not any(self.directory.glob("*.npz")):
            write_output_file(self.directory / DESCRIPTION_FILE_NAME, description.model_dump_json(indent=2).encode())
            return
        stored_description = self.read_description()
        if stored_description.fingerprint != description.fingerprint:
            raise InvalidInputError(
                f"{self.directory} holds the labels of other footage, another detector or other options. "
                "Repeat that command to add to it, or choose a new directory for --output."
            )
        confidence_pairs = zip_longest(stored_description.signature, description.signature, fillvalue=0)
        if any(abs(stored - current) > SIGNATURE_TOLERANCE for stored, current in confidence_pairs):
            raise InvalidInputError(
                f"{description.analytic} gives different results than when {self.directory} was created. "
                "Choose a new directory for --output."
            )

    def has_entry(self, name: str) -> bool:
        """Returns whether the result of the task `name` is stored."""
        return (self.directory / f"{name}.npz").exists()

    def list_entry_names(self, prefix: str) -> list[str]:
        """Returns the sorted names of the entries that start with `prefix` and a hyphen."""
        return sorted(path.stem for path in self.directory.glob(f"{prefix}-*.npz"))

    def write_entry(self, name: str, arrays: Arrays) -> None:
        """Writes `arrays`, the result of the labelling task `name`, to NAME.npz in the cache directory."""
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        write_output_file(self.directory / f"{name}.npz", buffer.getvalue())

    def read_entry(self, name: str) -> Arrays:
        """Returns the stored arrays of the task `name`. Raises `InvalidInputError` if the file is unreadable."""
        path = self.directory / f"{name}.npz"
        try:
            with path.open("rb") as file, np.load(file) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile):
            raise InvalidInputError(f"{path} is damaged. Delete it, and repeat `camtuner estimator label`.") from None
