"""The URLs and ports that share one limit on rejected logins."""

from functools import partial

from tests.camtuner.cameras.logins.channels import call_concurrently, consume_periodic_attempts, is_successful
from tests.camtuner.cameras.logins.devices import IDENTITY_PATH, LoginDevice


def test_host_aliases_and_ports_share_login_limit(device, create_client, advance_time):
    urls = [device.url, device.add_http_port(), device.add_http_port()]
    urls += [url.replace("127.0.0.1", "localhost") for url in urls]
    channels = [partial(create_client(url, "wrong").get, "/image", {}) for url in urls]
    consume_periodic_attempts(channels, advance_time)
    assert len(device.rejected_paths) == 3


def test_ports_with_same_serial_number_share_login_limit(device, create_client, advance_time):
    urls = [device.add_http_port() for _ in range(4)]
    channels = [partial(create_client(url).get, IDENTITY_PATH, {}) for url in urls]
    assert call_concurrently(channels) == len(urls)
    device.password = "changed"
    consume_periodic_attempts(channels, advance_time)
    assert len(device.rejected_paths) == 3


def test_forwarded_ports_with_different_serial_numbers_are_independent(device, create_client, advance_time):
    with LoginDevice("SN-74") as other_device:
        channels = [partial(create_client(url).get, IDENTITY_PATH, {}) for url in (device.url, other_device.url)]
        assert call_concurrently(channels) == 2
        device.password = "changed"
        consume_periodic_attempts(channels, advance_time)
        assert len(device.rejected_paths) == 3
        assert is_successful(channels[1])


def test_unidentified_port_counts_against_identified_port(device, create_client, advance_time):
    """A port whose serial number is unknown shares the limit of three rejected logins with a known port on its host."""
    identified_channel = partial(create_client(device.url).get, IDENTITY_PATH, {})
    assert is_successful(identified_channel)
    device.password = "changed"
    unidentified_channel = partial(create_client(device.add_http_port()).get, "/image", {})
    for channel in (unidentified_channel, identified_channel):
        consume_periodic_attempts([channel], advance_time)
    assert len(device.rejected_paths) == 3


def test_unidentified_port_leaves_reserve_for_identified_port(device, create_client):
    """Wrong passwords on a port with an unknown serial number do not use up the login that another port's restore
    needs.
    """
    identified_channel = partial(create_client(device.url).get, IDENTITY_PATH, {})
    assert is_successful(identified_channel)
    with LoginDevice("SN-74") as other_device:
        for index in range(5):
            client = create_client(other_device.url, f"wrong {index}")
            assert not is_successful(partial(client.get, "/image", {}), is_restore=True)
    assert is_successful(identified_channel, is_restore=True)
