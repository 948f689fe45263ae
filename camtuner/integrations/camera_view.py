"""Presents each camera's state to the web page, the Prometheus metrics and MQTT."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from camtuner.config.camera import CameraConfig
from camtuner.core.conditions import format_condition_phrase
from camtuner.core.controls.formatting import format_distinct_values, format_setting_name, format_values
from camtuner.core.controls.ids import ALL_CONTROLS, IMAGE_CONTROLS, ImageAdjustment
from camtuner.core.controls.values import get_active_values
from camtuner.core.errors import CamtunerError
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.times import format_timestamp
from camtuner.integrations.button_text import replace_commands_with_buttons, replace_resume_with_switch
from camtuner.integrations.comparison import ComparisonFrame
from camtuner.integrations.live_status import LiveStatus
from camtuner.store import Store
from camtuner.store.camera_state import CameraState, is_condition_confirmed


class CameraFleet(Protocol):
    """The part of the daemon that integrations use: its cameras, and whether it is running."""

    @property
    def cameras(self) -> list[CameraConfig]:
        """The configuration of each camera that the daemon runs."""

    @property
    def live_statuses(self) -> list[LiveStatus]:
        """The in-memory status of each camera that the daemon runs."""

    @property
    def is_alive(self) -> bool:
        """Whether every camera worker of the daemon has shown recent activity."""


@dataclass(frozen=True)
class CameraView:
    """Combines one camera's in-memory status and stored state into the data that the integrations publish."""

    live_status: LiveStatus
    camera_state: CameraState
    """The camera's state as read from the store when this view was created."""

    @property
    def name(self) -> str:
        return self.live_status.config.name

    @property
    def baseline_adjustment(self) -> ImageAdjustment | None:
        """The user's baseline values of the image controls, or None unless every control's baseline is known."""
        device = self.live_status.device
        record = self.camera_state.record
        if not (device and record):
            return None
        has_all_controls = device.controls.keys() <= set(get_active_values(record.ownership.baseline))
        return device.get_adjustment(record.ownership.baseline) if has_all_controls else None

    def get_state_fields(self) -> dict[str, Any]:
        """Returns a dict of the camera's status, mode, estimated gain, and current and baseline settings, with the JSON
        fields that docs/reference/api.md documents.
        """
        state = self.camera_state
        settings = state.record.ownership.values if state.record else None
        baseline_settings = state.record.ownership.baseline if state.record else None
        return {
            "camera": self.name,
            "state": state.state,
            "label": state.label,
            "headline": state.headline,
            "reason": replace_resume_with_switch(state.reason) if state.is_paused else state.reason,
            "measured": state.audit_text,
            "mode": state.mode,
            "paused": state.is_paused,
            "tuned": state.is_tuned,
            "failing": state.is_failing,
            "condition": state.assessment.condition,
            **state.estimate.serialize_fields(),
            "settings": settings,
            "owner": baseline_settings,
            "settings_text": format_values(settings),
        }

    def get_summary(self) -> dict[str, Any]:
        """Returns the camera's entry in `/api/cameras`: its state fields, model, frames and controls."""
        frame = self.live_status.latest_frame
        device = self.live_status.device
        return self.get_state_fields() | {
            "name": self.name,
            "reason": replace_commands_with_buttons(self.camera_state.reason),
            "feed_warning": self._describe_stalled_feed(),
            "has_audit": self.camera_state.latest_audit is not None,
            "changes": self.camera_state.changes_text,
            "model": device and device.model,
            "picture": frame
            and {"at_s": frame.at_s, "live": self.live_status.is_live and not self.camera_state.is_failing},
            "comparison": self._describe_comparison(),
            "preview": self._describe_preview(),
            "controls": self._list_controls(),
        }

    def encode_latest_frame(self, *, is_baseline_preview: bool) -> tuple[bytes, float]:
        """Returns the latest frame as a JPEG, and the Unix time of its capture. It also records that it was viewed.

        With `is_baseline_preview`, the frame is simulated at the baseline settings, if those are known. Raises
        `CamtunerError` if there is no frame yet.
        """
        self.live_status.viewed_at_s = time.monotonic()
        frame = self.live_status.latest_frame
        if not frame:
            raise CamtunerError("No image has been received from this camera yet.")
        baseline = self.baseline_adjustment if is_baseline_preview else None
        image = self.live_status.response.render(frame.image, baseline, frame.settings) if baseline else frame.image
        return encode_jpeg(image), frame.at_s

    def _describe_stalled_feed(self) -> str:
        """Returns a warning if the feed has stalled but the camera is not reported as failing yet, or else ""."""
        frame = self.live_status.latest_frame
        if frame is None or self.live_status.feed_state != "stalled" or self.camera_state.is_failing:
            return ""
        return f"The camera has sent no new picture since {format_timestamp(frame.at_s, with_seconds=True)}."

    def _describe_comparison(self) -> dict[str, Any] | None:
        """Returns the capture time, title and caption of the real frames from before and after tuning, or None."""
        comparison = self.live_status.comparison
        if comparison is None:
            return None
        before = comparison.before
        after = comparison.after
        changed_names = [name for name, value in after.settings.items() if value != before.settings.get(name)]
        condition = comparison.condition if is_condition_confirmed(comparison.condition, changed_names) else None
        lighting_text = f" {format_condition_phrase(condition)}" if condition else ""

        def describe_frame(frame: ComparisonFrame, title: str, settings_label: str) -> dict[str, Any]:
            settings = {name: value for name, value in frame.settings.items() if name in changed_names}
            time_text = format_timestamp(frame.at_s, with_seconds=True)
            subject_text = "" if frame.has_subject else " No moving subject was detected in it."
            caption = f"A real frame{lighting_text}, {settings_label}: {format_values(settings)}.{subject_text}"
            return {"at_s": frame.at_s, "title": f"{title}, {time_text}.", "caption": caption}

        return {
            "before": describe_frame(before, "Before", "with your settings"),
            "after": describe_frame(after, "After", "tuned"),
        }

    def _describe_preview(self) -> str | None:
        """Returns the caption of the simulated preview, or None unless an image control differs from its baseline."""
        changed_names = [control["name"] for control in self._list_controls() if control["value"] != control["owner"]]
        image_names = [name for name in changed_names if name in IMAGE_CONTROLS]
        other_names = [format_setting_name(name) for name in changed_names if name not in IMAGE_CONTROLS]
        if not (image_names and self.baseline_adjustment):
            return None
        caption = f"A simulation, not a real frame: the latest frame, recomputed for your {', '.join(image_names)}."
        if other_names:
            caption += f" It still has the tuned {', '.join(other_names)}, so it is not how your settings look."
        return caption

    def _list_controls(self) -> list[dict[str, Any]]:
        """Returns a dict with the name, current value, baseline value, scale and lock of each active camera control, or
        an empty list if the camera has no stored record.
        """
        record = self.camera_state.record
        if not record:
            return []
        lock_sources = dict.fromkeys(record.locked_controls, "command")
        lock_sources |= dict.fromkeys(self.live_status.config.locked, "configuration")
        baseline_values = get_active_values(record.ownership.baseline)
        controls = []
        for name, value in get_active_values(record.ownership.values).items():
            value_texts = format_distinct_values(name, list(dict.fromkeys([value, baseline_values[name]])))
            controls.append(
                {
                    "name": name,
                    "label": format_setting_name(name),
                    "value": value,
                    "value_text": value_texts[0],
                    "owner": baseline_values[name],
                    "owner_text": value_texts[-1],
                    "scale": record.identity.scales.get(name),
                    "lock": lock_sources.get(name),
                    "lockable": name in ALL_CONTROLS and lock_sources.get(name) != "configuration",
                }
            )
        return controls


def create_camera_views(live_statuses: Iterable[LiveStatus], store: Store) -> list[CameraView]:
    """Returns a view for each of `live_statuses`, with that camera's current state from `store`."""
    return [
        CameraView(status, CameraState.from_store(status.config, status.record, store, status.interval_s))
        for status in live_statuses
    ]
