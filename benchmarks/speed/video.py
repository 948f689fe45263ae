"""Times the commands that process a video against ffmpeg."""

from collections.abc import Iterator

from benchmarks.speed.timing import (
    ENCODER_ARGUMENTS,
    FFMPEG_COMMAND,
    Row,
    Workspace,
    create_command_row,
    create_command_timer,
)

DECIMATE_ARGUMENTS = ("-vf", "mpdecimate", "-f", "null", "-")


def iter_enhance_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Yields the row of `enhance` against a fixed ffmpeg filter, on `3 * scale` seconds of hazy 1080p video."""
    duration_s = 3 * scale
    hazy_path = workspace.create_clip(
        duration_s, "scale=1920:1080", "eq=contrast=0.3:brightness=0.15", "noise=alls=3:allf=t"
    )
    filter_arguments = ("-i", hazy_path, "-vf", "eq=contrast=1.8:brightness=-0.1:saturation=1.5")
    output_arguments = (*ENCODER_ARGUMENTS, workspace.allocate_path(".mp4"))
    baseline = create_command_timer("ffmpeg's eq", *FFMPEG_COMMAND, *filter_arguments, *output_arguments)
    arguments = ("enhance", hazy_path, workspace.allocate_path(".mp4"))
    yield create_command_row("enhance", f"{duration_s} s of 1080p", arguments, baseline)


def iter_video_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Yields the rows of the commands that read `3 * scale` seconds of 720p video.

    If the input video has fewer than 25 frames per second, the clip repeats frames.
    """
    duration_s = 3 * scale
    clip_path = workspace.create_clip(duration_s, "scale=1280:720")
    description = f"{duration_s} s of 720p"
    decode_command = (*FFMPEG_COMMAND, "-i", clip_path)
    decimate_baseline = create_command_timer("ffmpeg's mpdecimate", *decode_command, *DECIMATE_ARGUMENTS)
    yield create_command_row("filter", description, ("filter", clip_path), decimate_baseline)
    decode_baseline = create_command_timer("decoding alone", *decode_command, "-f", "null", "-")
    for name, command in (("scan", ("scan",)), ("scan-sample", ("scan", "sample", "--count", 10))):
        arguments = (*command, clip_path, "--output", workspace.allocate_path())
        yield create_command_row(name, description, arguments, decode_baseline)


def iter_motion_rows(workspace: Workspace, scale: int) -> Iterator[Row]:
    """Yields the row of `filter` in its worst case: a clip that is sped up to 25 distinct frames per second."""
    duration_s = 3 * scale
    clip_path = workspace.create_clip(duration_s, "scale=1280:720", "settb=1/25", "setpts=N")
    baseline = create_command_timer("ffmpeg's mpdecimate", *FFMPEG_COMMAND, "-i", clip_path, *DECIMATE_ARGUMENTS)
    description = f"{duration_s} s of 720p, no repeated frames"
    yield create_command_row("filter-motion", description, ("filter", clip_path), baseline)
