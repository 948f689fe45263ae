"""The guard restores the exposure fields that it tuned on a Hikvision or a Reolink, whatever has changed since."""

from copy import deepcopy
from dataclasses import replace

import pytest

from camtuner.cameras.base import CameraReplacedError, DeviceBusyError
from camtuner.cameras.drivers import reolink_values
from camtuner.cameras.drivers.hikvision_exposure import LEVEL_PATHS
from camtuner.cameras.drivers.reolink_exposure import EXPOSURE_MODES
from camtuner.guard.commands import Guard
from tests.camtuner.cameras.drivers.test_hikvision_exposure import LIMIT_SECTIONS, ExposureModeStub
from tests.camtuner.cameras.drivers.test_reolink import ReolinkStub
from tests.support import WRITE_REASON, create_camera_config
from tests.vendors import open_driver, serve_vendor_camera
from virtual_camera.camera import VirtualCamera


@pytest.fixture
def create_guard(store, clock):
    """Returns a function that creates a guard for a driver. Each call simulates a new process."""
    return lambda driver: Guard(create_camera_config(), driver, store, clock)


def test_hikvision_limits_are_restored_in_manual_mode(connect_driver, create_guard):
    camera = ExposureModeStub("auto", LIMIT_SECTIONS)
    assert create_guard(connect_driver(camera)).get_writer().apply_change({"shutter": "1/50 s"}, *WRITE_REASON)
    camera.select_mode("manual")
    create_guard(connect_driver(camera)).restore_baseline(*WRITE_REASON)
    assert camera.sections["Shutter"] == LIMIT_SECTIONS["Shutter"]


@pytest.mark.parametrize("mode", ["auto", "manual"])
def test_hikvision_record_of_level_elements_restores_levels(connect_driver, create_guard, monkeypatch, mode):
    """Earlier releases tuned the level elements on every model. The tuned gain here equals the gain limit."""
    camera = ExposureModeStub(mode, LIMIT_SECTIONS)
    with monkeypatch.context() as patch:
        patch.setattr("camtuner.cameras.drivers.hikvision_values.select_exposure_paths", lambda *_: LEVEL_PATHS)
        patch.setattr("camtuner.cameras.drivers.hikvision_values.describe_unused_limits", lambda *_: {})
        writer = create_guard(connect_driver(camera)).get_writer()
        assert writer.apply_change({"shutter": "1/50 s", "gain": 94}, *WRITE_REASON)
    create_guard(connect_driver(camera)).restore_baseline(*WRITE_REASON)
    assert camera.sections["Shutter"] == LIMIT_SECTIONS["Shutter"]
    assert camera.sections["Gain"] == LIMIT_SECTIONS["Gain"]
    assert create_guard(connect_driver(camera)).get_writer().ownership.is_restored


def connect_camera_to_recorder(recorder, uid):
    """Makes the Reolink stub `recorder` report a camera with `uid` on its first channel."""
    recorder.objects["status"] = [{"channel": 0, "online": 1, "uid": uid}]


class RecorderStub(ReolinkStub):
    """A Reolink stub whose `objects` may include the list that `GetChannelstatus` returns."""

    def apply_changes(self, changes):
        """Does nothing, since no other client writes to this stub."""


def test_reolink_record_without_uid_is_restored(connect_driver, create_guard):
    recorder = RecorderStub(channel_count=4)
    assert create_guard(connect_driver(recorder)).get_writer().apply_change({"brightness": 90}, *WRITE_REASON)
    connect_camera_to_recorder(recorder, "UID7")
    create_guard(connect_driver(recorder)).restore_baseline(*WRITE_REASON)
    assert recorder.objects["Image"]["bright"] == 128


def test_reolink_recorder_detects_swapped_camera(connect_driver):
    recorder = RecorderStub(channel_count=4)
    connect_camera_to_recorder(recorder, "UID7")
    driver = connect_driver(recorder)
    connect_camera_to_recorder(recorder, "UID8")
    with pytest.raises(CameraReplacedError):
        driver.read_settings()


@pytest.mark.parametrize("method_name", ["identify_device", "read_settings"])
def test_reolink_recorder_omitting_uid_is_not_replacement(connect_driver, method_name):
    recorder = RecorderStub(channel_count=4)
    connect_camera_to_recorder(recorder, "UID7")
    driver = connect_driver(recorder)
    connect_camera_to_recorder(recorder, "")
    with pytest.raises(DeviceBusyError, match="`uid`"):
        getattr(driver, method_name)()


def test_reolink_offline_channel_is_named_before_settings_are_read(connect_driver):
    recorder = RecorderStub(channel_count=4)
    recorder.objects = {"status": [{"channel": 0, "online": 0}]}
    with pytest.raises(DeviceBusyError, match="offline"):
        connect_driver(recorder)


@pytest.mark.parametrize("mode", ["Auto", "Manual"])
def test_reolink_record_without_lower_limit_preserves_it(small_footage, create_guard, mode):
    """Earlier releases stored the shutter without `shutter.min`, which gives the same record as a `min` of 0."""
    with serve_vendor_camera("reolink", VirtualCamera(small_footage)) as server, open_driver(server.entry) as driver:
        server.device.current_settings["Isp"]["exposure"] = mode
        expected_isp = deepcopy(server.device.current_settings["Isp"]) | {"shutter": {"min": 10, "max": 125}}
        assert create_guard(driver).get_writer().apply_change({"shutter": "1/30 s"}, *WRITE_REASON)
        server.device.current_settings["Isp"]["shutter"]["min"] = 10
        create_guard(driver).restore_baseline(*WRITE_REASON)
        assert server.device.current_settings["Isp"] == expected_isp


@pytest.mark.parametrize("baseline_mode", EXPOSURE_MODES)
@pytest.mark.parametrize("selected_mode", EXPOSURE_MODES)
@pytest.mark.parametrize("delay_s", [5, 600])
def test_reolink_restore_preserves_selected_mode(
    small_footage, create_guard, clock, baseline_mode, selected_mode, delay_s
):
    with serve_vendor_camera("reolink", VirtualCamera(small_footage)) as server, open_driver(server.entry) as driver:
        server.device.current_settings["Isp"]["exposure"] = baseline_mode
        expected_isp = deepcopy(server.device.current_settings["Isp"])
        writer = create_guard(driver).get_writer()
        assert writer.apply_change({"shutter": "1/30 s", "contrast": 90}, *WRITE_REASON)
        clock.sleep(delay_s)
        writer.poll_camera()
        if server.device.current_settings["Isp"]["exposure"] != selected_mode:
            server.device.current_settings["Isp"]["exposure"] = selected_mode
            expected_isp["exposure"] = selected_mode
        guard = create_guard(driver)
        guard.restore_baseline(*WRITE_REASON)
        assert server.device.current_settings["Isp"] == expected_isp
        assert guard.record.ownership.is_restored


@pytest.mark.parametrize("mode", EXPOSURE_MODES)
def test_reolink_record_without_mode_name_is_restored(small_footage, create_guard, monkeypatch, mode):
    """Earlier releases stored only whether the exposure mode applies the shutter limit."""
    with serve_vendor_camera("reolink", VirtualCamera(small_footage)) as server, open_driver(server.entry) as driver:
        server.device.current_settings["Isp"]["exposure"] = mode
        expected_isp = deepcopy(server.device.current_settings["Isp"])
        format_shutter = reolink_values._format_shutter
        old_modes = {"Auto": "auto", "LowNoise": "auto", "Manual": "Anti-Smearing"}
        with monkeypatch.context() as patch:
            patch.setattr(
                reolink_values,
                "_format_shutter",
                lambda mode, *limits_ms: format_shutter(old_modes.get(mode, mode), *limits_ms),
            )
            assert create_guard(driver).get_writer().apply_change({"shutter": "1/30 s"}, *WRITE_REASON)
        guard = create_guard(driver)
        guard.restore_baseline(*WRITE_REASON)
        assert server.device.current_settings["Isp"] == expected_isp
        assert guard.record.ownership.is_restored


def test_reolink_unrestored_channel_without_uid_is_busy(connect_driver, create_guard, store):
    recorder = RecorderStub(channel_count=4)
    connect_camera_to_recorder(recorder, "UID7")
    assert create_guard(connect_driver(recorder)).get_writer().apply_change({"brightness": 90}, *WRITE_REASON)
    connect_camera_to_recorder(recorder, "")
    with pytest.raises(DeviceBusyError, match="`uid`"):
        create_guard(connect_driver(recorder)).get_writer()
    assert len(store.list_records()) == 1


def test_reolink_restored_channel_without_uid_keeps_record(connect_driver, create_guard, store):
    recorder = RecorderStub(channel_count=4)
    connect_camera_to_recorder(recorder, "UID7")
    create_guard(connect_driver(recorder)).get_writer()
    connect_camera_to_recorder(recorder, "")
    assert create_guard(connect_driver(recorder)).get_writer().apply_change({"brightness": 90}, *WRITE_REASON)
    connect_camera_to_recorder(recorder, "UID7")
    create_guard(connect_driver(recorder)).restore_baseline(*WRITE_REASON)
    assert recorder.objects["Image"]["bright"] == 128
    assert len(store.list_records()) == 1


def test_reolink_record_with_exact_serial_has_priority(connect_driver, create_guard, store):
    recorder = RecorderStub(channel_count=4)
    connect_camera_to_recorder(recorder, "UID7")
    driver = connect_driver(recorder)
    record = create_guard(driver).get_writer().record
    channel_identity = replace(record.identity, key="0" * 32, serial=driver.device.former_serial, contact_index=9)
    store.record_files.save(replace(record, identity=channel_identity))
    assert create_guard(driver).get_writer().record.identity.key == record.identity.key
