"""The estimated effect of a camera's settings. `status`, the page, MQTT, the metrics and the report all use it."""

from typing import Any, NamedTuple

from camtuner.store.status import Assessment


class Estimate(NamedTuple):
    """The estimated effect of some settings, relative to the baseline. Each field is None if it is unknown."""

    gain_points: float | None = None
    gain_interval_points: tuple[float, float] | None = None
    """The 80% interval of `gain_points`."""
    video_size_ratio: float | None = None
    """The predicted H.264 size divided by that under the baseline."""

    @classmethod
    def from_values(
        cls, gain_points: float, interval_points: tuple[float, float] | None, video_size_ratio: float | None
    ) -> "Estimate":
        """Returns an estimate that is rounded as it is published: gains to 0.1 points, and the size ratio to 0.01."""
        return cls(
            round(gain_points, 1),
            interval_points and (round(interval_points[0], 1), round(interval_points[1], 1)),
            video_size_ratio and round(video_size_ratio, 2),
        )

    def serialize_fields(self) -> dict[str, Any]:
        """Returns the estimate with the keys that every JSON output uses for it."""
        return {
            "estimated_gain_points": self.gain_points,
            "estimated_gain_interval_points": self.gain_interval_points,
            "video_size_ratio": self.video_size_ratio,
        }

    def format_gain(self) -> str:
        """Returns text such as "+14 points (probably +6 to +22)", or "unknown"."""
        if self.gain_points is None:
            return "unknown"
        gain_text = format_gain_points(self.gain_points)
        if self.gain_interval_points is None:
            return gain_text
        lower_points, upper_points = map(round, self.gain_interval_points)
        if lower_points == upper_points:
            return gain_text
        return f"{gain_text} (probably {lower_points:+} to {upper_points:+})"

    def format_video_size(self) -> str:
        """Returns text such as "about 1.6 times as large", "about the same size" or "unknown"."""
        if self.video_size_ratio is None:
            return "unknown"
        size_ratio = round(self.video_size_ratio, 1)
        return "about the same size" if size_ratio == 1 else f"about {size_ratio} times as large"


UNKNOWN_ESTIMATE = Estimate()
BASELINE_ESTIMATE = Estimate(0.0, (0.0, 0.0), 1.0)


def get_estimate(assessment: Assessment, *, is_tuned: bool) -> Estimate:
    """Returns the estimate to publish for a working camera, from its controller's `assessment`.

    A gain that omits a tuned control is not the gain of the settings, so it is unknown.
    """
    if not is_tuned:
        return BASELINE_ESTIMATE
    gain_points = assessment.total_gain_points
    if gain_points is None:
        return UNKNOWN_ESTIMATE
    return Estimate.from_values(gain_points, assessment.gain_interval_points, assessment.video_size_ratio)


def format_gain_points(gain_points: float) -> str:
    """Formats a gain as "+2.5 points", or without decimals if its magnitude rounds to 10 or more."""
    decimal_count = 1 if abs(gain_points) < 9.95 else 0
    return f"{gain_points:+z.{decimal_count}f} points"
