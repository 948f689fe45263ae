"""Tests the connection to Frigate, if the configuration names it."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from camtuner.cameras.frigate_api import FrigateApi
from camtuner.config.camera import CameraConfig
from camtuner.config.schema import Config
from camtuner.config.secrets import read_login_password
from camtuner.core.errors import CamtunerError
from camtuner.integrations.frigate.setup import fetch_frigate_setup


def check_frigate(config: Config, config_path: Path, cameras: Sequence[CameraConfig]) -> tuple[list[str], list[str]]:
    """Connects to the Frigate server, if configured, and checks that it has each of `cameras`.

    Returns a list of informational messages and a list of error messages. A connection error is not raised.
    """
    if not config.frigate:
        return [], []
    try:
        password = read_login_password(config.frigate, "`frigate`", config_path)
        with closing(FrigateApi(config.frigate, password)) as api:
            setup = fetch_frigate_setup(api)
    except CamtunerError as error:
        return [], [str(error)]
    notes = [f"Frigate at {api.url} answers."]
    errors = []
    for camera in cameras:
        mismatch_message = setup.get_missing_camera_warning(camera)
        if not mismatch_message:
            frigate_camera = setup.find_camera(camera)
            if frigate_camera and frigate_camera.no_events_reason:
                notes.append(f"{camera.name}: changes may not wait for motion. {frigate_camera.no_events_reason}")
            continue
        # A camera need not be known to Frigate, unless its configuration refers to Frigate.
        if camera.frigate_name or camera.frigate_frames:
            errors.append(mismatch_message)
        else:
            notes.append(mismatch_message)
    return notes, errors
