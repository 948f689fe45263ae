"""Exports the cameras' state as Prometheus metrics."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from camtuner.core.controls.device import Device, get_exposure_values
from camtuner.core.controls.shutter import parse_shutter_s
from camtuner.core.controls.values import Values
from camtuner.core.events import EventKind
from camtuner.integrations.camera_view import CameraView


@dataclass(frozen=True)
class MetricsCollector:
    """A Prometheus collector for the cameras in `views`."""

    views: Sequence[CameraView]

    def collect(self) -> Iterator[Metric]:
        """Yields each metric family, with samples for every camera whose value is known."""
        up = _create_gauge("camera_up", "0 while the camera is failing or silent.")
        paused = _create_gauge("camera_paused", "1 while tuning is paused, for any reason.")
        tuned = _create_gauge("camera_tuned", "1 while the camera has other settings than yours.")
        quality = _create_gauge("quality", "The estimator's quality of the latest frame, from 0 to 200.")
        gain = _create_gauge("estimated_gain_points", "The predicted gain of the present settings over yours.")
        size_ratio = _create_gauge(
            "video_size_ratio", "The predicted H.264 size under the present settings over yours."
        )
        settings = _create_gauge("setting_percent", "Each control's value.", "control")
        baselines = _create_gauge("owner_setting_percent", "Your value of each control.", "control")
        shutter = _create_gauge("shutter_limit_seconds", "The longest time that the shutter may take.")
        baseline_shutter = _create_gauge("owner_shutter_limit_seconds", "Your value of the shutter limit.")
        entries = CounterMetricFamily(
            "camtuner_journal_entries", "Journal entries since the start, by kind.", labels=["camera", "kind"]
        )
        for view in self.views:
            state = view.camera_state
            up.add_metric([view.name], not state.is_failing)
            paused.add_metric([view.name], state.state == EventKind.PAUSED or state.is_paused)
            tuned.add_metric([view.name], state.is_tuned)
            if state.status and state.status.quality is not None:
                quality.add_metric([view.name], state.status.quality)
            if state.estimate.gain_points is not None:
                gain.add_metric([view.name], state.estimate.gain_points)
            if state.estimate.video_size_ratio is not None:
                size_ratio.add_metric([view.name], state.estimate.video_size_ratio)
            for gauge, adjustment in ((settings, view.live_status.settings), (baselines, view.baseline_adjustment)):
                if view.live_status.device and adjustment:
                    for control in view.live_status.device.image_controls:
                        gauge.add_metric([view.name, control], getattr(adjustment, control))
            device = view.live_status.device
            if device and state.record:
                ownership = state.record.ownership
                _add_exposure_samples(settings, shutter, view.name, device, ownership.values)
                _add_exposure_samples(baselines, baseline_shutter, view.name, device, ownership.baseline)
            for kind in EventKind:
                entries.add_metric([view.name, kind], view.live_status.event_counts[kind])
        yield from (up, paused, tuned, quality, gain, size_ratio)
        yield from (settings, baselines, shutter, baseline_shutter, entries)


def _create_gauge(name: str, help_text: str, *extra_labels: str) -> GaugeMetricFamily:
    """Returns an empty gauge named `camtuner_<name>`, with the label `camera` and then `extra_labels`."""
    return GaugeMetricFamily(f"camtuner_{name}", help_text, labels=["camera", *extra_labels])


def _add_exposure_samples(
    percent_gauge: GaugeMetricFamily, shutter_gauge: GaugeMetricFamily, camera_name: str, device: Device, values: Values
) -> None:
    """Adds the shutter limit in `values` to `shutter_gauge`, and the other exposure controls to `percent_gauge`."""
    for name, value in get_exposure_values(values).items():
        if name == "shutter":
            shutter_gauge.add_metric([camera_name], parse_shutter_s(value))
        elif name in device.controls:
            percent_gauge.add_metric([camera_name, name], device.controls[name].to_percent(value))
