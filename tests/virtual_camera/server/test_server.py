"""Tests of the virtual camera's VAPIX server and its scene API."""

import asyncio

import httpx
import pytest
import requests
from axis.device import AxisDevice
from axis.models.configuration import Configuration
from requests.auth import HTTPDigestAuth

from camtuner.core.errors import CamtunerError
from camtuner.core.http_server import serve_wsgi
from camtuner.core.imaging.jpeg import decode_jpeg
from tests.support import PASSWORD
from virtual_camera.server.apps import create_vapix_app

BRIGHTNESS_PARAMETER = "ImageSource.I0.Sensor.Brightness"


def send_vapix_request(base_url, path="param.cgi", password=PASSWORD, **query):
    """Sends a GET request for /axis-cgi/`path` with digest authentication, and returns the response."""
    return requests.get(f"{base_url}/axis-cgi/{path}", query, auth=HTTPDigestAuth("operator", password), timeout=10)


def parse_port(base_url):
    """Returns the port at the end of `base_url`, as an integer."""
    return int(base_url.split(":")[-1])


def test_update_with_wrong_password_is_rejected(camera_url, foggy_camera):
    response = send_vapix_request(camera_url, password="guess", action="update", **{BRIGHTNESS_PARAMETER: 1})
    assert response.status_code == 401
    assert foggy_camera.settings.brightness == 47


def test_list_reports_unknown_group_inline_with_status_200(camera_url):
    response = send_vapix_request(camera_url, action="list", group=f"Brand.Brand,No.Such,root.{BRIGHTNESS_PARAMETER}")
    assert response.status_code == 200
    assert response.text.splitlines() == [
        "root.Brand.Brand=camtuner",
        "# Error: Error -1 getting param in group 'No.Such'",
        f"root.{BRIGHTNESS_PARAMETER}=47",
    ]


@pytest.mark.parametrize("value", ["101", "-1", "", "5.5", "٥"])  # noqa: RUF001
def test_update_rejects_invalid_value(camera_url, foggy_camera, value):
    response = send_vapix_request(camera_url, action="update", **{BRIGHTNESS_PARAMETER: value})
    assert response.text.startswith("# Error: Error setting")
    assert foggy_camera.settings.brightness == 47


def test_snapshot_accepts_only_supported_resolution(camera_url):
    response = send_vapix_request(camera_url, "jpg/image.cgi", resolution="320x136")
    assert decode_jpeg(response.content).shape == (136, 320, 3)
    assert send_vapix_request(camera_url, "jpg/image.cgi", resolution="99999x99999").status_code == 400


def test_serve_reports_port_in_use(camera_url, foggy_camera):
    with (
        pytest.raises(CamtunerError, match="Choose another"),
        serve_wsgi(create_vapix_app(foggy_camera), port=parse_port(camera_url)),
    ):
        pass


def test_axis_package_reads_parameters_and_device_information(camera_url):
    async def initialize_vapix_client():
        """Returns the `axis` package's VAPIX client for the virtual camera, with its parameters loaded."""
        async with httpx.AsyncClient(trust_env=False) as session:
            configuration = Configuration(
                session, "127.0.0.1", username="operator", password=PASSWORD, port=parse_port(camera_url)
            )
            client = AxisDevice(configuration).vapix
            await client.initialize()
            await client.params.update()
            return client

    client = asyncio.run(initialize_vapix_client())
    device_information = client.basic_device_info["0"]
    parameters = client.params
    assert device_information.serial_number[:4] == "02CA"
    assert device_information.firmware_version == "11.11.0"
    assert parameters.property_handler["0"].system_serial_number == device_information.serial_number
    assert parameters.brand_handler["0"].product_full_name == device_information.product_full_name
    assert parameters.image_handler["0"].appearance["Resolution"] == "640x272"
    assert parameters["ImageSource"]["I0"]["Sensor"]["Brightness"] == 47


@pytest.mark.parametrize("body", ["", "[]", '{"wether": "fog"}', '{"weather": null}', '{"time": "18:00"}', "[" * 5000])
def test_scene_api_rejects_unauthenticated_request_and_invalid_body(camera_url, foggy_camera, body):
    initial_weather = foggy_camera.weather
    scene_url = f"{camera_url}/vc/scene"
    assert requests.put(scene_url, '{"weather": "night"}', timeout=10).status_code == 401
    response = requests.put(scene_url, body, auth=HTTPDigestAuth("operator", PASSWORD), timeout=10)
    assert response.status_code == 400
    assert list(response.json()) == ["error"]
    assert foggy_camera.weather == initial_weather
