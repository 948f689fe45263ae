"""The `camtuner check` command."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from camtuner.cli.common import (
    DEFAULT_CONFIG_PATH,
    CameraOption,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
)
from camtuner.core.controls.formatting import format_values
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import check_creatable, write_output_file
from camtuner.tools.check.examine import CameraChecker
from camtuner.tools.check.exercise import ExerciseResult
from camtuner.tools.check.integrations import check_integrations

EXERCISE_PROMPT = (
    "This changes each control a little for some seconds, which shows in the recording, and puts it back. Go on?"
)


def check_installation(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    should_exercise: Annotated[
        bool,
        typer.Option(
            "--exercise",
            help="After confirmation, change each control slightly, check that the image changes, and restore the "
            "control.",
        ),
    ] = False,
    assume_yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation of --exercise.")] = False,
    bundle_path: Annotated[
        Path | None,
        typer.Option(
            "--bundle",
            metavar="FILE",
            help="Save the camera's requests and replies for a bug report, without private data.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Test the configuration, each camera, the estimator, MQTT and Frigate. The command also reports a shutter limit
    that can blur moving subjects, plates or faces with too few pixels, an exposure mode that excludes a control, and
    MQTT topics that the broker denies.

    Nothing is written to a camera unless you give --exercise.
    """

    def print_exercise_result(name: str, outcome: ExerciseResult) -> None:
        """Prints a line with the camera's `name`, one control's old and test values, the outcome and its delay."""
        values = [str(value) for value in (outcome.old, outcome.new) if value is not None]
        change = f"{outcome.control} {' -> '.join(values)}".rstrip()
        delay_text = f" within {max(outcome.delay_s, 0.1):g} s" if outcome.delay_s is not None else ""
        print(f"{name}: {change}: {outcome.result}{delay_text}.", file=log_stream, flush=True)

    log_stream = sys.stderr if as_json else sys.stdout
    if bundle_path:
        check_creatable(bundle_path, "--bundle")
    if should_exercise and not assume_yes:
        if not sys.stdin.isatty():
            raise InvalidInputError("--exercise writes to the camera, and there is no terminal to ask on. Add --yes.")
        if not typer.confirm(EXERCISE_PROMPT, err=True):
            raise CamtunerError("Nothing was changed.")
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    checker = CameraChecker(config_path, camera_name)
    try:
        results = checker.check_cameras(print_exercise_result if should_exercise else None)
    except KeyboardInterrupt:
        message = "Stopped."
        if should_exercise:
            message += " `camtuner status` shows whether your settings are back."
        print(message, file=sys.stderr)
        raise
    finally:
        if bundle_path:
            write_output_file(bundle_path, json.dumps(checker.build_bundle(), indent=1).encode())
            print(f"Wrote {bundle_path}. Look through it before you send it.", file=log_stream)
    if as_json:
        print_json(results)
    else:
        successful_results = [result for result in results if not result["problem"]]
        _print_results(successful_results, was_exercised=should_exercise)
        for result in results:
            for message in result["sun_hours"]:
                print(f"{result['camera']}: {message}")

    notes, integration_errors = check_integrations(checker.config, config_path, checker.cameras)
    for note in notes:
        print(note, file=log_stream)
    camera_errors = [f"{result['camera']}: {result['problem']}" for result in results if result["problem"]]
    if error_messages := camera_errors + integration_errors:
        raise CamtunerError("\n".join(error_messages))


def _print_results(results: list[dict[str, Any]], *, was_exercised: bool) -> None:
    """Prints a table of the cameras that passed the check, followed by any advice for each."""
    if not results:
        return
    rows = (
        (
            result["camera"],
            result["model"],
            result["firmware"],
            format_values(result["settings"]),
            result["frame"],
            result["quality"],
        )
        for result in results
    )
    print_table(("Camera", "Model", "Firmware", "Settings", "Frame", "Quality"), rows)
    print("Quality is the estimator's, from 0 to 200.")
    if was_exercised:
        print("Your settings are back. A shutter or gain limit shows only in the dark, and defog only in haze.")
    for result in results:
        if result["advice"]:
            print(f"{result['camera']}: {result['advice']}")
        for reason in dict.fromkeys(result["untunable"].values()):
            print(f"{result['camera']}: {reason}")
        for size in result["subject_sizes"]:
            print(f"{result['camera']}: {size['message']}")
