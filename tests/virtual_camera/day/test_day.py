"""Tests of building a camera's lighting profile, and of relighting frames to another time of day."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.rendering import render_with_pillow
from camtuner.core import checkpoints
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.controls.ids import ImageAdjustment
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.measurements import measure_image
from tests.videos import create_flat_image, write_video
from virtual_camera.camera import VirtualCamera
from virtual_camera.day.building import Recording, build_profile
from virtual_camera.day.profile import read_profile
from virtual_camera.day.relighting import fit_factors, lookup_factors
from virtual_camera.day.tables import TRANSFORMATIONS, from_stops
from virtual_camera.imaging.enhancement import EnhancementFactors

HOUR_S = 3600
EXIF_IFD_TAG = 0x8769
EXIF_DATE_TIME_ORIGINAL_TAG = 0x9003


def list_sample_hours(recording):
    """Returns the time of day, in hours since midnight, of each frame that is sampled from `recording`."""
    _, frames = recording.sample_frames()
    return [frame.at_s / HOUR_S for frame in frames]


@given(st.builds(ImageAdjustment, *[st.integers(0, 100)] * 4))
def test_enhancement_factors_match_pillow(street_image, settings):
    rgb_image = Image.fromarray(street_image[..., ::-1])
    expected_image = np.asarray(render_with_pillow(rgb_image, settings))[..., ::-1]
    actual_image = EnhancementFactors().with_settings(settings).apply(street_image)
    assert np.abs(actual_image.astype(int) - expected_image).mean() < 2


def test_profile_interpolates_gaps_across_midnight_and_lists_gaps(day_profile):
    brightness_by_hour = {
        hour: from_stops(day_profile.get_lighting(hour * HOUR_S))[-1, 0] for hour in (12, 15, 18, 20, 22, 3)
    }
    brightness_from_noon_to_night = [brightness_by_hour[hour] for hour in (12, 15, 18, 20, 22)]
    assert brightness_from_noon_to_night == sorted(brightness_from_noon_to_night, reverse=True)
    assert brightness_by_hour[22] < brightness_by_hour[3] < brightness_by_hour[12]
    assert np.flatnonzero(day_profile.frames).tolist() == [48, 72, 88]
    gap_start_s, gap_duration_s = day_profile.list_gaps()[-1]
    assert gap_start_s == 22.25 * HOUR_S
    assert gap_duration_s == 13.75 * HOUR_S


def test_difference_table_stores_ratios_in_stops(day_profile):
    """The profile's entry for halving the brightness has changes of about -1 stop in its first two measurements."""
    is_half_brightness = np.isclose(TRANSFORMATIONS, [10**-0.3, 1, 1, 1]).all(1)
    (changes_stops,) = day_profile.changes[is_half_brightness]
    assert changes_stops[:2] == pytest.approx(-1, abs=0.15)


def test_relighting_converts_between_noon_and_dusk(day_profile, day_directory):
    """The published table lookup approximates the target's brightness. Fitting matches all of its measurements."""
    noon_image, dusk_image, _ = Footage(day_directory).iter_frames()
    for source_image, target_image, target_hour in ((noon_image, dusk_image, 18.125), (dusk_image, noon_image, 12.125)):
        target_time_s = target_hour * HOUR_S
        lookup_image = lookup_factors(source_image, day_profile, target_time_s).apply(source_image)
        fitted_image = fit_factors(source_image, day_profile, target_time_s).apply(source_image)
        expected = measure_image(target_image)
        assert measure_image(source_image).brightness != pytest.approx(expected.brightness, rel=0.4)
        assert measure_image(lookup_image).brightness == pytest.approx(expected.brightness, rel=0.25)
        assert measure_image(fitted_image) == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("level", [0, 255])
def test_fit_factors_stays_in_range_for_blank_frame(day_profile, level):
    factors = fit_factors(create_flat_image(level, (8, 8)), day_profile, 0)
    assert all(0 < factor <= 16 for factor in factors)


def test_camera_multiplies_relighting_factors_by_settings(day_profile, day_directory, clock):
    """A captured frame equals the noon frame with the night relighting factors multiplied by the brightness setting's
    factor, as in the published method.
    """
    camera = VirtualCamera(
        Footage(day_directory), settings=ImageAdjustment(brightness=80), clock=clock.now, profile=day_profile
    )
    noon_image = camera.capture_sensor_image()
    camera.time_s = 22 * HOUR_S
    night_factors = fit_factors(noon_image, day_profile, camera.time_s)
    expected_image = night_factors._replace(brightness=night_factors.brightness * 10**0.3).apply(noon_image)
    assert np.abs(camera.capture().astype(int) - expected_image).max() <= 1


def test_build_profile_resumes_from_checkpoint_with_same_result(day_profile, day_directory, tmp_path, monkeypatch):
    """Also checks that a checkpoint for other footage is rejected, and that a resumed run does not reread measured
    frames.
    """

    def interrupt_after_two_frames(completed_count, _):
        """A progress callback that raises `KeyboardInterrupt` when `completed_count` is 2."""
        if completed_count == 2:
            raise KeyboardInterrupt

    checkpoint_path = tmp_path / "day"
    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_S", -np.inf)
    with pytest.raises(KeyboardInterrupt):
        build_profile(
            Recording(Footage(day_directory)), Checkpoint(checkpoint_path, "recipe"), interrupt_after_two_frames
        )
    with pytest.raises(InvalidInputError, match="other footage"):
        Checkpoint(checkpoint_path, "another recipe").load()

    # The second frame is in the checkpoint. Corrupting its file shows that the resumed run does not read it again.
    corrupt_directory = tmp_path / "corrupt"
    corrupt_directory.mkdir()
    for path in day_directory.iterdir():
        content = b"measured already" if "_18-" in path.name else path.read_bytes()
        (corrupt_directory / path.name).write_bytes(content)
    resumed_profile = build_profile(
        Recording(Footage(corrupt_directory)), Checkpoint(checkpoint_path, "recipe"), lambda *_: None
    )
    for actual, expected in zip(vars(resumed_profile).values(), vars(day_profile).values(), strict=True):
        assert np.array_equal(actual, expected)


def test_recording_takes_times_from_file_name_exif_or_arguments(tmp_path):
    time_lapse = Footage(write_video(tmp_path / "2026-03-31_23-00-00.mp4", map(create_flat_image, range(4))))
    assert list_sample_hours(Recording(time_lapse)) == [23]
    assert list_sample_hours(Recording(time_lapse, hours=2)) == pytest.approx([23, 23.5, 0, 0.5])
    assert list_sample_hours(Recording(time_lapse, start_s=0, hours=2)) == pytest.approx([0, 0.5, 1, 1.5])

    exif = Image.Exif()
    exif.get_ifd(EXIF_IFD_TAG)[EXIF_DATE_TIME_ORIGINAL_TAG] = "2026:03:31 06:30:00"
    Image.fromarray(create_flat_image(9)).save(tmp_path / "DSC1.JPG", exif=exif)
    assert list_sample_hours(Recording(Footage(tmp_path))) == [6.5]

    cv2.imwrite(str(tmp_path / "DSC2.jpg"), create_flat_image(9))
    with pytest.raises(InvalidInputError, match=r"DSC2\.jpg has no time"):
        Recording(Footage(tmp_path)).sample_frames()
    assert list_sample_hours(Recording(Footage(tmp_path), start_s=HOUR_S, hours=2)) == [1, 2]


def test_recording_rejects_file_counter_as_time(tmp_path):
    for counter in (1, 2, 3):
        cv2.imwrite(str(tmp_path / f"gate_20260331_{counter:04}.jpg"), create_flat_image(9))
    with pytest.raises(InvalidInputError, match="counter"):
        Recording(Footage(tmp_path)).sample_frames()


def test_build_profile_reports_corrupt_image_before_measuring(tmp_path):
    def fail_on_progress(*_):
        """A progress callback that fails the test, because no frame should be measured."""
        pytest.fail("build_profile measured a frame before it reported the corrupt image.")

    cv2.imwrite(str(tmp_path / "20260331_0600.jpg"), create_flat_image(9))
    (tmp_path / "20260331_1800.jpg").write_bytes(b"nonsense")
    with pytest.raises(InvalidInputError, match="1800"):
        build_profile(Recording(Footage(tmp_path)), Checkpoint(tmp_path / "day", ""), fail_on_progress)


@pytest.mark.parametrize(
    ("replaced_arrays", "expected_message"),
    [
        ({"header": np.bytes_(b'{"version": 2}')}, "newer camtuner"),
        ({"light": np.zeros(3)}, "not a whole profile"),
        ({"frames": np.zeros(96)}, "not a whole profile"),
        ({"changes": np.array([{}], object)}, "not a whole profile"),
    ],
)
def test_read_profile_rejects_invalid_file(day_profile, tmp_path, replaced_arrays, expected_message):
    valid_arrays = dict(np.load(io.BytesIO(day_profile.encode())))
    np.savez(tmp_path / "bad.npz", **(valid_arrays | replaced_arrays))
    with pytest.raises(InvalidInputError, match=expected_message):
        read_profile(tmp_path / "bad.npz")
