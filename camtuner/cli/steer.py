"""The `camtuner steer` command."""

import math
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from camtuner.cli.common import DEFAULT_CONFIG_PATH, CameraOption, ConfigOption, run_until_stopped
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage

DegreePair = tuple[float, float]


def steer_camera(
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    virtual_footage_path: Annotated[
        Path | None,
        typer.Option(
            "--virtual", metavar="FOOTAGE", help="Steer a virtual camera over this footage, instead of --config."
        ),
    ] = None,
    webcam_index: Annotated[
        int, typer.Option("--webcam", min=0, max=255, metavar="N", help="Use the webcam at /dev/videoN.")
    ] = 0,
    head_video_path: Annotated[
        Path | None, typer.Option("--video", metavar="PATH", help="A recording of a head, instead of a webcam.")
    ] = None,
    speed_percent: Annotated[
        int, typer.Option("--speed", min=1, max=100, help="The speed, in percent of the camera's maximum.")
    ] = 25,
    pan_limits: Annotated[
        DegreePair, typer.Option("--pan", metavar="LEFT RIGHT", help="The pan limits, in degrees.")
    ] = (-90, 90),
    tilt_limits: Annotated[
        DegreePair, typer.Option("--tilt", metavar="DOWN UP", help="The tilt limits, in degrees.")
    ] = (-30, 60),
    onvif_degrees: Annotated[
        DegreePair,
        typer.Option(
            metavar="PAN TILT", help="How far an ONVIF camera turns to either side of its centre, in degrees."
        ),
    ] = (180, 90),
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of the web page, on loopback. 0 selects a free port.")
    ] = 0,
) -> None:
    """Pan and tilt a camera by turning your head. The command tracks your head with a webcam and serves a local web
    page, until you press Ctrl-C.
    """
    from camtuner.companions.steer.centre import COUNTDOWN_S
    from camtuner.companions.steer.head_tracker import iter_frames_in_real_time, iter_webcam_frames, open_webcam
    from camtuner.companions.steer.ptz_controller import MotionLimits
    from camtuner.companions.steer.session import SteeringSession
    from camtuner.companions.steer.wiring import connect_session

    if not all(-180 <= lower < upper <= 180 for lower, upper in (pan_limits, tilt_limits)):
        raise InvalidInputError("Give --pan and --tilt the lower limit first, within 180 degrees, as in --tilt -30 60.")
    if not all(0 < degrees < math.inf for degrees in onvif_degrees):
        raise InvalidInputError("Give --onvif-degrees above 0, as in --onvif-degrees 180 90.")
    frames = (
        iter_frames_in_real_time(Footage(head_video_path))
        if head_video_path
        else iter_webcam_frames(open_webcam(webcam_index))
    )
    print_message = partial(print, file=sys.stderr)
    session = SteeringSession(Path(typer.get_app_dir("camtuner"), "steering.json"), print_message)
    limits = MotionLimits(pan_limits, tilt_limits, speed_percent / 100)
    connection = connect_session(
        session, config_path, camera_name, virtual_footage_path, limits, onvif_degrees, port, print_message
    )
    with connection as (display_name, page_url, watchdog):
        print(f"Steering {display_name}, until Ctrl-C. Watch it at {page_url}", flush=True)
        if session.intent.preferences.neutral:
            print("Turns are measured from the pose that you saved. The page can forget it.", flush=True)
        print(f"Nothing moves until you have faced the screen and held still for {COUNTDOWN_S} s.", flush=True)
        with run_until_stopped():
            session.run(frames, watchdog)
    print("The camera is still, at pan {:.0f} and tilt {:.0f} degrees.".format(*watchdog.status.position))
