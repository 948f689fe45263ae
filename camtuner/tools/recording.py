"""Records a camera as timestamped images, from which a day profile is built. It never writes to the camera."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from camtuner.cameras.base import Camera, CameraError, LoginRefusedError
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.core.imaging.jpeg import encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from virtual_camera.day.building import SAMPLE_INTERVAL_S

FILE_NAME_FORMAT = "%Y-%m-%d_%H-%M-%S%z.jpg"
RETRY_DELAY_S = 20.0


def record_camera(
    camera: Camera,
    directory: Path,
    duration_s: float,
    report_elapsed_s: Callable[[float], None],
    print_message: Callable[[str], None],
) -> None:
    """Saves frames from `camera` in `directory` at a fixed interval, until `duration_s` after the oldest image there.

    A second call therefore resumes the recording. A camera error is retried, unless it is a rejected login or no
    image has been saved yet.
    """
    start_s = _find_recording_start_s(directory)
    next_capture_s = time.time()
    is_failing = False
    while start_s is None or time.time() < start_s + duration_s:
        if time.time() >= next_capture_s:
            try:
                _save_frame(camera, directory)
                start_s = start_s or time.time()
                next_capture_s = time.time() + SAMPLE_INTERVAL_S
                is_failing = False
            except CameraError as error:
                if start_s is None or isinstance(error, LoginRefusedError):
                    raise
                if not is_failing:
                    print_message(f"{error} Recording goes on when it is back.")
                next_capture_s = time.time() + RETRY_DELAY_S
                is_failing = True
        report_elapsed_s(time.time() - start_s if start_s else 0)
        time.sleep(0.2)


def _save_frame(camera: Camera, directory: Path) -> None:
    """Saves a snapshot, converted to neutral image settings, as a JPEG file named after the current time."""
    capture_settings = camera.identify_device().get_adjustment(camera.read_settings())
    # A profile must describe only the lighting, and a daemon may change the settings during the recording.
    image = ResponseModel().render(camera.capture_frame(), NEUTRAL_ADJUSTMENT, capture_settings)
    file_name = datetime.now().astimezone().strftime(FILE_NAME_FORMAT)
    write_output_file(directory / file_name, encode_jpeg(image, 92))


def _find_recording_start_s(directory: Path) -> float | None:
    """Returns the Unix time of the oldest image in `directory`, or None if it has none. Creates it if necessary."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        file_names = [path.name for path in directory.iterdir() if not path.name.startswith(".")]
        timestamps_s = (datetime.strptime(name, FILE_NAME_FORMAT).timestamp() for name in file_names)  # noqa: DTZ007
        return min(timestamps_s, default=None)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot record into {directory} ({error.strerror}). Give --footage a new directory."
        ) from error
    except ValueError:
        raise InvalidInputError(
            f"{directory} holds files that are not this recording's. Give --footage a new directory."
        ) from None
