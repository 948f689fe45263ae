"""Learns a timestamp's font from the start of a video, and validates it on a longer part of that video."""

import itertools
from pathlib import Path

import numpy as np

from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.imaging.footage import Footage
from estimators.companions.scan.digits import DigitTemplates, Strip
from estimators.companions.scan.timestamps import TimestampFlag, repair_timestamps

TRAINING_DURATION_S = 4
VALIDATION_DURATION_S = 20
MIN_READ_FRACTION = 0.8


def learn_font(footage: Footage, strip: Strip, first_timestamp: str, output_path: Path) -> tuple[float, int]:
    """Learns digit templates from `footage`, whose first frame shows `first_timestamp`, and writes `output_path`.

    Returns the fraction of the validation frames that the templates read, and the latest timestamp in milliseconds.
    Raises `InvalidInputError` if that fraction is below `MIN_READ_FRACTION` or the first timestamp is misread.
    """
    lazy_frames = itertools.takewhile(lambda frame: frame.at_s < VALIDATION_DURATION_S, footage.iter_lazy_frames())
    timed_cells = [(frame.at_s, strip.extract_cells(frame.read())) for frame in lazy_frames]
    training_cells = [(time_s, cells) for time_s, cells in timed_cells if time_s < TRAINING_DURATION_S]
    templates = DigitTemplates.from_frames(training_cells, first_timestamp)
    readings_ms = np.array([templates.read_number(cells) for _, cells in timed_cells])
    timestamps_ms, flags = repair_timestamps(readings_ms, footage.frames_per_s)
    read_fraction = (flags == TimestampFlag.READ).mean()
    if read_fraction < MIN_READ_FRACTION or timestamps_ms[0] != int(first_timestamp):
        raise InvalidInputError(
            f"The templates do not read {footage.path} back as counting milliseconds from {first_timestamp}. "
            "Check --first and the strip's position. "
            "Each digit must fill a square cell, light on a plain dark background."
        )
    write_output_file(output_path, templates.serialize())
    return read_fraction, timestamps_ms.max()
