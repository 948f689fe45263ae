"""Options, input parsing and output formatting that the commands share."""

import json
import math
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from camtuner.core.addresses import normalize_nats_url
from camtuner.core.controls.formatting import format_change
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.events import JournalEntry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from camtuner.core.nats_stream import Broker

DEFAULT_CONFIG_PATH = Path("/etc/camtuner/camtuner.yaml")
PIPED_TABLE_WIDTH = 240
"""The maximum width of a table, in characters, when stdout is not a terminal."""
MAX_ALARM_S = 10**9
"""The maximum delay that is passed to `signal.setitimer`, which overflows on very large values."""

ConfigOption = Annotated[
    Path, typer.Option("--config", "-c", envvar="CAMTUNER_CONFIG", metavar="FILE", help="The configuration file.")
]
CameraOption = Annotated[
    str | None,
    typer.Option(
        "--camera",
        metavar="NAME",
        help="Select one camera by name. Without this option, most commands cover every camera.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FrigateUserOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="The user name, if Frigate needs a login. The password can be given in the environment variable "
        "FRIGATE_PASSWORD.",
    ),
]
NatsOption = Annotated[str | None, typer.Option(metavar="URL", help="Publish the frames to this NATS server.")]
NatsUsernameOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The user name for NATS. The password is read from the environment variable NATS_PASSWORD."
    ),
]


def create_group_class(default_command: str) -> type[TyperGroup]:
    """Returns a command group class that runs `default_command` when the first argument is not a subcommand."""

    class DefaultCommandGroup(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            """Parses `args`, after prepending `default_command` unless they start with a subcommand or `--help`."""
            if args and args[0] not in (*self.commands, "--help"):
                args = [default_command, *args]
            return super().parse_args(ctx, args)

    return DefaultCommandGroup


def create_nats_broker(url: str | None, username: str | None) -> "Broker | None":
    """Returns a `Broker` (address and login, not yet connected) for the NATS server at `url`, or None without `url`.

    With `username`, the password is read from `NATS_PASSWORD`, and `InvalidInputError` is raised if that is not set.
    """
    from camtuner.core.nats_stream import Broker

    password = read_password_variable("NATS_PASSWORD", "--nats-username") if username else None
    return Broker(normalize_nats_url(url), username, password) if url else None


def validate_positive(value: float | None) -> float | None:
    """Returns `value` if it is None, or finite and above 0. Raises `typer.BadParameter` otherwise."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("give a number above 0.")
    return value


@contextmanager
def run_until_stopped(duration_s: float | None = None) -> Iterator[None]:
    """Ends the `with` block, without an exception, on Ctrl-C, on SIGTERM or after `duration_s`."""
    for signal_number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, min(duration_s or 0, MAX_ALARM_S))
        yield
    signal.setitimer(signal.ITIMER_REAL, 0)


def read_password_variable(variable_name: str, option_name: str) -> str:
    """Returns the password in the environment variable `variable_name`.

    If that is unset or empty, raises an `InvalidInputError` that names the command-line option `option_name`.
    """
    if password := os.environ.get(variable_name):
        return password
    # The message omits `variable_name`, because users pass the password itself by mistake.
    raise InvalidInputError(
        f"{option_name} needs a password in an environment variable that is not set. See --help, and export it."
    )


def wait_for_stop() -> None:
    """Blocks until Ctrl-C or SIGTERM."""
    with run_until_stopped():
        while True:
            time.sleep(1)


def save_plot_beside(output_path: Path, figure: "Figure") -> Path:
    """Saves `figure` at `output_path` with `.png` appended, and returns that path. Raises `CamtunerError` if the write
    fails.
    """
    plot_path = output_path.with_name(f"{output_path.name}.png")
    try:
        figure.savefig(plot_path, dpi=100)
    except OSError as error:
        raise CamtunerError(
            f"{output_path} is complete, but {plot_path} cannot be written ({error.strerror})."
        ) from error
    return plot_path


@contextmanager
def show_progress_bar(description: str, *, is_resumable: bool = True) -> Iterator[Callable[[float, float], None]]:
    """Shows a progress bar on stderr, and yields a callback that takes the completed and the total amount of work.

    If stderr is not a terminal, a line is printed for every 10% instead. Ctrl-C raises `CamtunerError`, whose
    message mentions the checkpoint if `is_resumable`.
    """
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, emoji=False)
    printed_deciles: set[int] = set()
    with Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(escape(description), total=None)

        def report_progress(completed: float, total: float) -> None:
            """Updates the progress bar to `completed` of `total`. Without a terminal, prints a line at each new 10%."""
            bar.update(task, completed=completed, total=total)
            if not bar.disable:
                return
            decile = min(int(10 * completed / total), 10)
            if decile not in printed_deciles:
                printed_deciles.add(decile)
                console.print(f"{description}: {10 * decile}%")

        try:
            yield report_progress
        except KeyboardInterrupt:
            message = "Stopped."
            if is_resumable:
                message += " The same command goes on from its last checkpoint."
            raise CamtunerError(message) from None


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints `rows` under `headings` to stdout as aligned columns of text, wrapping cells that are too wide."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_TABLE_WIDTH
    console.print(table)


def print_json(value: object) -> None:
    """Prints `value` to stdout as indented JSON."""
    print(json.dumps(value, indent=2))


def to_local_datetime(timestamp_s: float) -> datetime:
    """Converts a Unix timestamp to an aware datetime in the local time zone, rounded to whole seconds."""
    return datetime.fromtimestamp(round(timestamp_s)).astimezone()


def format_journal_entry(entry: JournalEntry) -> str:
    """Formats a journal entry as one log line: local time, camera, event kind, changed settings and reason."""
    event = entry.event
    description = f"{event.kind} {format_change(event.old, event.new)}".strip()
    return f"{to_local_datetime(entry.at_s):%H:%M:%S} {entry.camera}: {description}. {event.reason}"


def parse_past_timestamp_s(text: str) -> float:
    """Parses an ISO date and time to a Unix timestamp. The time is local unless `text` has a UTC offset.

    Raises `InvalidInputError` if `text` is malformed, ambiguous because of daylight saving time, or in the future.
    """
    text = " ".join(text.upper().split()).replace("UTC", "Z").replace(" Z", "Z")
    format_error = InvalidInputError(
        f"'{text[:40]}' is not a date with a time. Give one like '2026-03-31 22:15', with Z for UTC."
    )
    if len(text) <= len("2026-03-31"):
        raise format_error
    try:
        parsed = datetime.fromisoformat(text)
        timestamp_s = parsed.replace(fold=0).timestamp()
        folded_timestamp_s = parsed.replace(fold=1).timestamp()
    except (ValueError, OverflowError, OSError):
        raise format_error from None
    if timestamp_s < 0:
        raise format_error
    if timestamp_s != folded_timestamp_s:
        raise InvalidInputError(
            f"The clocks changed around {text}, so it is ambiguous. Add its offset, such as +01:00."
        )
    if timestamp_s > time.time() + 60:
        raise InvalidInputError(f"{text} is in the future. Check the date, or add its offset, such as +01:00.")
    return timestamp_s
