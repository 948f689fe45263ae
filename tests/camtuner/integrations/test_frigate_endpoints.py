"""Tests the inference of a camera's control endpoints from Frigate's configuration. No URL is opened."""

import pytest

from camtuner.integrations.frigate.endpoints import EndpointResolver
from tests.frigate import parse_frigate_config

RESTREAM_URL = "rtsp://127.0.0.1:8554/gate"
RECORDER_URL = "rtsp://*:*@nvr:554/Streaming/Channels/301"


def resolve_endpoints(*paths, onvif=None, variables=None, **go2rtc):
    """Returns the endpoints and the reasons for a camera with the input `paths`, on a Frigate at 192.0.2.5."""
    resolver = EndpointResolver({"go2rtc": go2rtc, "environment_vars": variables}, "http://192.0.2.5:5000")
    return resolver.resolve_endpoints({"ffmpeg": {"inputs": [{"path": path} for path in paths]}, "onvif": onvif})


def list_addresses(*paths, **options):
    """Returns the address and the channel of each endpoint."""
    endpoints, _ = resolve_endpoints(*paths, **options)
    return [(endpoint.address, endpoint.channel) for endpoint in endpoints]


@pytest.mark.parametrize(
    ("url", "expected_address", "expected_channel"),
    [
        ("rtsp://h/cam/realmonitor?channel=3&subtype=0#backchannel=1", "h", 3),
        ("rtsp://h/cam/realmonitor?channel={FRIGATE_CHANNEL}", "h", None),
        ("http://h/cgi-bin/snapshot.cgi?channel=2", "h", None),
        ("rtsp://h:10554/ISAPI/Streaming/Channels/1001", "h", 10),
        ("rtsp://h/Streaming/Unicast/channels/301", "h", 3),
        ("rtsp://h/H264/ch3/main/av_stream", "h", 3),
        ("rtsp://h/h264/ch33/main/av_stream", "h", None),
        ("rtsp://*:*@h:{FRIGATE_PORT}/Streaming/Channels/201", "h", 2),
        ("rtsp://[2001:db8::1]/h264Preview_04_main", "[2001:db8::1]", 4),
        ("rtmp://h/bcs/channel3_main.bcs?channel=3&stream=0", "h", 4),
        ("https://h/flv?stream=channel0_main.bcs&user=me@example.org&password=p", "https://h", 1),
        ("http://h:81/flv?stream=channel3_main.bcs&user={FRIGATE_USER}&password=a@b", "h:81", 4),
        ("rtsp://h:554/user=admin_password=a@b_channel=1_stream=0.sdp", "h", None),
        ("onvif://*:*@h:2020?subtype=profile_1", "h:2020", None),
        ("rtsp://*:*@h/stream1", "h", None),
        ("rtsp://*:*@h:8554/profile0", "h", None),
        ("rtsp://*:*@h:10554/tcp/av0_0", "h", None),
        ("http://*:*@h:8080/video.mjpg", "h:8080", None),
        ("http://h:81/videostream.cgi?user=admin&pwd=p", "h:81", None),
        ("rtsp://*:*@h:55554/stream1", "h", None),
        ("rtmp://*:*@h/live/main", "h", None),
        ("rtsp://h:554/live0", "h", None),
    ],
)
def test_url_gives_address_and_channel(url, expected_address, expected_channel):
    assert list_addresses(url) == [(expected_address, expected_channel)]


@pytest.mark.parametrize(
    "path", ["axis-media/media.amp?camera=2", "axis-cgi/mjpg/video.cgi?camera=2", "mjpg/2/video.mjpg"]
)
def test_axis_url_gives_view_and_no_channel(path):
    (endpoint,), _ = resolve_endpoints(f"http://h/{path}")
    assert endpoint.stream_format.view_number == 2
    assert endpoint.channel is None


@pytest.mark.parametrize(
    ("url", "expected_reason"),
    [
        ("rtsp://wyze:8554/gate", "may be a relay"),
        ("rtsp://scrypted:41234/secret", "may be a relay"),
        ("rtsp://bridge:8554/secret", "sends no login"),
        ("rtmp://bridge/live/secret", "sends no login"),
        ("http://proxy/secret/index.m3u8", "sends no login"),
        ("rtsps://console:7441/secret", "may be a relay"),
        ("http://other/api/stream.mp4?src=gate", "may be a relay"),
        ("rtspx://console:7441/secret", "scheme"),
        ("hass://supervisor?entity_id=camera.gate", "scheme"),
        ("rtsp://ccab4aaf-frigate:8554/unknown", "go2rtc.streams"),
        ("rtsp://127.0.0.1/Streaming/Channels/101", "Frigate's own host"),
        ("http://192.0.2.5:8081/axis-media/media.amp", "Frigate's own host"),
        ("rtsp://a.b:se/cret@secret/path", "ambiguous"),
        ("rtsp://a.b:secret/path", "no valid host"),
        ("rtsp://*:*@{FRIGATE_HOST}/Streaming/Channels/101", "FRIGATE_HOST"),
        ("http://h:{FRIGATE_PORT}/axis-media/media.amp", "FRIGATE_PORT"),
        ("{FRIGATE_URL}", "FRIGATE_URL"),
        ("", "admin"),
    ],
)
def test_relay_or_unknown_host_gives_reason_and_no_endpoint(url, expected_reason):
    endpoints, (reason,) = resolve_endpoints(url, streams={"gate": RECORDER_URL})
    assert endpoints == ()
    assert expected_reason in reason
    assert "secret" not in reason


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://localhost:8554/main%20stream?video=copy",
        "rtsp://192.0.2.5:8554/main stream",
        "rtsp://192.0.2.6:8554/main stream",
        "http://frigate:1984/api/stream.mp4?src=main+stream",
        "ffmpeg:main stream#video=h264",
        ["ffmpeg:gate#video=h264", "rtsp://microphone/live#media=audio", RECORDER_URL, "rtsp://speaker/live"],
        {"url": RECORDER_URL},
        f"exec:ffmpeg -i {RECORDER_URL} -f rtsp {{output}}",
        "{FRIGATE_URL}",
        "rtsp://*:*@{FRIGATE_HOST}/Streaming/Channels/{FRIGATE_CHANNEL}01",
    ],
    ids=str,
)
def test_restream_resolves_to_device(source):
    variables = {"FRIGATE_URL": RECORDER_URL, "FRIGATE_HOST": "nvr", "FRIGATE_CHANNEL": "3"}
    go2rtc = {"streams": {"gate": source, "main stream": [RECORDER_URL]}, "webrtc": {"candidates": ["192.0.2.6:8555"]}}
    assert list_addresses(RESTREAM_URL, variables=variables, **go2rtc) == [("nvr", 3)]


@pytest.mark.parametrize(
    ("camera_name", "live", "expected_addresses"),
    [
        ("gate", {}, ["nvr"]),
        ("door", {"stream_name": "gate"}, ["nvr"]),
        ("door", {"streams": {"Main": "gate"}}, ["nvr"]),
        ("door", {"streams": {"door": "door"}}, []),
    ],
)
def test_restream_on_unknown_host_resolves_only_as_live_stream(camera_name, live, expected_addresses):
    camera_config = {"ffmpeg": {"inputs": [{"path": "rtsp://192.0.2.6:8554/gate"}]}, "live": live}
    config = {"cameras": {camera_name: camera_config}, "go2rtc": {"streams": {"gate": RECORDER_URL}}}
    (camera,) = parse_frigate_config(config).cameras
    assert [endpoint.address for endpoint in camera.endpoints] == expected_addresses


def test_possible_relay_is_omitted_beside_known_camera():
    assert list_addresses("rtsp://bridge:8554/door", onvif={"host": "door", "port": 80}) == [("door:80", None)]


@pytest.mark.parametrize("password", ["a#b", "a/b@c", "12?user=a"])
def test_password_variable_does_not_affect_host(password):
    url = "rtsp://{FRIGATE_USER}:{FRIGATE_PASSWORD}@nvr/Streaming/Channels/301"
    assert list_addresses(url, variables={"FRIGATE_USER": "admin", "FRIGATE_PASSWORD": password}) == [("nvr", 3)]


def test_restream_uses_configured_port():
    go2rtc = {"streams": {"gate": RECORDER_URL}, "rtsp": {"listen": ":8555"}}
    assert list_addresses("rtsp://127.0.0.1:8555/gate", **go2rtc) == [("nvr", 3)]
    assert list_addresses(RESTREAM_URL, **go2rtc) == []


def test_sources_on_one_host_share_channel():
    streams = {"gate": ["isapi://nvr:8080/", RECORDER_URL]}
    assert list_addresses("rtsp://scrypted:41234/x", RESTREAM_URL, streams=streams) == [("nvr:8080", 3), ("nvr", 3)]


def test_onvif_host_behind_recorder_has_own_channel_and_user():
    (recorder, camera), _ = resolve_endpoints(RECORDER_URL, onvif={"host": "https://ptz", "port": 443, "user": "joy"})
    assert recorder.username == "admin"
    assert camera.address == "https://ptz:443"
    assert camera.username == "joy"
    assert camera.channel is None


def test_onvif_host_on_frigate_gives_no_endpoint():
    assert list_addresses(onvif={"host": "127.0.0.1", "port": 8000}) == []


def test_broker_placeholder_uses_environment_variables():
    config = {"cameras": {}, "mqtt": {"host": "{FRIGATE_BROKER}"}, "environment_vars": {"FRIGATE_BROKER": "broker"}}
    assert parse_frigate_config(config).broker == {"url": "mqtt://broker:1883"}
