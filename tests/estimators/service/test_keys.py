"""Tests of the estimator service's key files and mutual authentication."""

import pytest

from camtuner.core.errors import InvalidInputError
from estimators.quality.views import create_views
from estimators.service.client import EstimatorClient, EstimatorError
from estimators.service.keys import generate_key_files, read_key
from estimators.service.protocol import is_local_address
from estimators.service.server import load_models, serve_in_background


def generate_keys(directory):
    """Writes a matching pair of key files to `directory`, and returns the server's key and the client's key."""
    server_key_path, client_key_path = generate_key_files(directory)
    return read_key(server_key_path, "server"), read_key(client_key_path, "client")


def test_service_requires_mutual_authentication(tmp_path, street_image):
    """A client with the matching key gets estimates. One with no key, an unknown key or another server's public key
    gets `EstimatorError`.
    """
    server_key, client_key = generate_keys(tmp_path / "a")
    _, unrelated_client_key = generate_keys(tmp_path / "b")
    unknown_client_key = unrelated_client_key.model_copy(update={"peer": client_key.peer})
    key_for_other_server = client_key.model_copy(update={"peer": unrelated_client_key.peer})
    views = create_views(street_image)
    with serve_in_background(load_models(["person"]), "tcp://127.0.0.1:*", server_key) as address:
        assert EstimatorClient(address, {"person": 1}, 60, client_key).estimate([views] * 32)
        for invalid_key in (None, unknown_client_key, key_for_other_server):
            with pytest.raises(EstimatorError, match="estimator_key"):
                EstimatorClient(address, {"person": 1}, 1, invalid_key).estimate([views])


@pytest.mark.parametrize(
    ("address", "is_local"),
    [
        ("tcp://127.0.0.2:1", True),
        ("tcp://localhost:*", True),
        ("tcp://[::1]:1", True),
        ("ipc://x", True),
        ("tcp://*:1", False),
        ("tcp://0.0.0.0:1", False),
        ("tcp://127.0.0.1.example:1", False),
        ("ws://127.0.0.1:1", False),
        ("tcp://127.0.0.1:2;192.0.2.1:1", False),
    ],
)
def test_is_local_address_accepts_only_loopback_and_ipc(address, is_local):
    assert is_local_address(address) == is_local


def test_service_requires_key_for_non_loopback_address():
    with pytest.raises(InvalidInputError, match="needs --key"), serve_in_background({}, "tcp://192.0.2.1:5570"):
        pass


def test_key_files_are_private_role_specific_and_never_overwritten(tmp_path):
    server_key_path, client_key_path = generate_key_files(tmp_path)
    server_key = read_key(server_key_path, "server")
    assert server_key_path.stat().st_mode & 0o77 == 0
    assert client_key_path.stat().st_mode & 0o77 == 0
    assert server_key.secret not in repr(server_key)
    with pytest.raises(InvalidInputError, match="exists already"):
        generate_key_files(tmp_path)
    with pytest.raises(InvalidInputError, match="is the server's key"):
        read_key(server_key_path, "client")
