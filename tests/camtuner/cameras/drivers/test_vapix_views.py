"""The mapping between the views of an Axis camera and its sensors."""

import flask
import pytest

from camtuner.cameras.base import NotFoundError
from camtuner.cameras.drivers.vapix_views import CompositeViewError, find_full_view_number, find_view_channel
from camtuner.cameras.http import CameraHttp
from tests.support import create_camera_config

ONE_SENSOR_VIEWS = [("0", "View Area 1"), ("0", "Gate")]
TWO_SENSOR_VIEWS = [("0", "Left"), ("0", "View Area 2"), ("1", "Right"), ("0", "Quad view"), ("quad", "View Area 5")]


def format_views(views):
    """Returns the `param.cgi` listing of `views`, which are pairs of a source and a name."""
    return "".join(
        f"root.Image.I{index}.Source={source}\nroot.Image.I{index}.Name={name}\n"
        for index, (source, name) in enumerate(views)
    )


@pytest.fixture
def create_client(serve_view):
    """Returns a function that serves a camera with the given views, and returns its HTTP client."""
    return lambda views: CameraHttp(create_camera_config(url=serve_view(lambda: format_views(views))), None)


@pytest.mark.parametrize(
    ("views", "view_number", "expected_channel"),
    [(ONE_SENSOR_VIEWS, 2, 1), (TWO_SENSOR_VIEWS, 1, 1), (TWO_SENSOR_VIEWS, 2, 1), (TWO_SENSOR_VIEWS, 3, 2)],
)
def test_view_lookup_returns_sensor_channel(create_client, views, view_number, expected_channel):
    assert find_view_channel(create_client(views), view_number) == expected_channel


@pytest.mark.parametrize("view_number", [4, 5])
def test_composite_view_has_no_channel(create_client, view_number):
    with pytest.raises(CompositeViewError, match="several sensors"):
        find_view_channel(create_client(TWO_SENSOR_VIEWS), view_number)


def test_missing_view_error_names_url_parameter(create_client):
    with pytest.raises(NotFoundError, match="camera=3"):
        find_view_channel(create_client(ONE_SENSOR_VIEWS), 3)


@pytest.mark.parametrize(("channel", "expected_view_number"), [(1, 1), (2, 3)])
def test_full_view_is_first_view_of_sensor(create_client, channel, expected_view_number):
    assert find_full_view_number(create_client(TWO_SENSOR_VIEWS), channel) == expected_view_number


def test_view_lookup_sends_companion_query(serve_view):
    url = serve_view(lambda: format_views(ONE_SENSOR_VIEWS) if "Axis-Orig-Sw" in flask.request.args else ("", 403))
    assert find_view_channel(CameraHttp(create_camera_config(url=url), None), 2) == 1
