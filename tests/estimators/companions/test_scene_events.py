"""Tests of SNVA's event rules, and of reading and repairing the timestamps that are overlaid on frames."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators.companions.scan.digits import UNREADABLE, DigitTemplates, Strip
from estimators.companions.scan.events import find_class_runs, find_work_zones, smooth_probabilities
from estimators.companions.scan.timestamps import TimestampFlag, repair_timestamps
from tests.overlays import DIGIT_IMAGES, create_timestamps_ms, draw_timestamp

CLASS_NAMES = ("not_work_zone", "warning_sign", "work_zone")
DIGIT_TEMPLATES = DigitTemplates(np.array(DIGIT_IMAGES, np.float32).reshape(10, -1), is_left_aligned=True)


def count_unique_rows(array):
    return len(np.unique(array, axis=0))


def read_blended_timestamps(*timestamps):
    """Draws each of `timestamps` on a black frame, and returns the number read from the frames' mean plus noise."""
    frame = np.mean([draw_timestamp(np.zeros((360, 200, 3)), timestamp) for timestamp in timestamps], 0)
    noise = np.random.default_rng(0).normal(0, 25, frame.shape)
    return DIGIT_TEMPLATES.read_number(Strip().extract_cells(frame + noise))


@pytest.mark.parametrize(
    ("class_runs", "expected_frame_ranges"),
    [
        ([(1, 21, 2), (301, 320, 2)], [(1, 320)]),
        ([(1, 11, 2), (301, 320, 2)], []),
        ([(10, 60, 1), (61, 110, 2)], [(10, 110)]),
        ([(10, 109, 2)], []),
        ([(1, 6, 2), (107, 300, 2)], [(1, 300)]),
        ([(1, 6, 2), (108, 300, 2)], [(108, 300)]),
    ],
)
def test_find_work_zones_matches_published_examples_and_boundary_cases(class_runs, expected_frame_ranges):
    class_indices = np.zeros(400, int)
    for first_frame, last_frame, class_index in class_runs:
        class_indices[first_frame - 1 : last_frame] = class_index
    probabilities = np.eye(3)[class_indices]
    work_zones = find_work_zones(find_class_runs(probabilities, CLASS_NAMES))
    assert [(zone.first_frame, zone.last_frame) for zone in work_zones] == expected_frame_ranges


def test_smoothing_uses_published_window_and_edge_padding():
    probabilities = np.random.default_rng(0).random((60, 2))
    smoothed = smooth_probabilities(probabilities, 16)
    weights = np.exp(-((4 * np.arange(-15, 16) / 31) ** 2))
    assert smoothed[30] == pytest.approx(weights @ probabilities[15:46] / weights.sum())
    # Padding makes exactly the first 16 rows equal, and exactly the last 17.
    assert count_unique_rows(smoothed[:16]) == 1
    assert count_unique_rows(smoothed[:17]) == 2
    assert count_unique_rows(smoothed[-17:]) == 1
    assert count_unique_rows(smoothed[-18:]) == 2
    single_window = probabilities[:31]
    assert (smooth_probabilities(single_window, 16) == single_window).all()


def test_read_number_accepts_blurred_digit_and_rejects_ambiguous_digit():
    assert read_blended_timestamps(1234567890) == 1234567890
    assert read_blended_timestamps(7) == 7
    assert read_blended_timestamps(1080, 1080, 1080, 1080, 1090) == 1080
    assert read_blended_timestamps("") == UNREADABLE
    assert read_blended_timestamps(1080, 1090) == UNREADABLE


@given(
    st.integers(10**5, 10**9),
    st.dictionaries(st.integers(5, 54), st.integers(2, 10**4) | st.integers(-(10**4), -2) | st.none(), max_size=3),
)
def test_repair_timestamps_replaces_every_misreading(first_timestamp_ms, errors_by_frame_index):
    """Up to three wrong or unreadable timestamps are flagged as filled, and repaired to within 1 ms.

    Each error is in units of 10 ms, or None for an unreadable timestamp.
    """
    expected_ms = create_timestamps_ms(first_timestamp_ms, 60)
    readings_ms = expected_ms.copy()
    for frame_index, error in errors_by_frame_index.items():
        readings_ms[frame_index] = UNREADABLE if error is None else readings_ms[frame_index] + 10 * error
    repaired_ms, flags = repair_timestamps(readings_ms, 15)
    assert (repaired_ms == expected_ms)[flags == TimestampFlag.READ].all()
    assert (abs(repaired_ms - expected_ms) <= 1).all()
    assert set(np.flatnonzero(flags == TimestampFlag.FILLED)) >= set(errors_by_frame_index)


def test_repair_timestamps_leaves_gaps_at_ends_and_around_dropped_frames():
    readings_ms = np.delete(create_timestamps_ms(5000, 50), [20, 21, 22])
    unreadable_indices = [0, 19, 20, 46]
    readings_ms[unreadable_indices] = UNREADABLE
    repaired_ms, flags = repair_timestamps(readings_ms, 15)
    assert (repaired_ms == readings_ms).all()
    assert np.flatnonzero(flags).tolist() == unreadable_indices


@pytest.mark.parametrize("error_ms", [-80_000, 30_000])
def test_repair_timestamps_corrects_digit_misread_in_consecutive_frames(error_ms):
    expected_ms = create_timestamps_ms(91_000, 90)
    is_misread = np.isin(range(90), range(40, 52))
    repaired_ms, flags = repair_timestamps(expected_ms + error_ms * is_misread, 15)
    assert (abs(repaired_ms - expected_ms) <= 1).all()
    assert (flags[40:52] == TimestampFlag.FILLED).all()


@pytest.mark.parametrize("fault", ["glare", "dim", "missing", "shifted"])
def test_read_number_rejects_number_with_unreadable_first_digit(fault):
    left_px = 9 if fault == "shifted" else 25
    frame = draw_timestamp(np.zeros((360, 200, 3)), 8765432, left=left_px)
    first_cell = frame[340:356, 25:41]
    cell_by_fault = {"glare": first_cell.clip(130), "dim": first_cell / 4, "missing": 0, "shifted": first_cell}
    first_cell[:] = cell_by_fault[fault]
    assert DIGIT_TEMPLATES.read_number(Strip().extract_cells(frame)) == UNREADABLE


def test_repair_timestamps_flags_initial_frames_with_missing_first_digit():
    is_first_digit_missing = np.arange(40) < 8
    readings_ms = create_timestamps_ms(8_765_432, 40) - 8_000_000 * is_first_digit_missing
    _, flags = repair_timestamps(readings_ms, 15)
    assert flags.tolist() == [TimestampFlag.UNKNOWN] * 8 + [TimestampFlag.READ] * 32
