"""The stored channel order of an ONVIF recorder: its file, and its use by the pan/tilt driver."""

import json
from contextlib import closing

import flask
import pytest

from camtuner.cameras.base import DeviceBusyError
from camtuner.cameras.drivers.onvif_session import OnvifSession
from camtuner.cameras.http import CameraHttp
from camtuner.cameras.login_store import get_shared_state_directory
from camtuner.cameras.ptz.onvif import OnvifPanTilt
from camtuner.guard.commands import Guard
from tests.camtuner.cameras.drivers.test_onvif_dependents import SERVICES
from tests.camtuner.cameras.drivers.test_onvif_faults import ACTION_FAILED, THREE_SOURCES, RecorderStub
from tests.support import WRITE_REASON, create_camera_config

PTZ_SERVICE = "<Service><Namespace>http://www.onvif.org/ver20/ptz/wsdl</Namespace><XAddr>/ptz</XAddr></Service>"


def find_channel_file():
    """Returns the path of the only channel file."""
    (path,) = get_shared_state_directory().glob("onvif-channels-*.json")
    return path


def test_channel_file_has_format_version(connect_driver):
    connect_driver(RecorderStub(THREE_SOURCES), channel=2)
    assert json.loads(find_channel_file().read_text()) == {"version": 1, "tokens": THREE_SOURCES}


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"[1]", b'{"version": 1, "tokens": 3}'])
def test_corrupt_channel_file_is_rebuilt(connect_driver, content):
    recorder = RecorderStub(THREE_SOURCES)
    connect_driver(recorder, channel=2)
    find_channel_file().write_bytes(content)
    connect_driver(recorder, channel=2)
    assert json.loads(find_channel_file().read_text())["tokens"] == THREE_SOURCES


def test_channel_file_of_later_version_is_not_overwritten(connect_driver):
    recorder = RecorderStub(THREE_SOURCES)
    connect_driver(recorder, channel=2)
    find_channel_file().write_text('{"version": 2}')
    connect_driver(recorder, channel=2)
    assert find_channel_file().read_text() == '{"version": 2}'


def test_unwritable_channel_file_does_not_block_write(connect_driver):
    recorder = RecorderStub(THREE_SOURCES)
    driver = connect_driver(recorder, channel=2)
    path = find_channel_file()
    path.unlink()
    path.mkdir()
    recorder.sources.remove("Source001")
    driver.identify_device()
    driver.write_settings({"gain": 60})
    assert recorder.written_sources == ["Source002"]


def test_running_driver_ignores_file_rebuilt_from_incomplete_listing(connect_driver):
    recorder = RecorderStub(THREE_SOURCES)
    driver = connect_driver(recorder, channel=2)
    find_channel_file().unlink()
    recorder.sources.remove("Source001")
    connect_driver(recorder, channel=1)
    driver.identify_device()
    driver.write_settings({"gain": 60})
    assert recorder.written_sources == ["Source002"]


@pytest.fixture
def restore_without_file(connect_driver, store, clock):
    """Returns a function that tunes channel 2, deletes the channel file, and restores while one source is offline."""

    def run_restore(recorder, offline_token):
        """Restores from a new driver and guard. `recorder.written_sources` then has only the restore's writes."""
        config = create_camera_config(channel=2)
        writer = Guard(config, connect_driver(recorder, channel=2), store, clock).get_writer()
        writer.apply_change({"gain": 60}, *WRITE_REASON)
        find_channel_file().unlink()
        recorder.sources.remove(offline_token)
        recorder.written_sources.clear()
        Guard(config, connect_driver(recorder, channel=2), store, clock).restore_baseline(*WRITE_REASON)

    return run_restore


def test_restore_selects_recorded_source_without_channel_file(restore_without_file):
    recorder = RecorderStub(THREE_SOURCES)
    restore_without_file(recorder, "Source001")
    assert recorder.written_sources == ["Source002"]


def test_restore_reports_offline_source_without_channel_file(restore_without_file):
    with pytest.raises(DeviceBusyError, match="Channel 2 is offline"):
        restore_without_file(RecorderStub(THREE_SOURCES), "Source002")


def test_pan_tilt_keeps_channel_while_earlier_source_is_offline(connect_driver, serve_view):
    recorder = RecorderStub(THREE_SOURCES)
    recorder.contents["GetServices"] = SERVICES + PTZ_SERVICE
    connect_driver(recorder, channel=2)
    recorder.sources.remove("Source001")
    request_bodies = []

    def handle_request():
        """Records the request, and returns the recorder's response with a PTZ configuration in each profile."""
        request_bodies.append(flask.request.get_data(as_text=True))
        return recorder.handle_request().replace("</Profiles>", '<PTZConfiguration token="c"/></Profiles>')

    config = create_camera_config(url=serve_view(handle_request), protocol="onvif", channel=2)
    with closing(CameraHttp(config, None)) as http:
        OnvifPanTilt(OnvifSession(http), (180, 90)).set_velocity((1, 0))
    assert "Source002" in request_bodies[-1]


def test_failed_position_read_is_not_retried(serve_view):
    """A retry would delay the stop of a moving mount."""
    camera = RecorderStub()
    camera.contents["GetServices"] = SERVICES + PTZ_SERVICE
    camera.faults["GetStatus"] = [ACTION_FAILED]

    def handle_request():
        """Returns the camera's response with a PTZ configuration in each profile."""
        response = flask.make_response(camera.handle_request())
        response.data = response.data.replace(b"</Profiles>", b'<PTZConfiguration token="c"/></Profiles>')
        return response

    config = create_camera_config(url=serve_view(handle_request), protocol="onvif")
    with closing(CameraHttp(config, None)) as http, pytest.raises(DeviceBusyError, match="GetStatus"):
        OnvifPanTilt(OnvifSession(http), (180, 90)).get_position()
    assert camera.request_counts["GetStatus"] == 1
