"""Answers camtuner's question about ambiguous controls, as a user who knows the true values."""

from camtuner.guard.decisions import Resolution
from camtuner.store.commands import Command
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor


def read_control_values(protocol, footage, weather, profile_fields):
    """Returns what the driver reads, in `weather`, from a camera whose profiles contain `profile_fields`.

    A question names the driver's controls, while the user edits the vendor's fields. The conversion uses a second
    camera, so that it cannot alter the one under test.
    """
    camera = VirtualCamera(footage, weather, sensor=Sensor())
    with serve_vendor_camera(protocol, camera, day_night=True) as server, open_driver(server.entry) as driver:
        for profile, fields in profile_fields.items():
            server.profiles.set_values(profile, fields)
        driver.identify_device()
        return driver.read_settings()


def create_resolve_command(camera_name, ambiguous_controls, true_values, *, has_manual_edits):
    """Returns the `resolve` command that selects the value in `true_values` for each of `ambiguous_controls`.

    Raises `AssertionError` if `has_manual_edits` is false, or if a control's candidates omit its true value.
    """
    assert has_manual_edits, f"camtuner asked about {ambiguous_controls} without a manual edit"
    for name, candidates in ambiguous_controls.items():
        assert true_values[name] in candidates, (
            f"the user's {name} is {true_values[name]}, which is not among the candidates {candidates}"
        )
    resolution = Resolution(values={name: str(true_values[name]) for name in ambiguous_controls}, forget_inactive=False)
    return Command(camera_name, "resolve", resolution.model_dump_json().encode())
