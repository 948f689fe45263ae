"""The Reolink driver's signature, write precondition and channel checks."""

import flask
import pytest

from camtuner.cameras.base import CameraError, NotFoundError, RequestRefusedError, StaleReadingError

RANGES = {"Image": {"bright": {"min": 0, "max": 255}}, "Isp": {"shutter": {"min": 0, "max": 125}}}


class ReolinkStub:
    """Answers every channel with the objects of channel 0."""

    protocol = "reolink"

    def __init__(self, channel_count=1):
        """Creates a Reolink stub with default `Image` and `Isp` objects, which reports `channel_count` channels."""
        self.channel_count = channel_count
        self.objects = {
            "Image": {"channel": 0, "bright": 128, "hue": 128},
            "Isp": {"channel": 0, "exposure": "Auto", "shutter": {"min": 0, "max": 125}, "nr3d": 1},
        }
        self.changes_after_command = {}
        """Maps a command name to the changes that another client makes once, immediately after that command."""
        self.write_count = 0

    def apply_changes(self, changes):
        """Updates the stored objects. `changes` maps an object name, such as "Isp", to its new field values."""
        self.objects = {name: fields | changes.get(name, {}) for name, fields in self.objects.items()}

    def handle_request(self):
        """Returns the JSON result of the current Reolink command. It stores the objects of a `Set` command, and then
        applies any change that `changes_after_command` holds for the command.
        """
        (request,) = flask.request.get_json()
        command = request["cmd"]
        if command.startswith("Set"):
            self.objects = self.objects | request["param"]
            self.write_count += 1
        device = {"DevInfo": {"serial": "R71", "channelNum": self.channel_count}}
        value = self.objects | device | {"Token": {"name": "token", "leaseTime": 3600}}
        self.apply_changes(self.changes_after_command.pop(command, {}))
        return [{"cmd": command, "code": 0, "value": value, "range": RANGES}]


def test_signature_changes_only_with_unwritten_fields(connect_driver):
    camera = ReolinkStub()
    driver = connect_driver(camera)
    driver.read_settings()
    signature = driver.get_signature()
    driver.write_settings({"shutter": "1/50 s", "brightness": 90})
    camera.apply_changes({"Isp": {"redGain": 99}})
    driver.read_settings()
    assert driver.get_signature() == signature
    camera.apply_changes({"Image": {"hue": 100}})
    driver.read_settings()
    assert driver.get_signature() != signature


@pytest.mark.parametrize("values", [{"shutter": "1/50 s"}, {"brightness": 90}])
@pytest.mark.parametrize("changes", [{"Image": {"bright": 9}}, {"Isp": {"nr3d": 0}}, {"Isp": {"exposure": "Manual"}}])
def test_stale_reading_prevents_write(connect_driver, values, changes):
    """After another client's change, a write raises `StaleReadingError` and sends nothing."""
    camera = ReolinkStub()
    driver = connect_driver(camera)
    driver.read_settings()
    camera.apply_changes(changes)
    with pytest.raises(StaleReadingError):
        driver.write_settings(values)
    assert camera.write_count == 0


def test_change_between_requests_stops_write(connect_driver):
    """Another client's change after the first request causes a partial-write `CameraError`, and is not overwritten."""
    camera = ReolinkStub()
    camera.changes_after_command = {"SetIsp": {"Image": {"bright": 9}}}
    with pytest.raises(CameraError, match="only part") as error:
        connect_driver(camera).write_settings({"shutter": "1/50 s", "brightness": 90})
    assert not isinstance(error.value, RequestRefusedError)
    assert camera.objects["Image"]["bright"] == 9


def test_late_first_request_does_not_stop_write(connect_driver):
    """A write sends its second request even if the camera does not yet report the values of the first."""
    camera = ReolinkStub()
    camera.changes_after_command = {"SetIsp": {"Isp": camera.objects["Isp"]}}
    connect_driver(camera).write_settings({"shutter": "1/50 s", "brightness": 90})
    assert camera.objects["Image"]["bright"] == 90


@pytest.mark.parametrize("command", ["GetImage", "GetIsp"])
def test_read_does_not_mix_profiles(connect_driver, command):
    """If the settings change between the requests of one read, the result holds only the new values."""
    camera = ReolinkStub()
    driver = connect_driver(camera)
    camera.changes_after_command = {command: {"Image": {"bright": 9}, "Isp": {"exposure": "Manual"}}}
    assert driver.read_settings() == {"brightness": 9, "shutter": "1/8 s (Manual)"}


@pytest.mark.parametrize(
    ("channel_count", "expected_message"), [(1, "channel count is 1"), (4, "answers for channel 1")]
)
def test_response_for_other_channel_is_rejected(connect_driver, channel_count, expected_message):
    with pytest.raises(NotFoundError, match=expected_message):
        connect_driver(ReolinkStub(channel_count), channel=2)
