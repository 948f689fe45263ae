"""The `camtuner scan` commands, which find scene events in recorded video.

The long options have the names of SNVA's, where those apply.
"""

import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from camtuner.cli.common import JsonOption, create_group_class, print_json, print_table, show_progress_bar
from camtuner.cli.detection import DEFAULT_WORKER_COUNT, RayOption
from camtuner.cli.scan_options import (
    BatchSizeOption,
    CropHeightOption,
    CropOption,
    CropWidthOption,
    CropXOption,
    CropYOption,
    DeinterlaceOption,
    ModelOption,
    ProcessCountOption,
    TimestampHeightOption,
    TimestampWidthOption,
    TimestampXOption,
    TimestampYOption,
    VideosArgument,
    create_timestamp_strip,
    load_classifier_model,
)
from camtuner.core.errors import CamtunerError, InvalidInputError, require_extra
from camtuner.core.files import check_creatable
from camtuner.core.imaging.footage import Footage

app = typer.Typer(
    help="Find scene events, such as work zones, in recorded video.",
    cls=create_group_class(default_command="run"),
    no_args_is_help=True,
    epilog="`camtuner scan run --help` lists the options of a scan.",
)
BooleanText = Literal["true", "false"]
DEFAULT_CROP_X_PX = 2
DEFAULT_CROP_Y_PX = 0
DEFAULT_CROP_WIDTH_PX = 474
DEFAULT_CROP_HEIGHT_PX = 320
DEFAULT_TIMESTAMP_X_PX = 25
DEFAULT_TIMESTAMP_Y_PX = 340
DEFAULT_TIMESTAMP_WIDTH_PX = 160
DEFAULT_TIMESTAMP_HEIGHT_PX = 16
DEFAULT_TRAINING_STEP_COUNT = 200
_print_message = partial(print, file=sys.stderr)


@app.command("run")
def run_event_scan(
    videos: VideosArgument = None,
    output_directory: Annotated[
        Path, typer.Option("--output", "--outputpath", "-o", metavar="DIR", help="The directory for the reports.")
    ] = Path("reports"),
    input_path: Annotated[Path | None, typer.Option("--inputpath", metavar="PATH", help="The same as VIDEO.")] = None,
    model_path: ModelOption = None,
    processor_mode: Annotated[
        Literal["workzone", "weather"] | None,
        typer.Option(
            "--processormode",
            case_sensitive=False,
            help="weather reports every run of a class. [default: chosen by the model's classes]",
        ),
    ] = None,
    should_smooth: Annotated[
        bool, typer.Option("--smoothprobs", help="Find events on smoothed probabilities.")
    ] = False,
    smoothing_factor: Annotated[
        int, typer.Option("--smoothingfactor", min=1, max=1000, help="Half the smoothing window, in frames.")
    ] = 16,
    should_binarize: Annotated[
        bool, typer.Option("--binarizeprobs", help="Add columns with the probabilities as 0 or 1.")
    ] = False,
    write_event_reports: Annotated[
        BooleanText, typer.Option("--writeeventreports", case_sensitive=False, help="Write a row for each event.")
    ] = "true",
    write_inference_reports: Annotated[
        BooleanText, typer.Option("--writeinferencereports", case_sensitive=False, help="Write a row for each frame.")
    ] = "false",
    should_extract_timestamps: Annotated[bool, typer.Option("--extracttimestamps", help="Needs --digits.")] = False,
    digits_path: Annotated[
        Path | None, typer.Option("--digits", metavar="FILE", help="Read timestamps with this file from `scan digits`.")
    ] = None,
    timestamp_x_px: TimestampXOption = DEFAULT_TIMESTAMP_X_PX,
    timestamp_y_px: TimestampYOption = DEFAULT_TIMESTAMP_Y_PX,
    timestamp_width_px: TimestampWidthOption = DEFAULT_TIMESTAMP_WIDTH_PX,
    timestamp_height_px: TimestampHeightOption = DEFAULT_TIMESTAMP_HEIGHT_PX,
    should_crop: CropOption = False,
    crop_x_px: CropXOption = DEFAULT_CROP_X_PX,
    crop_y_px: CropYOption = DEFAULT_CROP_Y_PX,
    crop_width_px: CropWidthOption = DEFAULT_CROP_WIDTH_PX,
    crop_height_px: CropHeightOption = DEFAULT_CROP_HEIGHT_PX,
    should_deinterlace: DeinterlaceOption = False,
    should_classify_every_frame: Annotated[
        bool, typer.Option("--everyframe", help="Run the network on every frame, instead of interpolating. Slower.")
    ] = False,
    batch_size: BatchSizeOption = 4,
    process_count: ProcessCountOption = DEFAULT_WORKER_COUNT,
    ray_address: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Classify each video's frames, and write the scene events as CSV. Prints a row for each video, and exits with an
    error if any failed. A rerun skips completed videos. The word `run` may be left out.
    """
    from camtuner.companions.scan.reporting import scan_and_write_reports
    from estimators.companions.scan.digits import DigitTemplates
    from estimators.companions.scan.events import WORK_ZONE_CLASSES
    from estimators.companions.scan.reports import ReportWriter
    from estimators.companions.scan.scanning import Framing
    from estimators.companions.scan.videos import find_videos

    input_paths = list(videos or ())
    if input_path:
        input_paths.append(input_path)
    video_paths = find_videos(input_paths)
    if not video_paths:
        raise InvalidInputError("Name the videos to scan, or a directory of them.")
    if should_extract_timestamps and not digits_path:
        raise InvalidInputError(
            "Timestamps are read by templates of their font. Learn them with `scan digits`, and give --digits."
        )
    serialized_model, class_names = load_classifier_model(model_path)
    has_work_zone_classes = bool(WORK_ZONE_CLASSES & set(class_names))
    if processor_mode == "workzone" and not has_work_zone_classes:
        raise InvalidInputError(
            f"The model has none of {', '.join(sorted(WORK_ZONE_CLASSES))}. Use --processormode weather."
        )
    strip = create_timestamp_strip(timestamp_x_px, timestamp_y_px, timestamp_width_px, timestamp_height_px)
    strip_and_templates = (strip, DigitTemplates.from_file(digits_path, strip)) if digits_path else None
    crop_box = (crop_x_px, crop_y_px, crop_width_px, crop_height_px) if should_crop else None
    framing = Framing(crop_box, should_deinterlace)
    default_mode = "workzone" if has_work_zone_classes else "weather"
    mode = processor_mode or default_mode
    smoothing = smoothing_factor if should_smooth else 1
    reports = ReportWriter(
        output_directory,
        mode,
        class_names,
        smoothing,
        should_binarize,
        write_event_reports == "true",
        write_inference_reports == "true",
    )
    rows_by_path = scan_and_write_reports(
        video_paths,
        serialized_model,
        framing,
        strip_and_templates,
        reports,
        batch_size,
        process_count,
        ray_address,
        show_progress_bar,
        _print_message,
        should_subsample=not should_classify_every_frame,
    )
    if as_json:
        print_json(list(rows_by_path.values()))
    else:
        keys = ["video", "state", "frames", "events"]
        if strip_and_templates:
            keys.append("unknown_timestamps")
        headings = [key.replace("_", " ").capitalize() for key in keys]
        print_table(headings, ([row.get(key, "") for key in keys] for row in rows_by_path.values()))
        print(f"The reports are in {output_directory / mode}. A video with no event has no event report.")
    failed_names = [path.name for path, row in rows_by_path.items() if row["state"] == "failed"]
    _raise_if_videos_failed(failed_names, len(rows_by_path))


@app.command("train")
def train_scene_classifier(
    folder: Annotated[Path, typer.Argument(help="A directory with a subdirectory of images for each class.")],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model to create.")],
    max_step_count: Annotated[
        int, typer.Option("--steps", min=1, max=10**6, help="The maximum number of training steps, of 16 images each.")
    ] = DEFAULT_TRAINING_STEP_COUNT,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier of your own scenes. Reads a subdirectory of images for each class, writes the model and prints
    its held-out score. The same command resumes.
    """
    check_creatable(output_path)
    with require_extra():
        from camtuner.companions.scan.training import train_classifier

    class_rows, f_score = train_classifier(folder, max_step_count, output_path, show_progress_bar)
    if as_json:
        print_json({"classes": class_rows, "f0.5": f_score})
        return
    print_table(("Class", "Trained on", "Held out"), (list(row.values()) for row in class_rows))
    print(
        f"F0.5 was at best {f_score:.3f} on the held-out images. Wrote {output_path}, which has learnt from them too."
    )


@app.command("sample")
def sample_uncertain_frames(
    videos: VideosArgument = None,
    output_directory: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new directory for the frames.")
    ] = Path("to-label"),
    frame_count: Annotated[
        int, typer.Option("--count", min=1, max=100_000, help="The number of frames to pick.")
    ] = 200,
    model_path: ModelOption = None,
    should_crop: CropOption = False,
    crop_x_px: CropXOption = DEFAULT_CROP_X_PX,
    crop_y_px: CropYOption = DEFAULT_CROP_Y_PX,
    crop_width_px: CropWidthOption = DEFAULT_CROP_WIDTH_PX,
    crop_height_px: CropHeightOption = DEFAULT_CROP_HEIGHT_PX,
    should_deinterlace: DeinterlaceOption = False,
    process_count: ProcessCountOption = DEFAULT_WORKER_COUNT,
    ray_address: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the video frames on which the model's confidence is lowest, for labelling. Prints their counts by
    confidence. The same command resumes.
    """
    from camtuner.companions.scan.sampling import sample_frames
    from estimators.companions.scan.scanning import Framing
    from estimators.companions.scan.videos import find_videos

    video_paths = find_videos(videos or ())
    if not video_paths:
        raise InvalidInputError("Name the videos to sample, or a directory of them.")
    serialized_model, class_names = load_classifier_model(model_path)
    crop_box = (crop_x_px, crop_y_px, crop_width_px, crop_height_px) if should_crop else None
    framing = Framing(crop_box, should_deinterlace)
    counts_by_bin, failed_names = sample_frames(
        video_paths,
        serialized_model,
        class_names,
        framing,
        frame_count,
        output_directory,
        process_count,
        ray_address,
        show_progress_bar,
        _print_message,
    )
    if as_json:
        print_json(counts_by_bin)
    else:
        print_table(("Top probability", "Frames"), counts_by_bin.items())
        print(
            f"The frames are in {output_directory}, by bin and predicted class. "
            "Move each to the directory of its true class, for `scan train`."
        )
    _raise_if_videos_failed(failed_names, len(video_paths))


@app.command("digits")
def build_digit_templates(
    video: Annotated[Path, typer.Argument(help="A sample video; a few seconds are enough.")],
    first_timestamp: Annotated[
        str, typer.Option("--first", metavar="NUMBER", help="The timestamp in its first frame, digit for digit.")
    ],
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The templates to create.")],
    timestamp_x_px: TimestampXOption = DEFAULT_TIMESTAMP_X_PX,
    timestamp_y_px: TimestampYOption = DEFAULT_TIMESTAMP_Y_PX,
    timestamp_width_px: TimestampWidthOption = DEFAULT_TIMESTAMP_WIDTH_PX,
    timestamp_height_px: TimestampHeightOption = DEFAULT_TIMESTAMP_HEIGHT_PX,
) -> None:
    """Learn the font of a burnt-in timestamp from a sample video. Writes a template file for `scan --digits`."""
    from camtuner.companions.scan.font import learn_font

    check_creatable(output_path)
    first_timestamp = re.sub(r"[\s,]", "", first_timestamp)
    if not re.fullmatch(r"[0-9]+", first_timestamp):
        raise InvalidInputError("--first should be the milliseconds that the first frame shows, such as 1234567.")
    footage = Footage(video)
    strip = create_timestamp_strip(timestamp_x_px, timestamp_y_px, timestamp_width_px, timestamp_height_px)
    read_fraction, last_timestamp = learn_font(footage, strip, first_timestamp, output_path)
    print(
        f"The templates read {read_fraction:.0%} of the sample, from {first_timestamp} to {last_timestamp}. "
        f"Use them with `scan --digits {output_path}`."
    )


def _raise_if_videos_failed(failed_names: list[str], video_count: int) -> None:
    """Raises a `CamtunerError` that lists the videos that could not be scanned, if there are any."""
    if failed_names:
        raise CamtunerError(f"{len(failed_names)} of {video_count} could not be scanned: {', '.join(failed_names)}.")
