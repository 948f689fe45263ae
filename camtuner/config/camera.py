"""The schema of one entry of `cameras`: its keys, their valid ranges and their defaults."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetPydanticSchema,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from camtuner.config.caps import Caps
from camtuner.config.hours import Span, parse_span
from camtuner.config.location import LOCATION_EXAMPLE, Location
from camtuner.config.parsers import (
    create_url_validator,
    create_validator,
    normalize_keyword,
    parse_range_bounds,
    resolve_config_path,
    split_commas,
)
from camtuner.config.schedule import Schedule
from camtuner.config.section import Section
from camtuner.config.servers import FrigateConfig, Login, NatsConfig, ServerConfig
from camtuner.config.vendors import VENDORS
from camtuner.core.addresses import (
    normalize_rtsp_url,
)
from camtuner.core.conditions import Condition
from camtuner.core.controls.ids import ALL_CONTROLS
from camtuner.core.controls.shutter import ALL_FLICKER_FREE_S, SETTABLE_TIMES_S, format_shutter
from estimators.quality.catalogue import join_analytic_names, resolve_model_path
from estimators.service.protocol import MAX_ANALYTIC_COUNT

SHUTTER_TOLERANCE_S = 1e-4
"""Tolerance at the bounds of a shutter range, so that a bound of 0.0333 in `ranges` includes 1/30."""
DEFAULT_WRITES_PER_DAY = 100
DEFAULT_MIN_GAIN_POINTS = 1.5
FRAME_SOURCES = ("nats", "mjpeg", "rtsp", "frigate_frames")
"""The camera keys that select a frame source other than snapshots. At most one may be set."""
ACCESS_KEYS = {
    *("name", "url", "protocol", "channel", "timeout_s", "allow_basic_over_http", "ca_file", "certificate_sha256"),
    *("username", "password_env", "password_file", "password_credential"),
}
"""The camera keys that are needed to connect to the camera, and therefore to restore its settings."""


def _check_shutter_range(min_s: float, max_s: float, *, reads_plates: bool) -> None:
    """Raises `ValueError` unless the range from `min_s` to `max_s` contains a shutter time that tuning can set."""
    times_s = (SETTABLE_TIMES_S if reads_plates else ALL_FLICKER_FREE_S)[::-1]
    if not any(min_s - SHUTTER_TOLERANCE_S <= time_s <= max_s + SHUTTER_TOLERANCE_S for time_s in times_s):
        time_list = ", ".join(format_shutter(time_s).removesuffix(" s") for time_s in times_s)
        raise ValueError(
            f"the range of shutter holds none of the times that camtuner can set ({time_list} s). "
            "Widen it, or replace it with `locked: [shutter]` to keep your own time"
        )


Mode = Literal["tune", "observe"]
CaseInsensitive = BeforeValidator(normalize_keyword)
CommaSeparated = BeforeValidator(split_commas)
ControlName = Annotated[
    str, GetPydanticSchema(lambda _, get_schema: get_schema(Literal[ALL_CONTROLS])), CaseInsensitive
]
ProtocolName = Annotated[str, GetPydanticSchema(lambda _, get_schema: get_schema(Literal[*VENDORS])), CaseInsensitive]
ModelFile = Annotated[str, create_validator(lambda name: str(resolve_model_path(name)))]
Percent = Annotated[int, Field(ge=0, le=100)]


class Region(Section):
    """A rectangle of the frame. Each edge is in percent of the frame's width or height."""

    left: Percent
    """The left edge, in percent of the frame's width."""
    top: Percent
    """The top edge, in percent of the frame's height."""
    right: Percent
    """The right edge. It must be greater than `left`."""
    bottom: Percent
    """The bottom edge. It must be greater than `top`."""

    @model_validator(mode="after")
    def _check_area(self) -> Self:
        """Validates a `Region`: raises `ValueError` unless `left` < `right` and `top` < `bottom`."""
        if self.left >= self.right or self.top >= self.bottom:
            raise ValueError("left must be less than right, and top less than bottom")
        return self


class CameraConfig(ServerConfig):
    """One entry of `cameras`. After validation, `ranges` holds off as 0 and on as 100."""

    name: str = Field(min_length=1, max_length=64)
    """The camera's unique name in commands and in the journal. The learnt policy is stored under this name."""
    url: Annotated[str, create_url_validator("https://192.0.2.10 or http://gate.example:8080")]
    """`http://` or `https://`, the host, and the port if it is not the standard one."""
    protocol: ProtocolName = "vapix"
    """The camera's API. `vapix` is for Axis cameras. `onvif` requires the `onvif` extra."""
    channel: int | None = Field(None, ge=1, le=256)
    """The channel of a recorder, or of a camera with several sensors. By default, the first channel is used."""
    nats: NatsConfig | None = None
    """Takes frames from a NATS subject."""
    mjpeg: str | None = None
    """Takes frames from the MJPEG stream at this path on the camera, such as `/axis-cgi/mjpg/video.cgi`. Three frames
    must arrive within `timeout_s`.
    """
    rtsp: Annotated[str, create_validator(normalize_rtsp_url)] | None = None
    """Takes frames from this RTSP stream, such as `rtsp://192.0.2.10/stream1`. It requires the `video` extra."""
    rtsp_login: Login | None = None
    """A separate login for `rtsp`, such as `{username: viewer, password_env: STREAM_PASSWORD}`. By default, the
    camera's login is used, but only if the stream is on the host in `url`.
    """
    frigate_name: str | None = Field(None, min_length=1, max_length=128)
    """The camera's name in Frigate. The default is `name`. It requires the `frigate` section."""
    frigate_frames: bool = False
    """Takes frames from Frigate. It requires the `frigate` section."""
    allow_basic_over_http: bool = False
    """Allows logins that expose the password: Basic authentication over HTTP or RTSP, and Reolink's login over HTTP.
    Digest authentication, and Basic over HTTPS, are always allowed.
    """
    analytics: Annotated[tuple[ModelFile, ...], CommaSeparated] = Field(
        ("person",), min_length=1, max_length=MAX_ANALYTIC_COUNT, validate_default=True
    )
    """What to tune for: any of `person`, `car`, `face`, `plate` and the paths of your own `.onnx` estimators."""
    weights: dict[str, Annotated[float, Field(gt=0, le=1000)]] = Field(default_factory=dict)
    """The relative weight of each analytic, such as `{person: 2}`. A weight is above 0 and at most 1000, and its
    default is 1. For your own estimator, use its file name without `.onnx`.
    """
    mode: Annotated[Mode, CaseInsensitive] = "tune"
    """`tune` changes the camera's settings. `observe` only reports what it would change."""
    hours: Annotated[tuple[Annotated[Span, BeforeValidator(parse_span)], ...], CommaSeparated] = ()
    """The time spans in which tuning is allowed, such as `[20:00-06:00]` or `[sunset-sunrise]`."""
    location: Location | None = None
    """The coordinates of a camera at another site. The default is the top-level `location`."""
    conditions: Annotated[tuple[Annotated[Condition, CaseInsensitive], ...], CommaSeparated] = ()
    """The lighting conditions in which tuning is allowed."""
    policy: Annotated[Literal["dyna", "paper"], CaseInsensitive] = "dyna"
    """The learning agent. `paper` is the published method. It requires `writes_per_day`, and cannot be combined with
    `conditions`.
    """
    ranges: dict[ControlName, tuple[float, float]] = Field(default_factory=dict)
    """The allowed `[lowest, highest]` values of each control, such as `{brightness: [20, 90], shutter: [1/60, 1/15],
    wdr: [off, off]}`. The shutter is in seconds, `wdr` and `defog` are `off` or `on`, and other controls are in percent
    of their range. Your own value is always allowed.
    """
    locked: Annotated[tuple[ControlName, ...], CommaSeparated] = ()
    """The controls that camtuner must not change."""
    ignore: tuple[Region, ...] = ()
    """Regions to exclude when the lighting is assessed, such as a flashing sign. The caps still apply to them."""
    writes_per_day: int = Field(DEFAULT_WRITES_PER_DAY, ge=2, le=100_000)
    """The write budget: how many times a day camtuner may write settings to the camera."""
    least_gain_points: float = Field(DEFAULT_MIN_GAIN_POINTS, ge=0)
    """The smallest estimated gain that justifies a write, in points."""
    caps: Caps = Caps()
    """Limits on how far tuning may alter the recording."""
    pause_s: float = Field(1800.0, ge=0, le=7 * 86400)
    """The time for which tuning pauses after somebody else changes the settings, in seconds."""
    settle_s: float = Field(1.5, ge=0, le=20)
    """The minimum time allowed for a write to show in the image, in seconds. camtuner measures longer delays itself, up
    to 30 s more.
    """
    timeout_s: float = Field(5.0, gt=0, le=20)
    """The timeout of each request, in seconds. The wait for an RTSP key frame has a separate timeout."""
    _credentials_directory: Path = PrivateAttr(Path())
    _frigate: FrigateConfig | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _set_credentials_directory(self, info: ValidationInfo) -> Self:
        """Stores the path of `credentials/` beside the configuration file on this camera's model, and returns the
        model.
        """
        self._credentials_directory = resolve_config_path(Path("credentials"), info)
        return self

    @field_validator("ranges", mode="before")
    @classmethod
    def _parse_ranges(cls, ranges: object) -> object:
        """Returns the `ranges` dict with each control's bounds converted to seconds (shutter) or percentages.

        Raises `ValueError` for an invalid bound. A value that is not a dict is returned unchanged.
        """
        if not isinstance(ranges, dict):
            return ranges
        return {name: parse_range_bounds(normalize_keyword(name), bounds) for name, bounds in ranges.items()}

    @field_validator("mjpeg")
    @classmethod
    def _check_mjpeg_path(cls, path: str) -> str:
        """Returns the MJPEG stream's URL `path`. Raises `ValueError` unless it starts with `/` and has no `@` or
        whitespace.
        """
        if not re.fullmatch(r"/[^\s@]*", path):
            raise ValueError("it should be a path on the camera, with no login, such as /axis-cgi/mjpg/video.cgi")
        return path

    @field_validator("analytics")
    @classmethod
    def _resolve_analytic_paths(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """Returns the model file paths in `analytics` as absolute path strings, resolved against the configuration
        file's directory.
        """
        return tuple(str(resolve_config_path(Path(name), info)) for name in names)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Raises `ValueError` if the camera's keys conflict with each other, or if a range is unusable."""
        sources = [f"`{key}`" for key in FRAME_SOURCES if getattr(self, key)]
        if len(sources) > 1:
            raise ValueError(f"give {sources[0]} or {sources[1]}, not both")
        if self.rtsp_login and not self.rtsp:
            raise ValueError("`rtsp_login` is for the stream in `rtsp`. Add that, or remove the login")
        self.check_scheme(self.url, "https")
        if self.conditions and self.policy == "paper":
            raise ValueError("`policy: paper` cannot tell `conditions` apart. Use `hours`, or the default policy")
        if self.schedule.has_sun_times and not self.location:
            raise ValueError(
                f"a sunset or sunrise in `hours` needs `location`. Add it at the top level, as in {LOCATION_EXAMPLE}"
            )
        reversed_controls = [control for control, (low, high) in self.ranges.items() if low > high]
        if reversed_controls:
            raise ValueError(f"the range of {reversed_controls[0]} should be [lowest, highest]")
        if "shutter" in self.ranges and "shutter" not in self.locked:
            _check_shutter_range(*self.ranges["shutter"], reads_plates=self.reads_plates)
        if self.policy == "paper" and "writes_per_day" not in self.model_fields_set:
            raise ValueError(
                "`policy: paper` writes to the camera's flash at nearly every step. "
                "Set `writes_per_day` to match: 86400 divided by `interval_s`"
            )
        names = [Path(file).stem.lower() for file in self.analytics]
        duplicate_names = [name for name in names if names.count(name) > 1]
        if duplicate_names:
            raise ValueError(f"two of `analytics` are named '{duplicate_names[0]}'. Remove one, or rename its file")
        unknown_names = [name for name in self.weights if name not in names]
        if unknown_names:
            raise ValueError(
                f"`weights` has '{unknown_names[0]}', which is not in `analytics`. Use: {', '.join(names)}"
            )
        return self

    @property
    def address(self) -> str:
        """The camera's URL, with its channel if that is above 1. Like `name`, it is unique among the cameras."""
        return f"{self.url} channel {self.channel}" if (self.channel or 1) > 1 else self.url

    @property
    def schedule(self) -> Schedule:
        """The camera's `hours` with its `location`."""
        return Schedule(self.hours, self.location)

    @property
    def frigate_camera_name(self) -> str:
        """The name under which Frigate knows this camera."""
        return self.frigate_name or self.name

    @property
    def frigate_frame_source(self) -> FrigateConfig | None:
        """The Frigate server that supplies this camera's frames, or None unless `frigate_frames` is set."""
        return self._frigate

    @property
    def access_entry(self) -> dict[str, Any]:
        """A camera entry with only `ACCESS_KEYS`, which is enough to connect without the configuration file.

        `password_credential` is relative to that file, so it is converted to a `password_file` path.
        """
        entry = self.model_dump(mode="json", include=ACCESS_KEYS, exclude_defaults=True)
        if credential_name := entry.pop("password_credential", None):
            entry["password_file"] = str(self._credentials_directory / credential_name)
        return entry

    @property
    def analytic_weights(self) -> dict[str, float]:
        """The weight of each analytic, by the stem of its model file. The default weight is 1."""
        names = [Path(file).stem for file in self.analytics]
        return {name: self.weights.get(name.lower(), 1.0) for name in names}

    @property
    def analytic(self) -> str:
        """The combined name of all the camera's analytics, which identifies its policy."""
        return join_analytic_names(self.analytic_weights)

    @property
    def reads_plates(self) -> bool:
        """Whether `plate` is one of the analytics."""
        return "plate" in map(str.lower, self.analytic_weights)

    @property
    def recognises_faces(self) -> bool:
        """Whether `face` is one of the analytics."""
        return "face" in map(str.lower, self.analytic_weights)

    @property
    def is_plate_only(self) -> bool:
        """Whether `plate` is the only analytic."""
        return self.reads_plates and len(self.analytics) == 1

    @property
    def may_go_dark(self) -> bool:
        """Whether a shutter or gain limit may darken everything but the plates. An explicit darkness cap forbids it."""
        return self.is_plate_only and "darkest_level" not in self.caps.model_fields_set

    def can_tune_for_subjects(self, controls: Collection[str]) -> bool:
        """Returns whether `controls` has a tunable limit that depends on the subjects: the shutter's or, if `plate` is
        the only analytic, the gain's. `policy: paper` tunes neither.
        """
        names = ("shutter", "gain") if self.is_plate_only else ("shutter",)
        return self.policy != "paper" and any(name in controls and name not in self.locked for name in names)
