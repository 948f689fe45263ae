"""Tests whether a camera's plates and faces have enough pixels to be recognised under any settings."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.config.secrets import read_login_password
from camtuner.core.errors import CamtunerError
from camtuner.core.plates import PLATE_ASPECT_RATIO
from camtuner.daemon.subject_state import load_subject_history
from camtuner.integrations.frigate.areas import FrameSize
from camtuner.integrations.frigate.events import FrigateEvent, fetch_events
from camtuner.integrations.frigate.labels import LABELS_BY_SUBJECT
from camtuner.integrations.frigate.setup import FrigateCamera, fetch_frigate_setup
from camtuner.scene.subjects.estimate import CARRIERS, Subject
from camtuner.scene.subjects.model import SubjectRecord
from camtuner.scene.subjects.posterior import CARRIER_HEIGHT_RATIOS
from camtuner.store import Store

MIN_SIZES_PX: dict[Subject, int] = {"plate": 60, "face": 20}
"""The plate width and the face height below which even a sharp, well exposed image is rarely recognised."""
DIMENSION_NAMES: dict[Subject, str] = {"plate": "wide", "face": "high"}
MAX_CARRIER_WIDTH_FRACTIONS: dict[Subject, float] = {"plate": 1 / 3, "face": 1 / 2}
"""The largest plausible plate width and face height, as a fraction of the width of the carrier's box.

A 0.52 m plate is on a car at least 1.6 m wide, and a 0.22 m face is above shoulders 0.45 m wide.
"""
RECENT_EVENT_COUNT = 100

SizeSource = Literal["history", "frigate_events", "frigate_carriers", "history_carriers"]
"""The daemon's records, the boxes in Frigate's events, an upper bound from their carriers' boxes, or an estimate from
the carriers in the daemon's records.
"""
INFERRED_SIZE_PREFIXES: dict[SizeSource, str] = {"frigate_carriers": "at most about ", "history_carriers": "about "}


@dataclass(frozen=True)
class SubjectSize:
    """The size of one camera's plates (their width) or faces (their height). The field names are JSON keys."""

    subject: Subject
    needed_px: int
    measured_px: int | None
    """The median size in `frame`. None if it is not measured yet."""
    source: SizeSource | None
    sample_count: int
    frame: str
    """The resolution to which `measured_px` refers, such as "1280x720"."""
    stream: Literal["frigate", "camtuner"]
    """The source of `frame`: Frigate's detect stream, or camtuner's frames, which may be downscaled."""
    is_too_small: bool | None
    """None if the size is not measured, or depends on the unknown resolution of a recogniser other than Frigate."""
    message: str


class _Samples(NamedTuple):
    """The sizes of several subjects, in pixels."""

    source: SizeSource
    sizes_px: list[float]


def check_subject_sizes(
    config: Config, config_path: Path, camera: CameraConfig, frame_size: FrameSize
) -> list[SubjectSize]:
    """Returns the size of plates and of faces, for those that are among the analytics of `camera`.

    Where Frigate processes the subject, sizes refer to its detect stream, which is all that its recognisers see.
    Otherwise they refer to `frame_size`, the size of camtuner's own frames.
    """
    analytics = {name.lower() for name in camera.analytic_weights}
    subjects = [subject for subject in MIN_SIZES_PX if subject in analytics]
    if not subjects:
        return []
    records = _load_subject_records(config, camera)
    frigate_camera, events = _fetch_frigate_events(config, config_path, camera, subjects)
    results = []
    for subject in subjects:
        detect_size = None
        if frigate_camera and frigate_camera.recognition[subject].is_active:
            detect_size = frigate_camera.frame_size
        stream_size = detect_size or frame_size
        samples = _select_samples(subject, records, events, stream_size)
        results.append(_assess_size(subject, samples, stream_size, is_frigate_stream=detect_size is not None))
    return results


def _load_subject_records(config: Config, camera: CameraConfig) -> list[SubjectRecord]:
    """Returns the subjects that the daemon has measured on `camera`, without creating a state directory."""
    if not Store.has_state_files(config.state_dir):
        return []
    with closing(Store(config.state_dir)) as store:
        camera_record = store.find_record(camera.name, camera.address)
        return load_subject_history(store, camera_record).records if camera_record else []


def _fetch_frigate_events(
    config: Config, config_path: Path, camera: CameraConfig, subjects: Sequence[Subject]
) -> tuple[FrigateCamera | None, list[FrigateEvent]]:
    """Returns Frigate's entry for `camera`, and its recent events that can contain `subjects`.

    What cannot be fetched is None or empty, because `check_integrations` reports Frigate's errors.
    """
    if not config.frigate:
        return None, []
    frigate_camera = None
    events = []
    with (
        suppress(CamtunerError),
        closing(FrigateApi(config.frigate, read_login_password(config.frigate, "`frigate`", config_path))) as api,
    ):
        frigate_camera = fetch_frigate_setup(api).find_camera(camera)
        for subject in subjects:
            if frigate_camera and (labels := frigate_camera.recognition[subject].event_labels):
                events += fetch_events(api, frigate_camera, labels, {"limit": RECENT_EVENT_COUNT})
    return frigate_camera, events


def _select_samples(
    subject: Subject, records: Sequence[SubjectRecord], events: Sequence[FrigateEvent], stream_size: FrameSize
) -> _Samples | None:
    """Returns the sizes of `subject` in a stream of `stream_size`, from the best source that has any."""
    width, height = stream_size
    # The records are used directly, because `SubjectModel.get_estimates` biases a few of them towards the prior.
    pixels_per_height = max(stream_size) * (PLATE_ASPECT_RATIO if subject == "plate" else 1)
    if sizes_px := [record.height * pixels_per_height for record in records if record.subject == subject]:
        return _Samples("history", sizes_px)

    label = LABELS_BY_SUBJECT[subject]
    if boxes := [event.boxes_by_label[label] for event in events if label in event.boxes_by_label]:
        if subject == "plate":
            return _Samples("frigate_events", [(box.right - box.left) * width for box in boxes])
        return _Samples("frigate_events", [(box.bottom - box.top) * height for box in boxes])

    # A subject that is much too small is never detected, so only its carrier can show that.
    carrier_label = LABELS_BY_SUBJECT[CARRIERS[subject]]
    boxes = [event.boxes_by_label[carrier_label] for event in events if carrier_label in event.boxes_by_label]
    bounds_px = [MAX_CARRIER_WIDTH_FRACTIONS[subject] * (box.right - box.left) * width for box in boxes]
    if bounds_px and round(median(bounds_px)) < MIN_SIZES_PX[subject]:
        return _Samples("frigate_carriers", bounds_px)
    carrier_heights = [record.height for record in records if record.subject == CARRIERS[subject]]
    sizes_px = [height * pixels_per_height / CARRIER_HEIGHT_RATIOS[subject] for height in carrier_heights]
    return _Samples("history_carriers", sizes_px) if sizes_px else None


def _assess_size(
    subject: Subject, samples: _Samples | None, stream_size: FrameSize, *, is_frigate_stream: bool
) -> SubjectSize:
    """Compares the median of `samples` with the size that `subject` needs, and composes the message for the user."""
    needed_px = MIN_SIZES_PX[subject]
    dimension = DIMENSION_NAMES[subject]
    frame = "{}x{}".format(*stream_size)
    stream: Literal["frigate", "camtuner"] = "frigate" if is_frigate_stream else "camtuner"
    stream_text = f"Frigate's {frame} detect stream" if is_frigate_stream else f"camtuner's {frame} frames"
    if samples is None:
        target_text = stream_text if is_frigate_stream else "the stream that your recogniser gets"
        message = (
            f"The size of {subject}s is not measured yet. They must be at least {needed_px} px {dimension} in "
            f"{target_text}. Check again after camtuner has run while some pass."
        )
        return SubjectSize(subject, needed_px, None, None, 0, frame, stream, None, message)

    measured_px = max(round(median(samples.sizes_px)), 1)
    sample_count = len(samples.sizes_px)
    size_text = INFERRED_SIZE_PREFIXES.get(samples.source, "") + str(measured_px)
    is_inferred = samples.source in INFERRED_SIZE_PREFIXES
    sample_text = f"inferred from {CARRIERS[subject]} boxes, median" if is_inferred else "median"
    message = (
        f"{subject.capitalize()}s are {size_text} px {dimension} in {stream_text} ({sample_text} of {sample_count}), "
        f"and recognition needs {needed_px}."
    )
    zoom_factor = math.ceil(10 * needed_px / measured_px) / 10
    needed_width_px = math.ceil(stream_size[0] * needed_px / measured_px)
    is_too_small: bool | None
    if measured_px >= needed_px:
        is_too_small = False
    elif is_frigate_stream:
        is_too_small = True
        message += (
            f" That is too few pixels for any setting to help. Zoom in at least {zoom_factor:g} times, or give Frigate "
            f"the full-size stream for `detect`, with a `detect.width` of at least {needed_width_px}."
        )
    else:
        is_too_small = None
        message += (
            f" At that resolution it is too few pixels for any setting to help. Give your recogniser the full-size "
            f"stream, at least {needed_width_px} px wide, or zoom in at least {zoom_factor:g} times."
        )
    return SubjectSize(
        subject, needed_px, measured_px, samples.source, sample_count, frame, stream, is_too_small, message
    )
