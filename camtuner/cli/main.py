"""The entry point of the `camtuner` command."""

import gc
import io
import os
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer
from typer.core import TyperGroup

# These must be set before the libraries load. All arrays are small, so a thread pool would only spin and use memory.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# FFmpeg and OpenCV would print their own errors about a bad file, ahead of camtuner's error message.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")

from camtuner.core.errors import CamtunerError

COMMANDS = {
    "demo": "camtuner.cli.demo:run_demo",
    "discover": "camtuner.cli.discover:list_discovered_cameras",
    "init": "camtuner.cli.init:initialize_config",
    "check": "camtuner.cli.check:check_installation",
    "run": "camtuner.cli.tuning:run_daemon",
    "add-on": "camtuner.cli.add_on:run_add_on",
    "status": "camtuner.cli.status:show_status",
    "report": "camtuner.cli.report:show_report",
    "recommend": "camtuner.cli.recommend:show_recommendations",
    "history": "camtuner.cli.history:show_history",
    "audit": "camtuner.cli.audit:audit_cameras",
    "pause": "camtuner.cli.baseline:pause_tuning",
    "resume": "camtuner.cli.baseline:resume_tuning",
    "lock": "camtuner.cli.baseline:lock_control",
    "unlock": "camtuner.cli.baseline:unlock_control",
    "keep": "camtuner.cli.baseline:keep_settings",
    "restore": "camtuner.cli.baseline:restore_settings",
    "resolve": "camtuner.cli.baseline:resolve_ambiguous_settings",
    "enhance": "camtuner.cli.enhance:enhance_footage",
    "pretrain": "camtuner.cli.pretrain:pretrain_on_footage",
    "bench": "camtuner.cli.bench:benchmark_tuning",
    "settings": "camtuner.cli.baseline:settings_app",
    "qtable": "camtuner.cli.qtable:app",
    "estimator": "camtuner.cli.estimator:app",
    "vc": "camtuner.cli.vc:app",
    "filter": "camtuner.cli.filter:app",
    "detector": "camtuner.cli.detector:app",
    "steer": "camtuner.cli.steer:steer_camera",
    "scan": "camtuner.cli.scan:app",
}
"""The function or Typer application of each command as `module:attribute`, in the order that `--help` lists them."""


class _OrderedGroup(TyperGroup):
    """Lists the commands in the order of `COMMANDS`, each with the first sentence of its help."""

    def list_commands(self, ctx: object) -> list[str]:
        """Returns the registered commands' names in the order of `COMMANDS`.

        It also sets each command's `short_help` to the first sentence of its help.
        """
        for command in self.commands.values():
            # An explicit `short_help` is wrapped, whereas the default one is truncated.
            help_line = " ".join((command.help or "").split())
            first_sentence = help_line.partition(". ")[0]
            command.short_help = first_sentence.rstrip(".") + "."
        return [name for name in COMMANDS if name in self.commands]


def _print_version(is_requested: bool) -> None:
    """Handles `--version`: prints camtuner's version and exits if `is_requested`, and otherwise does nothing."""
    if is_requested:
        # At module level, this import would add a tenth to every command's start-up time.
        from importlib.metadata import version

        print(f"camtuner {version('camtuner')}")
        raise typer.Exit


def _define_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def create_cli_app(command_name: str) -> typer.Typer:
    """Builds the Typer application with only the command `command_name`, or with all commands if that is not one.

    The other commands' modules are not imported, which keeps the daemon's memory use low.
    """
    app = typer.Typer(
        help="Tune the image and exposure settings of IP cameras for video analytics. Begin with `demo` or "
        "`init`. The last four commands are companions, which tuning does not need.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # They can print local variables, which may contain a password.
        rich_markup_mode=None,
        cls=_OrderedGroup,
        callback=_define_global_options,  # Without a callback, Typer makes a single command the whole program.
    )
    names = [command_name] if command_name in COMMANDS else list(COMMANDS)
    for name in names:
        command = resolve_name(COMMANDS[name])
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main() -> None:
    """Runs the command in `sys.argv`. A `CamtunerError` is printed to stderr and determines the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may not cover a camera's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Imports create long-lived objects. Collecting them, now and at exit, would take a fifth of a short command.
        gc.disable()
        command_name = "".join(sys.argv[1:2])
        app = create_cli_app(command_name)
        gc.freeze()
        gc.enable()
        app(prog_name="camtuner")
    except CamtunerError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
