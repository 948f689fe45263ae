"""Connects the real drivers to stubs of each vendor's API."""

from contextlib import ExitStack

import pytest

from tests.vendors import open_driver


@pytest.fixture
def skip_retry_delays(monkeypatch):
    """Makes the drivers retry a transient error twice, without a delay."""
    monkeypatch.setattr("camtuner.cameras.drivers.transient_errors.RETRY_DELAYS_S", (0, 0))


@pytest.fixture
def connect_driver(serve_view):
    """Returns a function that connects a driver to a stub. Each call simulates a new process."""
    with ExitStack() as stack:

        def create_driver(stub, **options):
            """Serves `stub` on loopback, and returns a driver for it, with the identified `Device` in its `device`
            attribute.
            """
            entry = {"url": serve_view(stub.handle_request), "protocol": stub.protocol, **options}
            driver = stack.enter_context(open_driver(entry | {"username": "operator", "password_env": "SECRET"}))
            driver.device = driver.identify_device()
            return driver

        yield create_driver
