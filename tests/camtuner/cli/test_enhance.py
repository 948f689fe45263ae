"""Tests of `camtuner enhance`, and of the YUV planes on which it works."""

from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from camtuner.cameras.base import CameraError
from camtuner.cameras.frames.rtsp import RtspStream
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.response import ResponseModel, count_levels
from tests.relay import RtspServer
from tests.support import run_camtuner, start_camtuner, wait_until
from tests.videos import write_video
from virtual_camera.footage.encoding import open_video_writer
from virtual_camera.footage.planes import YuvPlanes, iter_planes
from virtual_camera.imaging.weather import WEATHERS

MAX_PIXEL_COUNT = 10**6
"""A limit for `YuvPlanes.to_image` that is large enough to prevent downscaling."""


def compute_mean_absolute_error(image, expected_image):
    """Returns the mean absolute difference between two 8-bit images, in grey levels."""
    return abs(image.astype(int) - expected_image).mean()


def test_enhance_corrects_fog_and_preserves_clear_frames(small_footage, tmp_path):
    """Each of the two lighting conditions is handled correctly from its first frame.

    The video's duration is preserved, and an existing output file is rejected.
    """
    rng = np.random.default_rng(0)
    clear_frames = list(small_footage.iter_frames()) * 3
    foggy_frames = [WEATHERS["fog"].apply(frame, rng) for frame in clear_frames]
    frames = foggy_frames + clear_frames
    input_path = write_video(tmp_path / "in.mp4", frames)
    output_path = tmp_path / "out.mp4"
    assert run_camtuner("enhance", input_path, output_path).stdout == f"Wrote {len(frames)} frames to {output_path}.\n"

    input_frames = list(Footage(input_path).iter_frames())
    output_frames = list(Footage(output_path).iter_frames())
    first_clear_index = len(foggy_frames)
    for foggy_index in (0, first_clear_index - 1):
        assert output_frames[foggy_index].std() > 1.4 * input_frames[foggy_index].std()

    clear_input_frames = input_frames[first_clear_index:]
    clear_output_frames = output_frames[first_clear_index:]
    assert np.mean(clear_output_frames) == pytest.approx(np.mean(clear_input_frames), abs=0.25)
    for input_frame, output_frame in zip(clear_input_frames, clear_output_frames, strict=True):
        assert compute_mean_absolute_error(output_frame, input_frame) < 4
    assert Footage(output_path).duration_s == Footage(input_path).duration_s
    assert "exists already" in run_camtuner("enhance", input_path, input_path).stderr


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "yuvj422p", "yuv444p", "rgb24"])
def test_plane_transform_matches_preview_in_each_pixel_format(street_image, pixel_format):
    foggy_image = WEATHERS["fog"].apply(street_image[:271, :639], np.random.default_rng(0))
    video_frame = av.VideoFrame.from_ndarray(foggy_image, "bgr24").reformat(format=pixel_format)
    planes = YuvPlanes.from_video_frame(video_frame)
    converted_image = planes.to_image(MAX_PIXEL_COUNT)
    assert compute_mean_absolute_error(converted_image, foggy_image[:270, :638]) < 2

    level_counts = count_levels(foggy_image)
    transform = ResponseModel().create_transform(level_counts, ImageAdjustment(40, 90, 70, 60))
    transformed_planes = planes.apply_transform(transform, transform.measure_stretch(level_counts))
    preview_image = transform.apply(planes.to_image(MAX_PIXEL_COUNT))
    assert compute_mean_absolute_error(transformed_planes.to_image(MAX_PIXEL_COUNT), preview_image) < 2


def test_video_writer_preserves_pixel_aspect_colour_tags_and_levels(street_image, tmp_path):
    """The levels are preserved even if the input changes from limited range to full range."""
    pixel_aspect = Fraction(64, 45)
    limited_planes = replace(YuvPlanes.from_image(street_image), primaries=9, transfer=18, pixel_aspect=pixel_aspect)
    video_path = tmp_path / "pal.mp4"
    with open_video_writer(video_path, 25) as write_frame:
        write_frame(limited_planes, 0)
        write_frame(limited_planes.convert_range(is_full=True), 0.04)
    (first_planes, _), (second_planes, _) = iter_planes(Footage(video_path))
    assert first_planes.primaries == 9
    assert first_planes.transfer == 18
    assert first_planes.pixel_aspect == pixel_aspect
    assert limited_planes.convert_range(is_full=True).luma.std() > 1.1 * limited_planes.luma.std()
    assert second_planes.luma.std() == pytest.approx(limited_planes.luma.std(), rel=0.02)


def test_planes_widen_single_column_frame():
    """A video frame that is 1 pixel wide gives a luma plane that is 2 pixels wide."""
    assert YuvPlanes.from_video_frame(av.VideoFrame(1, 8, "gray")).luma.shape == (8, 2)


def test_enhance_publishes_corrected_rtsp_stream(small_footage):
    rng = np.random.default_rng(0)
    clear_frame = next(small_footage.iter_frames())

    def render_foggy_frame():
        """Returns the clear frame with simulated fog and new noise."""
        return WEATHERS["fog"].apply(clear_frame, rng)

    def is_stream_corrected(url):
        """Returns whether the stream at `url` is available, and has clearly more contrast than the foggy input."""
        try:
            return RtspStream(url, 10).capture_frame().std() > 1.4 * render_foggy_frame().std()
        except CameraError:
            return False

    with RtspServer() as relay, relay.publish_stream("gate", render_foggy_frame) as input_url:
        output_url = f"{relay.url}/enhanced"
        with start_camtuner("enhance", input_url, output_url) as process:
            wait_until(lambda: is_stream_corrected(output_url))
            process.terminate()
            assert process.wait(60) == 0
