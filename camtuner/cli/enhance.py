"""The `camtuner enhance` command."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import run_until_stopped, show_progress_bar, validate_positive
from camtuner.cli.streams import AllowBasicAuthOption, PasswordVariableOption, UsernameOption, create_rtsp_stream
from camtuner.core.addresses import normalize_rtsp_url
from camtuner.core.errors import CamtunerError, require_extra
from camtuner.core.files import check_creatable
from camtuner.core.imaging.footage import Footage


def enhance_footage(
    source: Annotated[str, typer.Argument(help="A video, a directory of its frames, or rtsp://HOST/PATH.")],
    output: Annotated[str, typer.Argument(help="A new .mp4, .mkv or .mov file, or rtsp://HOST/PATH to publish to.")],
    analytics: Annotated[
        str, typer.Option(metavar="NAME", help="person, car, face, plate or an .onnx estimator; commas join several.")
    ] = "person",
    duration_s: Annotated[
        float | None,
        typer.Option("--duration", metavar="S", callback=validate_positive, help="Stop after this much of the source."),
    ] = None,
    username: UsernameOption = None,
    password_env: PasswordVariableOption = None,
    allow_basic_over_http: AllowBasicAuthOption = False,
) -> None:
    """Adjust a video or stream in software, for a camera whose settings cannot be changed. The agent chooses the
    picture settings, and the result goes to a new file or an RTSP address.
    """
    with require_extra("video"):
        from camtuner.tools.enhance.run import enhance_video

    print_message = partial(print, file=sys.stderr)
    destination = normalize_rtsp_url(output) if "://" in output else Path(output)
    if isinstance(destination, Path):
        check_creatable(destination, "name")
    stream = create_rtsp_stream(source, username, password_env, allow_basic_over_http)
    frame_source = stream or Footage(Path(source))
    start_progress = partial(show_progress_bar, is_resumable=False)
    frame_count, is_finished = enhance_video(
        frame_source,
        destination,
        analytics.split(","),
        duration_s or math.inf,
        start_progress,
        print_message,
        run_until_stopped(),
    )
    footage = frame_source if isinstance(frame_source, Footage) else None
    if footage and isinstance(destination, Path) and not is_finished:
        raise CamtunerError(f"Stopped. {output} holds the first {frame_count} frames.")
    print(f"Wrote {frame_count} frames to {output}.")
    if footage:
        footage.check_complete()
