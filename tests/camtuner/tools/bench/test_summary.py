"""Tests the bench's summary statistics on constructed results."""

from dataclasses import replace

import pytest

pytest.importorskip("brisque", reason="needs the `bench` extra")

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.tools.bench.plots import plot_gains, plot_timeline
from camtuner.tools.bench.results import CameraResult, CameraSettings, MethodRun, PhaseResult
from camtuner.tools.bench.schedule import PHASES
from camtuner.tools.bench.summary import WorstCase, summarize_results
from virtual_camera.imaging.sensor import Exposure

PHASE_RESULT = PhaseResult(
    ap50=50,
    first_minute_ap50=50,
    mean_ap=30,
    f1=50,
    found=10,
    false=1,
    shadows=1,
    highlights=1,
    h264_bytes=1000,
    writes=0,
    write_decisions=[],
    calls=0,
)


def create_day_results(field_name=None, values=None):
    """Returns a `PhaseResult` for each phase. `values` maps a phase to the value that overrides its `field_name`."""
    changed_results = {phase: replace(PHASE_RESULT, **{field_name: value}) for phase, value in (values or {}).items()}
    return dict.fromkeys(PHASES, PHASE_RESULT) | changed_results


def create_camera_result(*days):
    """Returns a `CameraResult` for `days`, each of which maps a phase to its `PhaseResult`."""
    return CameraResult(1 / 6, list(days), PHASE_RESULT, MethodRun(CameraSettings(NEUTRAL_ADJUSTMENT, Exposure())))


def create_fog_results(*fog_values, field_name="ap50"):
    """Returns one `CameraResult` for each of `fog_values`, which sets `field_name` in its fog phase."""
    return [create_camera_result(create_day_results(field_name, {"fog": value})) for value in fog_values]


def summarize_camtuner(cameras):
    """Returns the `MethodSummary` of `cameras`, relative to factory results of `PHASE_RESULT` in every phase."""
    factory_cameras = [create_camera_result(create_day_results())] * len(cameras)
    return summarize_results({"factory": factory_cameras, "camtuner": cameras})["camtuner"]


def test_differences_are_paired_by_camera():
    """Gains, their intervals, the share of the possible gain and camtuner's lead come from differences within each
    camera, so the spread between cameras does not affect them.
    """
    summaries = summarize_results(
        {
            "factory": create_fog_results(10, 50, 90),
            "camtuner": create_fog_results(17, 58, 99),
            "best": create_fog_results(26, 66, 106),
        }
    )
    assert summaries["camtuner"].gain.mean == pytest.approx(1)
    assert summaries["camtuner"].share_of_possible == pytest.approx(0.5)
    assert str(summaries["camtuner"].gain_by_light["fog"]) == "+8.0 ± 2.5"
    assert summaries["best"].camtuner_leads_by.mean == pytest.approx(-1)


@pytest.mark.parametrize(
    ("cameras", "expected_regressions"),
    [
        pytest.param(create_fog_results(48, 48.5, 47.5), ["fog"], id="consistent loss"),
        pytest.param(create_fog_results(40, 52, 49), [], id="uncertain loss"),
        pytest.param(create_fog_results(45, 45, 45, field_name="f1"), ["fog"], id="loss in F1 only"),
    ],
)
def test_regression_requires_negative_interval(cameras, expected_regressions):
    """A lighting phase is listed as a regression only if the confidence interval of its AP50 or F1 change is entirely
    below zero.
    """
    assert summarize_camtuner(cameras).harms == expected_regressions


def test_charts_compare_with_best_fixed_limit():
    results = {
        "factory": create_fog_results(10, 10),
        "fixed-30": create_fog_results(12, 14),
        "fixed-250": create_fog_results(40, 42),
        "fixed-500": create_fog_results(30, 32),
        "camtuner": create_fog_results(50, 52),
    }
    summaries = summarize_results(results)
    _, phase_labels = plot_gains(summaries).axes[1].get_legend_handles_labels()
    _, timeline_labels = plot_timeline(results, summaries).axes[0].get_legend_handles_labels()
    assert phase_labels == ["A fixed limit of 1/250 s", "camtuner"]
    assert timeline_labels == ["Factory settings", *phase_labels]


def test_night_lead_excludes_other_phases():
    cameras = [create_camera_result(create_day_results("ap50", {"fog": 90, "night": value})) for value in (56, 59, 62)]
    factory_cameras = [create_camera_result(create_day_results())] * 3
    summary = summarize_results({"factory": factory_cameras, "camtuner": cameras})["factory"]
    assert str(summary.camtuner_leads_at_night_by) == "+3.0 ± 2.5"


def test_write_in_steady_lighting_counts_as_late_and_unsettled():
    summary = summarize_camtuner(create_fog_results([3, 40], [3, 40], field_name="write_decisions"))
    assert summary.late_writes == 1
    assert summary.max_decisions_to_settle == 40


def test_worst_daytime_gain_names_camera_and_phase():
    days = [
        create_day_results("ap50", {"noon": 48, "night": 10}),
        create_day_results("ap50", {"backlight": 43, "fog": 90}),
    ]
    summary = summarize_camtuner([create_camera_result(day) for day in days])
    assert summary.worst_daytime_gain == WorstCase(-7, "backlight", 1)
    assert summary.max_second_night_writes is None


def test_second_night_writes_exclude_first_night_and_daytime():
    first_day = create_day_results("writes", {"night": 9})
    second_days = [
        create_day_results("writes", {"noon": 8, "night": 2}),
        create_day_results("writes", {"night": 3, "infrared": 4}),
    ]
    summary = summarize_camtuner([create_camera_result(first_day, day) for day in second_days])
    assert summary.max_second_night_writes == WorstCase(4, "infrared", 1)
