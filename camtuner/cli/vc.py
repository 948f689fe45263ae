"""The `camtuner vc` commands, which serve a virtual camera and build its day profile."""

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import numpy as np
import typer

from camtuner.cameras.connect import open_camera
from camtuner.cli.common import (
    CameraOption,
    NatsOption,
    NatsUsernameOption,
    create_nats_broker,
    read_password_variable,
    run_until_stopped,
    save_plot_beside,
    show_progress_bar,
    validate_positive,
    wait_for_stop,
)
from camtuner.cli.traffic import FacesOption, PlateRegionOption, PlatesOption, create_carrier_source, create_traffic
from camtuner.config.loading import load_config
from camtuner.config.secrets import Passwords
from camtuner.core.addresses import validate_nats_subject
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import Footage
from camtuner.core.times import format_time_of_day, parse_time
from virtual_camera.imaging.weather import WEATHERS

app = typer.Typer(help="Run a virtual camera, to try camtuner or to train it without a real one.", no_args_is_help=True)

FootageOption = Annotated[Path, typer.Option("--footage", metavar="PATH", help="A video, or a directory of images.")]
MIN_REPORTED_GAP_S = 3600
"""The minimum length of a gap in a profile's coverage that causes a warning."""
MAX_PEDESTRIAN_SPEED = 20
"""The maximum of `--subject-speed` for drawn people, in subject heights per second."""
MAX_TRAFFIC_SPEED = 200
"""The same for plates and faces."""


@app.command("serve")
def serve_virtual_camera(
    context: typer.Context,
    footage_path: Annotated[
        Path | None,
        typer.Option(
            "--footage",
            metavar="PATH",
            help="A video, or a directory of images. It is optional with --plates or --faces.",
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 selects a free port.")] = 8080,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    vendor: Annotated[
        Literal["axis", "onvif", "hikvision", "dahua", "reolink"],
        typer.Option("--make", case_sensitive=False, help="The vendor API to emulate."),
    ] = "axis",
    use_onvif: Annotated[bool, typer.Option("--onvif", help="The same as `--make onvif`.")] = False,
    has_pan_tilt: Annotated[
        bool, typer.Option("--pan-tilt", help="Show a part of the footage, and pan and tilt over it.")
    ] = False,
    weather: Annotated[
        str, typer.Option(metavar="NAME", help=f"The simulated lighting: one of {', '.join(WEATHERS)}.")
    ] = "clear",
    has_day_night_profiles: Annotated[
        bool,
        typer.Option(
            "--day-night", help="Keep separate day and night profiles, and switch between them with the lighting."
        ),
    ] = False,
    sensor_seed: Annotated[
        int | None,
        typer.Option(
            "--sensor",
            min=0,
            metavar="N",
            help="Simulate a random sensor with this seed, instead of the typical sensor.",
        ),
    ] = None,
    subject_speed: Annotated[
        float | None,
        typer.Option(
            metavar="HEIGHTS",
            callback=validate_positive,
            help="Draw three people who cross the view at this speed, in body heights per second. With --plates or "
            "--faces, it sets the median speed of those subjects.",
        ),
    ] = None,
    has_plates: PlatesOption = False,
    plate_region: PlateRegionOption = None,
    face_directory: FacesOption = None,
    subject_size_px: Annotated[
        int | None,
        typer.Option(
            "--subject-size", metavar="PX", help="The median width of a plate, or height of a face, in pixels."
        ),
    ] = None,
    profile_path: Annotated[
        Path | None, typer.Option("--profile", metavar="FILE", help="A file from `vc profile`, for --time.")
    ] = None,
    time_of_day: Annotated[
        str | None, typer.Option("--time", metavar="HH:MM", help="Show the footage at this time of day.")
    ] = None,
    username: Annotated[
        str, typer.Option(metavar="NAME", help="The user name to require, with --password-env.")
    ] = "operator",
    password_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="Require the password in this environment variable.")
    ] = None,
    nats: NatsOption = None,
    nats_subject: Annotated[
        str, typer.Option("--subject", metavar="SUBJECT", help="The NATS subject, with --nats.")
    ] = "camtuner.frames",
    nats_username: NatsUsernameOption = None,
) -> None:
    """Serve footage in a loop as a camera would, until stopped. The virtual camera emulates a vendor's HTTP API, and
    can also publish its frames to NATS.
    """
    # Imported here to keep them out of the daemon's memory, since it runs from the same program.
    import asyncio

    from camtuner.core.http_server import serve_wsgi
    from virtual_camera.camera import VirtualCamera
    from virtual_camera.day.profile import read_profile
    from virtual_camera.imaging.pedestrians import create_pedestrians
    from virtual_camera.imaging.sensor import Sensor
    from virtual_camera.mount import Mount
    from virtual_camera.server.apps import VENDOR_DEVICE_TYPES, create_app_and_device
    from virtual_camera.server.login import DigestLogin
    from virtual_camera.server.profiles_api import enable_day_night
    from virtual_camera.server.scene_api import change_scene
    from virtual_camera.server.streaming import stream_frames
    from virtual_camera.traffic.street import create_street_footage

    login = DigestLogin(username, read_password_variable(password_env, "--password-env")) if password_env else None
    broker = create_nats_broker(nats, nats_username)
    nats_subject = validate_nats_subject(nats_subject)
    if vendor in VENDOR_DEVICE_TYPES and (use_onvif or has_pan_tilt):
        raise InvalidInputError(f"--make {vendor} has neither ONVIF nor pan and tilt. Leave out one of the options.")
    if profile_path and sensor_seed is not None:
        raise InvalidInputError(
            "A profile has the real camera's exposure in it already. Give --profile or --sensor, not both."
        )
    source = create_carrier_source(has_plates, plate_region, face_directory)
    max_speed = MAX_TRAFFIC_SPEED if source else MAX_PEDESTRIAN_SPEED
    if subject_speed and subject_speed > max_speed:
        raise InvalidInputError(f"Give a --subject-speed of at most {max_speed} heights a second.")
    if source and profile_path:
        raise InvalidInputError("Plates and faces need a sensor, and a camera with --profile has none. Leave it out.")
    if not source and subject_size_px is not None:
        raise InvalidInputError("--subject-size is the size of a plate or a face. Add --plates or --faces.")
    if footage_path:
        footage = Footage(footage_path)
    elif source:
        footage = create_street_footage(Path(context.with_resource(TemporaryDirectory())))
    else:
        raise InvalidInputError("There is nothing to serve. Give --footage, --plates or --faces.")
    day_profile = read_profile(profile_path) if profile_path else None
    mount = Mount() if has_pan_tilt else None
    if profile_path:
        sensor = None
    elif sensor_seed is None:
        sensor = Sensor()
    else:
        sensor = Sensor.create_random(np.random.default_rng(sensor_seed))
    traffic = create_traffic(source, footage, subject_size_px, subject_speed) if source else None
    sprites = create_pedestrians(footage.width, footage.height, subject_speed) if subject_speed and not source else ()
    camera = VirtualCamera(footage, profile=day_profile, mount=mount, sensor=sensor, sprites=sprites, traffic=traffic)
    change_scene(camera, {"weather": weather, "time": time_of_day})
    wsgi_app, device = create_app_and_device("onvif" if use_onvif else vendor, camera, login)
    if has_day_night_profiles:
        enable_day_night(wsgi_app, device)
    with serve_wsgi(wsgi_app, host, port) as bound_port, run_until_stopped():
        print(f"Serving {footage_path or 'a drawn street'} at http://{host}:{bound_port}", flush=True)
        if broker:
            with asyncio.Runner() as runner, suppress(asyncio.CancelledError):
                # Signals cancel the task, because an exception raised inside the NATS client could be swallowed there.
                loop = runner.get_loop()
                task = loop.create_task(stream_frames(camera, broker, nats_subject, partial(print, flush=True)))
                for signal_number in (signal.SIGTERM, signal.SIGINT):
                    loop.add_signal_handler(signal_number, task.cancel)
                loop.run_until_complete(task)
        else:
            wait_for_stop()


@app.command("profile")
def create_day_profile(
    footage_path: FootageOption,
    output_path: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The profile file to create.")
    ] = Path("day.profile"),
    start_time: Annotated[
        str | None,
        typer.Option("--start", metavar="HH:MM", help="The footage's start time, if its file names do not give it."),
    ] = None,
    hours: Annotated[
        float | None,
        typer.Option(
            metavar="H",
            max=744,
            callback=validate_positive,
            help="The real duration of a time-lapse, or the duration to record, in hours.",
        ),
    ] = None,
    config_path: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="FILE", help="First record this camera into --footage, for 24 hours."),
    ] = None,
    camera_name: CameraOption = None,
) -> None:
    """Measure a camera's lighting over a day, so that its footage can be shown at any time of day. The command writes a
    profile file and its plot, and prints the coverage. With --config, it first records the camera.
    """
    from camtuner.core.checkpoints import Checkpoint
    from camtuner.core.files import check_creatable
    from camtuner.tools.recording import record_camera
    from virtual_camera.day.building import Recording, build_profile
    from virtual_camera.day.plot import plot_day
    from virtual_camera.day.profile import SLOT_COUNT

    check_creatable(output_path)
    if config_path and start_time:
        raise InvalidInputError("A recording from --config begins now. Leave out --start.")
    if config_path:
        duration_s = 3600 * (hours or 24)
        hours = None  # The recorded file names contain the capture times, so the footage needs no time-lapse duration.
        camera_config = load_config(config_path).select_single_camera(camera_name)
        passwords = Passwords.load(camera_config, config_path)
        with open_camera(camera_config, passwords) as camera, show_progress_bar("Recording") as report_progress:
            record_camera(
                camera,
                footage_path,
                duration_s,
                lambda elapsed_s: report_progress(elapsed_s, duration_s),
                partial(print, file=sys.stderr),
            )
    footage = Footage(footage_path)
    start_s = None if start_time is None else parse_time(start_time)
    recording = Recording(footage, start_s, hours)
    checkpoint = Checkpoint(output_path, ("profile", recording.footage.get_fingerprint(), recording.start_s, hours))
    with show_progress_bar("Measuring") as report_progress:
        day_profile = build_profile(recording, checkpoint, report_progress)
    checkpoint.finish(day_profile.encode())

    covered_slot_count = int((day_profile.frames > 0).sum())
    print(
        f"Coverage: {covered_slot_count} of {SLOT_COUNT} quarter-hours ({covered_slot_count / SLOT_COUNT:.0%}), "
        f"from {day_profile.frames.sum()} frames."
    )
    for gap_start_s, gap_length_s in day_profile.list_gaps():
        if gap_length_s >= MIN_REPORTED_GAP_S:
            print(
                f"Nothing for {gap_length_s / 3600:g} h from {format_time_of_day(gap_start_s)}: "
                "interpolated, and not to be trusted."
            )
    truncated_at_s = recording.footage.truncated_at_s
    if truncated_at_s is not None:
        print(
            f"{footage_path} is damaged: it ends after {truncated_at_s:.0f} s of {recording.footage.duration_s:.0f} s."
        )
    elif covered_slot_count == 1 and not recording.footage.files and not hours:
        print("If the video is a time-lapse, say how long it took with --hours.")
    plot_path = save_plot_beside(output_path, plot_day(day_profile))
    print(f"Wrote {output_path}, and drew it in {plot_path}.")
