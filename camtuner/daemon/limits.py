"""Decides whether a camera's configured `hours` and `conditions` allow tuning."""

from camtuner.config.camera import CameraConfig
from camtuner.config.schedule import format_span
from camtuner.core.conditions import Condition, format_condition
from camtuner.core.events import Event, EventKind, ReasonCode

UNKNOWN_CONDITION_EVENT = Event(
    EventKind.WAITING, ReasonCode.COLLECTING_FRAMES, "Waits for a few frames, to identify the lighting."
)


def find_schedule_block(config: CameraConfig, now_s: float, condition: Condition | None) -> Event | None:
    """Returns an event that explains why `config` forbids tuning at the Unix time `now_s`, or None if it allows it.

    `condition` is the current lighting condition. If both `hours` and `conditions` are set, a match of either suffices.
    """
    schedule = config.schedule
    if schedule.includes_time(now_s) or condition in config.conditions or not (config.hours or config.conditions):
        return None
    if config.conditions and condition is None:
        return UNKNOWN_CONDITION_EVENT
    period_texts = [format_span(span) for span in config.hours]
    period_texts += [f"for {format_condition(allowed_condition)}" for allowed_condition in config.conditions]
    reason = f"It is set to tune only {' or '.join(period_texts)}."
    if schedule.has_sun_times:
        reason += f" {schedule.describe_next_start(now_s)}"
    return Event(EventKind.HOLDING, ReasonCode.OUTSIDE_LIMITS, reason)
