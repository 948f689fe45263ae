"""The `camtuner audit` command."""

import math
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from camtuner.cli.common import (
    DEFAULT_CONFIG_PATH,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    show_progress_bar,
    validate_positive,
)
from camtuner.cli.detection import (
    DETECTOR_HELP,
    DETR_MODEL_NAME,
    CategoryOption,
    MinConfidenceOption,
    load_detector_model,
    resolve_categories,
    validate_min_confidence,
)
from camtuner.config.camera import CameraConfig
from camtuner.config.loading import load_config
from camtuner.config.schema import Config
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import check_creatable
from camtuner.core.times import format_duration
from estimators.analytics.base import DEFAULT_CONFIDENCE_THRESHOLD

if TYPE_CHECKING:
    from camtuner.tools.audit.blocks import AuditDesign
    from camtuner.tools.audit.report import AuditResult

DEFAULT_PAIR_COUNT = 12
"""The default number of pairs of blocks."""
DEFAULT_FRAMES_PER_BLOCK = 3
"""The default number of frames in each block."""
PLATE_CATEGORY = "plate"


def audit_cameras(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_names: Annotated[
        list[str] | None,
        typer.Option(
            "--camera", metavar="NAME", help="The camera to audit. Repeat the option to audit several at once."
        ),
    ] = None,
    all_cameras: Annotated[bool, typer.Option("--all", help="Audit every camera at once.")] = False,
    model: Annotated[
        str,
        typer.Option(
            "--detector",
            metavar="MODEL",
            help=f"{DETECTOR_HELP} `frigate` needs --hours, and also counts plate reads and recognised faces.",
        ),
    ] = DETR_MODEL_NAME,
    requested_categories: CategoryOption = None,
    min_confidence: MinConfidenceOption = DEFAULT_CONFIDENCE_THRESHOLD,
    pair_count: Annotated[
        int,
        typer.Option(
            "--pairs",
            min=8,
            max=50,
            help="The number of comparisons. Each has one block of frames under your settings and one under the "
            "tuned settings.",
        ),
    ] = DEFAULT_PAIR_COUNT,
    hours: Annotated[
        float | None,
        typer.Option(max=24, callback=validate_positive, help="Wait for motion, for up to this many hours in total."),
    ] = None,
    max_switch_count: Annotated[
        int | None,
        typer.Option(
            "--switches",
            min=17,
            help="The maximum number of switches between the settings. It reduces --pairs if necessary.",
        ),
    ] = None,
    frames_per_block: Annotated[
        int, typer.Option("--frames", min=1, max=10, help="The number of frames in each block.")
    ] = DEFAULT_FRAMES_PER_BLOCK,
    is_placebo: Annotated[
        bool, typer.Option("--placebo", help="Compare your settings with themselves, as a control experiment.")
    ] = False,
    skip_redundant: Annotated[
        bool, typer.Option("--skip-redundant", help="Do not run the detector on the frames that `filter` would drop.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="The random seed for the order of the blocks.")] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--output", metavar="DIR", help="A new directory for the images. [default: audit-TIME]"),
    ] = None,
    assume_yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Test on your own camera whether your detector finds more under the tuned settings. After confirmation, the
    command alternates between your settings and the tuned ones, prints a verdict and writes an HTML report.
    """
    from camtuner.core.clock import StopRequested
    from camtuner.core.identifiers import to_safe_id
    from camtuner.tools.audit.blocks import AuditDesign
    from camtuner.tools.audit.concurrency import run_audits_concurrently
    from camtuner.tools.audit.detection import AuditDetector
    from camtuner.tools.audit.report import FRIGATE_DETECTOR_NAME
    from camtuner.tools.audit.run import Audit
    from camtuner.tools.audit.verdict import MIN_PAIR_COUNT

    config = load_config(config_path)
    output_directory = output_directory or Path(time.strftime("audit-%Y%m%d-%H%M%S"))
    cameras = list(config.cameras) if all_cameras else _select_cameras(config, camera_names)
    check_creatable(output_directory)
    validate_min_confidence(min_confidence)
    if not (assume_yes or sys.stdin.isatty()):
        raise InvalidInputError("An audit changes the camera's settings for a while. Agree to that with --yes.")
    is_frigate = model.lower() == FRIGATE_DETECTOR_NAME
    categories_by_camera = [_choose_categories(camera, model, requested_categories) for camera in cameras]
    for camera, categories in zip(cameras, categories_by_camera, strict=True):
        # A detector that the user chose for the category may find plates, and its boxes are then counted as usual.
        has_plate_detector = bool(requested_categories) and model != DETR_MODEL_NAME and not is_frigate
        if PLATE_CATEGORY in categories and not (has_plate_detector or (is_frigate and config.frigate)):
            raise _create_plate_audit_error(config, camera)
    if is_frigate and not hours:
        raise InvalidInputError(
            "Frigate's objects are counted over time. Say how long with --hours, such as --hours 4."
        )

    detector_name = FRIGATE_DETECTOR_NAME if is_frigate else Path(model).name
    analytic = None if is_frigate else load_detector_model(model, categories_by_camera[0])
    detectors = {
        categories: AuditDetector(detector_name, analytic, categories, min_confidence, skip_redundant=skip_redundant)
        for categories in set(categories_by_camera)
    }
    if max_switch_count:
        pair_count = min(pair_count, (max_switch_count - 1) // 2)
    timeout_s = hours and 3600 * hours
    designs = [AuditDesign(pair_count, frames_per_block, camera.settle_s, is_placebo, timeout_s) for camera in cameras]
    audits = [
        Audit(config, config_path, camera, design, detectors[categories])
        for camera, design, categories in zip(cameras, designs, categories_by_camera, strict=True)
    ]
    for audit in audits:
        audit.check_preconditions()
    prompt = _format_confirmation_prompt(cameras, designs, hours, is_placebo=is_placebo)
    if not (assume_yes or typer.confirm(prompt, err=True)):
        raise CamtunerError("Nothing was changed.")
    with show_progress_bar("Comparing", is_resumable=False) as report_progress:
        run_audits_concurrently(audits, config, config_path, seed, report_progress, partial(print, file=sys.stderr))

    results = []
    error_messages = []
    is_single_camera = len(audits) == 1 and not all_cameras
    for audit in audits:
        report_directory = output_directory if is_single_camera else output_directory / to_safe_id(audit.camera.name)
        stop_cause = audit.collected.stop_cause
        if isinstance(stop_cause, StopRequested | CamtunerError):
            prefix = "" if is_single_camera else f"{audit.camera.name}: "
            error_messages.append(prefix + (str(stop_cause) or "Stopped."))
            if len(audit.collected.pairs) < MIN_PAIR_COUNT:
                continue
        with show_progress_bar("Detecting", is_resumable=False) as report_progress:
            result = audit.evaluate(report_directory, report_progress)
        report_path = report_directory / "index.html" if result.pairs else None
        results.append((result, report_path))
    if not as_json:
        _print_results(results, is_single_camera=is_single_camera)
    elif results:
        rows = [asdict(result) | {"report": report_path and str(report_path)} for result, report_path in results]
        print_json(rows[0] if is_single_camera else rows)
    if error_messages:
        raise CamtunerError("\n".join(error_messages))


def _select_cameras(config: Config, camera_names: list[str] | None) -> list[CameraConfig]:
    """Returns the named cameras without duplicates, or the only configured camera if no name is given."""
    if not camera_names:
        return [config.select_single_camera(None)]
    return [config.select_single_camera(name) for name in dict.fromkeys(camera_names)]


def _choose_categories(camera: CameraConfig, model: str, requested_categories: list[str] | None) -> tuple[str, ...]:
    """Returns the categories to count on `camera`. The default is plate if it is tuned for plates but not people."""
    analytics = {name.lower() for name in camera.analytic_weights}
    if not requested_categories and PLATE_CATEGORY in analytics and "person" not in analytics:
        return (PLATE_CATEGORY,)
    return resolve_categories(model, requested_categories)


def _create_plate_audit_error(config: Config, camera: CameraConfig) -> InvalidInputError:
    """Returns the error for an audit of the plates on `camera` that does not use Frigate."""
    remedy = "Give" if config.frigate else "Add the section `frigate` to the configuration, and give"
    return InvalidInputError(
        f"An audit of plates on '{camera.name}' counts Frigate's reads, because camtuner reads no plate itself. "
        f"{remedy} --detector frigate with --hours. To count a detector's boxes instead, give its --category."
    )


def _format_confirmation_prompt(
    cameras: list[CameraConfig], designs: "list[AuditDesign]", hours: float | None, *, is_placebo: bool
) -> str:
    """Returns the yes/no question that states how long the audit takes and how often it switches the settings."""
    from camtuner.tools.audit.blocks import TUNING_TIMEOUT_S

    names = ", ".join(f"'{camera.name}'" for camera in cameras)
    min_minute_count = math.ceil(max(design.duration_s for design in designs) / 60)
    max_minute_count = math.ceil(max(design.with_exposure_settling().duration_s for design in designs) / 60)
    if hours:
        duration_text = f"up to {hours:g} h"
    elif is_placebo or min_minute_count == max_minute_count:
        duration_text = f"about {min_minute_count} min"
    else:
        duration_text = f"about {min_minute_count} to {max_minute_count} min"
    if is_placebo:
        return f"This keeps {names} on your own settings for {duration_text}. Go on?"
    return (
        f"This tunes {names} for up to {format_duration(TUNING_TIMEOUT_S)}, then switches the settings up to "
        f"{designs[0].max_write_count} times in {duration_text}, which shows in the recordings. Go on?"
    )


def _print_results(results: "list[tuple[AuditResult, Path | None]]", *, is_single_camera: bool) -> None:
    """Prints each audit's summary and, if it has an HTML report, its table and the report's path."""
    for result, report_path in results:
        prefix = "" if is_single_camera else f"{result.camera}: "
        print(prefix + result.summary)
        if not report_path:
            continue
        print_table(result.headings, result.format_rows())
        print(f"It compared {result.comparison_text}.")
        if result.still:
            print(f"There are no labels, so check that the boxes are real: {report_path}")
        else:
            print(f"See {report_path}")
