"""Tests of each vendor's virtual camera, with third-party clients that share no code with camtuner's drivers."""

import asyncio

import pytest
from aiodahua import DahuaClient
from pyhik.isapi import ISAPIClient
from reolink_aio.api import Host

from tests.support import PASSWORD
from tests.vendors import serve_vendor_camera
from virtual_camera.camera import VirtualCamera
from virtual_camera.imaging.sensor import Sensor

JPEG_SIGNATURE = b"\xff\xd8"


@pytest.fixture
def virtual_camera(small_footage):
    """A virtual camera on `small_footage`, with a simulated sensor that drops no frames when WDR switches."""
    return VirtualCamera(small_footage, sensor=Sensor(wdr_gap_s=0))


def test_pyhik_reads_and_writes_settings_and_resolves_wdr_conflict(virtual_camera):
    with serve_vendor_camera("hikvision", virtual_camera) as server:
        client = ISAPIClient("127.0.0.1", server.port, "operator", PASSWORD)
        assert "Shutter/ShutterLevel" in [setting.path for setting in client.get_image_settings()]
        assert client.set_image_setting("Shutter/ShutterLevel", "1/50").success
        assert client.set_image_setting("WDR/mode", "open").also_changed == {"BLC/enabled": "false"}
        assert client.get_snapshot().startswith(JPEG_SIGNATURE)
    assert virtual_camera.exposure.shutter_s == 1 / 50
    assert virtual_camera.exposure.wdr is True


def test_aiodahua_sets_shutter_range_and_restores_auto_exposure(virtual_camera):
    async def run_client_session(port):
        """Sets a 1/50 s shutter through the aiodahua client, restores auto-exposure and fetches a snapshot, asserting
        that each step works.
        """
        async with DahuaClient("127.0.0.1", "operator", PASSWORD, port=port) as client:
            assert await client.async_set_shutter_range("1/50")
            assert len(await client.async_get_exposure()) == 3
            assert virtual_camera.exposure.shutter_s == 1 / 50
            assert await client.async_set_exposure_auto()
            snapshot = await client.async_get_snapshot(1)
            assert snapshot.startswith(JPEG_SIGNATURE)

    with serve_vendor_camera("dahua", virtual_camera) as server:
        asyncio.run(run_client_session(server.port))
    assert virtual_camera.exposure.shutter_s == 1 / 6


def test_reolink_aio_logs_in_enables_wdr_and_logs_out(virtual_camera):
    async def run_client_session(server):
        """Logs in with reolink_aio, asserts that the camera has one session, enables WDR, and logs out."""
        host = Host("127.0.0.1", "operator", PASSWORD, port=server.port, use_https=False)
        await host.login()
        assert len(server.device.sessions) == 1
        read_command = {"cmd": "GetIsp", "action": 0, "param": {"channel": 0}}
        (response,) = await host.send([read_command], expected_response_type="json")
        isp_settings = response["value"]["Isp"] | {"backLight": "DynamicRangeControl"}
        await host.send_setting([{"cmd": "SetIsp", "action": 0, "param": {"Isp": isp_settings}}])
        await host.logout()

    with serve_vendor_camera("reolink", virtual_camera) as server:
        asyncio.run(run_client_session(server))
    assert virtual_camera.exposure.wdr is True
    assert server.device.sessions == {}
