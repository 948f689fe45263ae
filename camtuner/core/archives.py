"""The container of every stored format: a NumPy `.npz` archive with a JSON header, read without pickle."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict

from camtuner.core.errors import InvalidInputError

Arrays = Mapping[str, np.ndarray]
CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    ValueError,
    TypeError,
    EOFError,
    MemoryError,
    RuntimeError,
)


class ArchiveHeader(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    version: int


HeaderT = TypeVar("HeaderT", bound=ArchiveHeader)


@dataclass(frozen=True)
class ArchiveFormat(Generic[HeaderT]):
    """Reads and writes one kind of file, and checks its version and size."""

    name: str
    header_type: type[HeaderT]
    version: int
    max_size_mb: int
    """The limit on the size of the file, and on the size of its uncompressed contents."""
    remedy: str
    """The sentence that ends each error message, and tells the user what to do."""

    def pack(self, header: HeaderT, arrays: Arrays) -> bytes:
        """Returns the bytes of a compressed archive that contains `header` and `arrays`."""
        buffer = io.BytesIO()
        header_json = np.bytes_(header.model_dump_json().encode())
        np.savez_compressed(buffer, allow_pickle=False, header=header_json, **arrays)
        return buffer.getvalue()

    def read(self, path: Path) -> bytes:
        """Returns the bytes of the file. Raises `InvalidInputError` if it is unreadable or too large."""
        try:
            self._check_size(path.stat().st_size, str(path))
            return path.read_bytes()
        except OSError as error:
            raise InvalidInputError(f"Cannot read {path} ({error.strerror}). {self.remedy}") from error

    @contextmanager
    def unpack(self, data: bytes, source: str) -> Iterator[tuple[HeaderT, Arrays]]:
        """Yields the header and the arrays of the archive `data`. `source` names the file in error messages.

        Raises `InvalidInputError` if the archive is corrupt, too large or of a newer version. A `ValueError` or
        `KeyError` that the `with` block raises is reported as corruption too.
        """
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                self._check_size(sum(member.file_size for member in archive.infolist()), source)
            with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
                header_json = arrays["header"].item()
                if ArchiveHeader.model_validate_json(header_json).version > self.version:
                    raise InvalidInputError(f"{source} was written by a newer camtuner. Upgrade this one.")
                yield self.header_type.model_validate_json(header_json), arrays
        except CORRUPTION_ERRORS as error:
            raise InvalidInputError(f"{source} is not a whole {self.name} file. {self.remedy}") from error

    def _check_size(self, size_bytes: int, source: str) -> None:
        """Raises `InvalidInputError` if `size_bytes` exceeds `max_size_mb`."""
        if size_bytes > self.max_size_mb << 20:
            raise InvalidInputError(f"{source} holds over {self.max_size_mb} MB. {self.remedy}")


def validate_array(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns `array` as float32. Raises `ValueError`, for `unpack` to report, unless it is finite and has `shape`."""
    values = array.astype(np.float32, copy=False)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f"expected finite values of shape {shape}, got shape {values.shape}")
    return values
