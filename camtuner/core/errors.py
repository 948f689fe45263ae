"""Failures that a user can act on. Each message gives the cause and the remedy, and is shown without a traceback."""

import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CamtunerError(Exception):
    """The base class of errors whose message is written for the user."""

    exit_status = 1


class InvalidInputError(CamtunerError):
    """A mistake in a command, a configuration or a file that the user supplied."""

    exit_status = 2


def summarize_error(error: BaseException) -> str:
    """Returns the type and first line of a library's `error`, shortened for quoting in a message."""
    line = str(error).strip().partition("\n")[0]
    return textwrap.shorten(f"{type(error).__name__}: {line}", 300).rstrip(".: ")


def as_camtuner_error(error: Exception) -> CamtunerError:
    """Returns `error` if it is a `CamtunerError`, or else a bug report with its type and source line.

    The text of an unexpected error is omitted, because it could contain a password.
    """
    if isinstance(error, CamtunerError):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    return CamtunerError(f"camtuner has a fault ({location}). Please report it.")


def get_error_origin(error: BaseException) -> tuple[object, ...]:
    """Returns a key that is equal for two errors with the same cause, whatever values their messages contain.

    It has the type and the raising source line of `error`, and of each exception that led to it.
    """
    if error.__traceback__ is None:  # The error was created, but never raised.
        return type(error), str(error)
    frame, line_number = list(traceback.walk_tb(error.__traceback__))[-1]
    underlying_origin = get_error_origin(error.__context__) if error.__context__ else ()
    return type(error), frame.f_code.co_filename, line_number, *underlying_origin


@contextmanager
def require_extra(extra: str = "train") -> Iterator[None]:
    """Turns a failed import in the `with` block into a message that tells the user to install the pip `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = "ray" if error.name == "ray" else extra
        raise CamtunerError(f"This needs {error.name}. In the checkout, run `pip install '.[{extra}]'`.") from None
