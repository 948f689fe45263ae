"""The `camtuner filter` commands, which drop redundant frames."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import (
    CameraOption,
    JsonOption,
    NatsOption,
    NatsUsernameOption,
    create_group_class,
    create_nats_broker,
    print_json,
    print_table,
    run_until_stopped,
    show_progress_bar,
    validate_positive,
)
from camtuner.cli.detection import FootageArgument
from camtuner.cli.streams import AllowBasicAuthOption, PasswordVariableOption, UsernameOption, create_rtsp_stream
from camtuner.core.errors import InvalidInputError, require_extra
from camtuner.core.files import check_creatable
from camtuner.core.imaging.footage import Footage

app = typer.Typer(
    help="Drop the frames that show nothing new.",
    epilog="`camtuner filter run --help` lists the options of `filter VIDEO`.",
    cls=create_group_class(default_command="run"),
    no_args_is_help=True,
)

ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A file from `filter train`. [default: the shipped one]")
]


@app.command("run")
def run_frame_filter(
    source: Annotated[
        str | None, typer.Argument(metavar="[VIDEO]", help="A video, a directory of images, or rtsp://HOST/PATH.")
    ] = None,
    config_path: Annotated[
        Path | None, typer.Option("--config", "-c", metavar="FILE", help="Read frames from a camera in this file.")
    ] = None,
    camera_name: CameraOption = None,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Save the kept frames in this directory.")
    ] = None,
    csv_path: Annotated[
        Path | None, typer.Option("--csv", metavar="FILE", help="List the kept frames' numbers and times in this file.")
    ] = None,
    nats: NatsOption = None,
    nats_subject: Annotated[
        str, typer.Option("--subject", metavar="S", help="The NATS subject, with --nats.")
    ] = "camtuner.kept",
    nats_username: NatsUsernameOption = None,
    model_path: ModelOption = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            max=1, callback=validate_positive, help="A lower value keeps more frames. [default: the model's own]"
        ),
    ] = None,
    duration_s: Annotated[
        float | None,
        typer.Option(
            "--duration", metavar="S", callback=validate_positive, help="Stop reading a camera after this long."
        ),
    ] = None,
    username: UsernameOption = None,
    password_env: PasswordVariableOption = None,
    allow_basic_over_http: AllowBasicAuthOption = False,
    as_json: JsonOption = False,
) -> None:
    """Keep only the frames in which something has appeared, disappeared or moved. Reads a video, a stream or a camera,
    sends the kept frames to --output, --csv or --nats, and prints their count. The word `run` may be left out.
    """
    from camtuner.companions.filter import sources
    from camtuner.companions.filter.run import filter_frames

    if bool(source) == bool(config_path):
        raise InvalidInputError("Give a video, a directory or a stream; or --config for a camera.")
    stream = create_rtsp_stream(source, username, password_env, allow_basic_over_http) if source else None
    footage = Footage(Path(source)) if source and not stream else None
    if footage and duration_s:
        raise InvalidInputError("--duration is for a camera. Leave it out.")
    print_message = partial(print, file=sys.stderr)
    start_progress = partial(show_progress_bar, is_resumable=bool(csv_path or output_directory))
    frame_source = footage or sources.iter_live_frames(stream, config_path, camera_name, print_message)
    # `create_nats_broker` imports the NATS client, which takes longer than filtering a short clip.
    broker = create_nats_broker(nats, nats_username) if nats or nats_username else None
    job = filter_frames(
        frame_source,
        model_path,
        threshold,
        output_directory,
        csv_path,
        broker,
        nats_subject,
        start_progress,
        print_message,
        run_until_stopped(duration_s),
    )
    if as_json:
        print_json({"frames": job.frame_count, "count": job.kept_count, "kept": list(job.kept_indices)})
    else:
        dropped_fraction = 1 - job.kept_count / max(job.frame_count, 1)
        print(f"Kept {job.kept_count} of {job.frame_count} frames, and dropped {dropped_fraction:.1%}.")
        if not (output_directory or csv_path or nats):
            print("To output them, add --output DIR, --csv FILE or --nats URL.")
    if footage:
        footage.check_complete()


@app.command("train")
def train_frame_filter(
    footage: FootageArgument,
    output_path: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The model to create.")],
    model_path: ModelOption = None,
    from_imagenet: Annotated[
        bool, typer.Option("--from-imagenet", help="Start from ImageNet weights, not from --model.")
    ] = False,
    step_count: Annotated[
        int, typer.Option("--steps", min=1, max=10**6, help="The number of training steps, of 12 triplets each.")
    ] = 200,
    as_json: JsonOption = False,
) -> None:
    """Adapt the filter to your footage, which needs no labels. Writes a new model, and prints its scores before and
    after. The same command resumes.
    """
    check_creatable(output_path)
    with require_extra():
        from camtuner.companions.filter.training import train_filter

    scores_by_stage = train_filter(
        footage, model_path, step_count, output_path, show_progress_bar, from_imagenet=from_imagenet
    )
    if as_json:
        print_json({stage: scores._asdict() for stage, scores in scores_by_stage.items()})
        return
    rows = [
        (stage, f"{threshold:.3f}", f"{ignored_percent:.1f}%", f"{noticed_percent:.1f}%")
        for stage, (threshold, ignored_percent, noticed_percent) in scores_by_stage.items()
    ]
    print_table(("Held-out triplets", "Threshold", "Light ignored", "Change noticed"), rows)
    print(f"Wrote {output_path}. Use it with `camtuner filter --model`.")
    # The first field is the threshold; the others are the two percentages.
    if sum(scores_by_stage["after"][1:]) <= sum(scores_by_stage["before"][1:]):
        print("The new model scores no better than the initial one, so keep using the initial one.")
