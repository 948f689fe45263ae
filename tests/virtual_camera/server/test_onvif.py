"""Tests of the ONVIF server, with a client that uses the official WSDLs and shares no code with camtuner's driver."""

import asyncio
from pathlib import Path

import onvif
import pytest
import requests

from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.jpeg import decode_jpeg
from tests.support import PASSWORD
from virtual_camera.server.apps import create_onvif_app
from virtual_camera.server.login import DigestLogin
from virtual_camera.server.onvif import OnvifDevice

WSDL_DIRECTORY = Path(onvif.__file__).with_name("wsdl")


def run_with_client(device, callback, password=PASSWORD):
    """Serves `device` on loopback, awaits `callback` with a connected third-party client, and returns its result."""

    async def run_client_session(port):
        """Connects an ONVIF client to `port`, awaits `callback` with it, closes it, and returns the result."""
        client = onvif.ONVIFCamera("127.0.0.1", port, "operator", password, str(WSDL_DIRECTORY))
        try:
            await client.update_xaddrs()
            return await callback(client)
        finally:
            await client.close()

    with serve_wsgi(create_onvif_app(device)) as port:
        return asyncio.run(run_client_session(port))


@pytest.fixture
def onvif_device(foggy_camera):
    """An emulated ONVIF device for `foggy_camera`, which requires the login "operator" with `PASSWORD`."""
    return OnvifDevice(foggy_camera, DigestLogin("operator", PASSWORD))


def test_third_party_client_reads_and_writes_imaging_settings(onvif_device):
    async def check_services_and_fetch_snapshot(client):
        """Asserts that the ONVIF device, media and imaging services work, including valid and invalid writes, and that
        a snapshot needs a login. Returns the snapshot's JPEG bytes.
        """
        management_service = await client.create_devicemgmt_service()
        media_service = await client.create_media_service()
        imaging_service = await client.create_imaging_service()

        assert (await management_service.GetDeviceInformation()).Manufacturer == "camtuner"
        assert (await management_service.GetSystemDateAndTime()).UTCDateTime.Date.Year > 2024
        services = await management_service.GetServices({"IncludeCapability": False})
        assert len(services) == len(onvif_device.services)

        (video_source,) = await media_service.GetVideoSources()
        (profile,) = await media_service.GetProfiles()
        assert video_source.token == "000"
        assert profile.VideoSourceConfiguration.SourceToken == video_source.token

        source_arguments = {"VideoSourceToken": video_source.token}
        options = await imaging_service.GetOptions(source_arguments)
        assert options.Brightness.Max == 255
        assert options.Sharpness.Min == -50
        valid_settings = {"Brightness": 204, "Sharpness": -50}
        await imaging_service.SetImagingSettings(source_arguments | {"ImagingSettings": valid_settings})
        settings = await imaging_service.GetImagingSettings(source_arguments)
        assert settings.Brightness == 204
        assert settings.ColorSaturation == 57
        assert settings.Sharpness == -50
        invalid_settings = {"Brightness": 0, "Contrast": 256}
        with pytest.raises(Exception, match="settings are invalid"):
            await imaging_service.SetImagingSettings(source_arguments | {"ImagingSettings": invalid_settings})

        snapshot_url = (await media_service.GetSnapshotUri({"ProfileToken": profile.token})).Uri
        assert requests.get(snapshot_url).status_code == 401
        return requests.get(snapshot_url, auth=requests.auth.HTTPDigestAuth("operator", PASSWORD)).content

    snapshot = run_with_client(onvif_device, check_services_and_fetch_snapshot)
    assert decode_jpeg(snapshot).shape == (272, 640, 3)
    assert onvif_device.camera.settings == (80, 52, 57, 0)


@pytest.mark.parametrize(("password", "clock_offset_s"), [("wrong", 0), (PASSWORD, 20)])
def test_server_rejects_invalid_or_expired_token(onvif_device, password, clock_offset_s):
    """An ONVIF request is refused as not authorized if the password is wrong, or if the device's clock is 20 s ahead of
    the client's.
    """

    async def request_device_information(client):
        """Sends the ONVIF request `GetDeviceInformation` through `client`, and discards the reply."""
        management_service = await client.create_devicemgmt_service()
        await management_service.GetDeviceInformation()

    onvif_device.clock_offset_s = clock_offset_s
    with pytest.raises(Exception, match="not authorized"):
        run_with_client(onvif_device, request_device_information, password)
