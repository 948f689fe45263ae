"""The `camtuner bench` command."""

from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import JsonOption, print_json, print_table, show_progress_bar
from camtuner.cli.detection import (
    DEFAULT_WORKER_COUNT,
    DETECTOR_HELP,
    DETR_MODEL_NAME,
    CategoryOption,
    LabelsOption,
    WorkerCountOption,
    create_labelling_request,
)
from camtuner.cli.traffic import FacesOption, PlateRegionOption, PlatesOption, create_carrier_source
from camtuner.core.errors import InvalidInputError, require_extra
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS, resolve_model_path

MAX_DAY_COUNT = 1000
MAX_FRAME_COUNT = 200


def benchmark_tuning(
    footage_paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FOOTAGE",
            help="Videos, or directories of images. With --plates or --faces, they are optional backgrounds.",
        ),
    ] = None,
    detector: Annotated[
        str | None, typer.Option(metavar="MODEL", help=f"{DETECTOR_HELP} [default: {DETR_MODEL_NAME}]")
    ] = None,
    has_plates: PlatesOption = False,
    plate_region: PlateRegionOption = None,
    reader_path: Annotated[
        Path | None,
        typer.Option(
            "--reader", metavar="FILE", help="Read the plates with this ONNX model. [default: the shipped one]"
        ),
    ] = None,
    face_directory: FacesOption = None,
    output_directory: Annotated[
        Path, typer.Option("--output", metavar="DIR", help="The directory for the report and the cache.")
    ] = Path("bench"),
    requested_categories: CategoryOption = None,
    labels_path: LabelsOption = None,
    analytics: Annotated[
        str | None, typer.Option(metavar="NAME", help="The estimator to tune with. [default: the category's]")
    ] = None,
    size_px: Annotated[
        int | None,
        typer.Option(
            "--size", metavar="PX", help="Resize the detector's input so that its long side has this many pixels."
        ),
    ] = None,
    min_confidence: Annotated[
        float, typer.Option("--confident", help="The minimum confidence for a detection to count as found or false.")
    ] = 0.6,
    use_sensor_file_names: Annotated[
        bool, typer.Option("--sensor", help="Name the output files `sensor.*` instead of `bench.*`.")
    ] = False,
    is_quick: Annotated[
        bool, typer.Option("--quick", help="Simulate two days with few frames, for a rough result in minutes.")
    ] = False,
    day_count: Annotated[
        int | None,
        typer.Option(
            "--days",
            min=2,
            max=MAX_DAY_COUNT,
            help="Days to simulate, each with its own camera. [default: 6; plates and faces: 8]",
        ),
    ] = None,
    skipped_camera_count: Annotated[
        int,
        typer.Option("--skip-cameras", min=0, max=MAX_DAY_COUNT, help="Leave out this many of the simulated cameras."),
    ] = 0,
    scored_frame_count: Annotated[
        int | None,
        typer.Option(
            "--frames",
            min=1,
            max=MAX_FRAME_COUNT,
            help="Frames to score in each lighting condition. [default: 16; plates and faces: 6]",
        ),
    ] = None,
    method_names: Annotated[
        list[str] | None,
        typer.Option(
            "--only",
            metavar="NAME",
            help="Compare with this method instead of the default set. Repeat the option for several.",
        ),
    ] = None,
    is_held_out: Annotated[
        bool, typer.Option("--held-out", help="Use only the images that `estimator label` holds out of training.")
    ] = False,
    interval_s: Annotated[
        float | None,
        typer.Option(
            "--interval",
            metavar="S",
            help="Poll at this interval in seconds all day, even in steady lighting. This is slow.",
        ),
    ] = None,
    worker_count: WorkerCountOption = DEFAULT_WORKER_COUNT,
    as_json: JsonOption = False,
) -> None:
    """Compare camtuner with other tuning methods on simulated cameras. The command prints tables of scores and writes
    an HTML report. If it is interrupted, run it again to continue.
    """
    if interval_s is not None and not 1 <= interval_s <= 300:
        raise InvalidInputError("Give an --interval from 1 to 300 seconds.")
    footage = footage_paths or []
    carriers = create_carrier_source(has_plates, plate_region, face_directory)
    if not (footage or carriers):
        raise InvalidInputError("There is nothing to simulate. Give FOOTAGE, --plates or --faces.")
    if reader_path and not has_plates:
        raise InvalidInputError("--reader is the model that reads plates. Add --plates.")
    if carriers and (detector or requested_categories or labels_path or size_px or is_held_out):
        raise InvalidInputError(
            "--plates and --faces run no detector. Leave out --detector, --category, --labels, --size and --held-out."
        )
    with require_extra("bench"):
        from camtuner.tools.bench.input_checks import RecognitionRequest
        from camtuner.tools.bench.output import BENCH_FILE_NAMES, SENSOR_FILE_NAMES
        from camtuner.tools.bench.run import BenchRequest, run_bench
        from camtuner.tools.bench.run_size import FULL_RUN_SIZE, QUICK_RUN_SIZE, RECOGNITION_RUN_SIZE
        from camtuner.tools.bench.summary import serialize_summaries
        from camtuner.tools.bench.tables import COLUMNS_BY_TABLE, describe_fixed_limit_leads, format_table
        from estimators.training.labelling.job import LabellingRequest

        detection: LabellingRequest | RecognitionRequest
        categories: tuple[str, ...]
        if carriers:
            detection = RecognitionRequest(carriers, tuple(footage), reader_path)
            categories = (carriers.subject,)
        else:
            sizes_px = [] if size_px is None else [size_px]
            detection = create_labelling_request(
                footage, detector or DETR_MODEL_NAME, requested_categories, labels_path, sizes_px, min_confidence
            )
            categories = detection.categories
        estimator_name = analytics or next((name for name in categories if name in SHIPPED_MODEL_PATHS), None)
        if not estimator_name:
            raise InvalidInputError(f"No estimator is shipped for {categories[0]}. Name one with --analytics.")
        full_run_size = RECOGNITION_RUN_SIZE if carriers else FULL_RUN_SIZE
        quick_run_size = QUICK_RUN_SIZE._replace(max_days_per_camera=full_run_size.max_days_per_camera)
        run_size = quick_run_size if is_quick else full_run_size
        run_size = run_size._replace(
            days=day_count or max(run_size.days, len(footage)),
            scored_frames=scored_frame_count or run_size.scored_frames,
            skipped_cameras=skipped_camera_count,
        )
        if run_size.days < len(footage):
            raise InvalidInputError(f"Each day shows one footage. Give --days of {len(footage)} or more.")
        request = BenchRequest(
            detection=detection,
            is_held_out=is_held_out,
            estimator_path=resolve_model_path(estimator_name).absolute(),
            size=run_size,
            interval_s=interval_s,
            method_names=[name.strip().lower() for name in method_names or ()],
            output_directory=output_directory,
            file_names=SENSOR_FILE_NAMES if use_sensor_file_names else BENCH_FILE_NAMES,
        )
        summaries = run_bench(request, worker_count, show_progress_bar)

    if as_json:
        print_json(serialize_summaries(summaries))
        return
    for columns in COLUMNS_BY_TABLE.values():
        print_table(*format_table(columns, summaries, request.score_name))
        print()
    if lead_description := describe_fixed_limit_leads(summaries):
        print(lead_description)
    report_path = output_directory / request.file_names.report
    print(f"The light and the controls were simulated. The report is {report_path}.")
