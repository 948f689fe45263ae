"""Tests of reading and playing back videos and image directories."""

import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from tests.videos import create_flat_image, write_video
from virtual_camera.footage.playback import Playback

EXIF_ORIENTATION_TAG = 0x0112


@pytest.fixture
def image_directory(tmp_path):
    """A directory with three greyscale images, each of the level in its file name, and two files to be skipped."""
    for level, file_name in ((10, "f10.PNG"), (2, "f2.png"), (1, "F1.png")):
        cv2.imwrite(str(tmp_path / file_name), np.full((40, 60), level, np.uint8))
    (tmp_path / "._f2.png").write_bytes(b"a resource fork")
    (tmp_path / "notes.txt").write_text("not an image")
    return tmp_path


def read_times_and_frames(lazy_frames):
    """Returns a list of the times of `lazy_frames`, in seconds, and a list of their images."""
    times_s = []
    frames = []
    for lazy_frame in lazy_frames:
        times_s.append(lazy_frame.at_s)
        frames.append(lazy_frame.read())
    return times_s, frames


def test_directory_yields_colour_frames_in_natural_order(image_directory):
    first_pixels = [frame[0, 0].tolist() for frame in Footage(image_directory).iter_frames()]
    assert first_pixels == [[1] * 3, [2] * 3, [10] * 3]


def test_playback_follows_clock_and_loops(image_directory):
    playback = Playback(Footage(image_directory))
    first_level = playback.get_frame(100)[0, 0, 0]
    levels = [playback.get_frame(100 + elapsed_s)[0, 0, 0] for elapsed_s in (0.2, 0.5, 1.0, 1.5)]
    assert levels[0] == first_level
    assert levels[3] == first_level
    assert sorted(levels[1:]) == [1, 2, 10]


@pytest.mark.parametrize("file_name", ["missing.mp4", "broken.mp4", "broken.jpg", "empty"])
def test_footage_reports_unreadable_path(tmp_path, file_name):
    (tmp_path / "empty").mkdir()
    for corrupt_file_name in ("broken.mp4", "broken.jpg"):
        (tmp_path / corrupt_file_name).write_bytes(b"nonsense")
    with pytest.raises(InvalidInputError, match=file_name):
        Footage(tmp_path / file_name)


@pytest.mark.parametrize(
    ("file_name", "encoder_options"),
    [
        ("a.mp4", {}),
        ("Gate Süd %d.MKV", {}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("b.avi", {"codec": "mpeg4"}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
        ("bare.h264", {}),
    ],
)
def test_footage_reads_common_containers_codecs_and_file_names(tmp_path, file_name, encoder_options):
    levels = range(20, 220, 40)
    footage = Footage(write_video(tmp_path / file_name, map(create_flat_image, levels), **encoder_options))
    times_s, frames = read_times_and_frames(footage.iter_lazy_frames())
    assert [frame.mean() for frame in frames] == pytest.approx(levels, abs=6)
    assert frames[0].shape == (48, 64, 3)
    assert np.diff(times_s) == pytest.approx(1 / footage.frames_per_s)


def test_footage_applies_rotation_metadata(tmp_path):
    stored_image = create_flat_image(0)
    stored_image[:, 32:] = 255
    video_path = write_video(tmp_path / "phone.mp4", [stored_image] * 2, rotation=90)
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 8
    Image.fromarray(stored_image).save(tmp_path / "phone.jpg", exif=exif)
    for footage in (Footage(video_path), Footage(tmp_path / "phone.jpg")):
        frame = next(footage.iter_frames())
        assert footage.width == 48
        assert footage.height == 64
        assert frame[:30].min() > 230
        assert frame[34:].max() < 25


def test_playback_follows_frame_durations_of_variable_rate_video(tmp_path):
    frames = map(create_flat_image, (0, 60, 120, 180, 240))
    video_path = write_video(tmp_path / "a.mkv", frames, [0, 0.1, 0.2, 1.0, 3600])
    playback = Playback(Footage(video_path))
    playback_times_s = (0, 0.15, 0.25, 0.95, 1.05, 2.0, 2.9, 3.05)
    frame_indices = [round(playback.get_frame(time_s).mean() / 60) for time_s in playback_times_s]
    assert frame_indices == [0, 1, 2, 2, 3, 3, 3, 4]


@pytest.mark.parametrize("file_name", ["a.mp4", "a.mkv"])
def test_sampling_covers_both_sides_of_gap_in_long_video(tmp_path, file_name):
    times_s = [index / 10 + 600 * (index >= 1500) for index in range(3000)]
    frames = (create_flat_image(time_s // 4) for time_s in times_s)
    footage = Footage(write_video(tmp_path / file_name, frames, times_s))
    sampled_times_s, sampled_frames = read_times_and_frames(footage.iter_lazy_frames(100))
    assert [time_s // 100 for time_s in sampled_times_s] == [0, 1, 7, 8]
    expected_levels = [time_s // 4 for time_s in sampled_times_s]
    assert [frame.mean() for frame in sampled_frames] == pytest.approx(expected_levels, abs=4)


@pytest.mark.parametrize("file_name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("frame_durations_s", [[5] * 60 + [0.05] * 2000, [0.05] * 2000 + [5] * 60, [0.1] * 4000])
def test_sampling_covers_low_and_high_frame_rate_segments(tmp_path, file_name, frame_durations_s):
    times_s = np.cumsum([0, *frame_durations_s[:-1]]).tolist()
    frames = [create_flat_image(0, (16, 16))] * len(times_s)
    footage = Footage(write_video(tmp_path / file_name, frames, times_s))
    assert [frame.at_s // 100 for frame in footage.iter_lazy_frames(100)] == [0, 1, 2, 3]
    assert footage.truncated_at_s is None


def test_footage_records_end_time_of_truncated_video(tmp_path):
    video_path = write_video(tmp_path / "a.mkv", (create_flat_image(index % 200) for index in range(1000)))
    content = video_path.read_bytes()
    video_path.write_bytes(content[: len(content) // 2])
    footage = Footage(video_path)
    assert len(list(footage.iter_lazy_frames(40))) == 2
    assert footage.truncated_at_s == pytest.approx(50, abs=10)


def test_footage_rejects_non_utf8_file_name(tmp_path):
    video_path = write_video(tmp_path / "a.mp4", [create_flat_image(0)]).rename(tmp_path / "caf\udce9.mp4")
    with pytest.raises(InvalidInputError, match="Rename it"):
        Footage(video_path)


def test_iter_frames_streams_4k_video_with_bounded_memory(tmp_path):
    frames = (create_flat_image(level, (3840, 2160)) for level in range(12))
    footage = Footage(write_video(tmp_path / "4k.mp4", frames))
    tracemalloc.start()
    shapes = [frame.shape for frame in footage.iter_frames()]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert shapes == [(2160, 3840, 3)] * 12
    frame_bytes = np.prod(shapes[0])
    assert peak_bytes < 3 * frame_bytes


def test_playback_reports_truncated_image_and_continues(image_directory, street_image):
    """Playback raises `InvalidInputError` that names a truncated JPEG when it reaches it, and still returns the next
    image afterwards.
    """
    jpeg = cv2.imencode(".jpg", street_image)[1].tobytes()
    (image_directory / "f3.jpg").write_bytes(jpeg[: len(jpeg) // 2])
    playback = Playback(Footage(image_directory))
    playback.get_frame(0)
    with pytest.raises(InvalidInputError, match=r"f3\.jpg"):
        playback.get_frame(1.0)
    assert playback.get_frame(1.5)[0, 0, 0] == 10


def test_footage_rejects_oversized_image_from_header(tmp_path):
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    with pytest.raises(InvalidInputError, match="9000x8000"):
        Footage(tmp_path)
