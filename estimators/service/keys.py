"""ZeroMQ CURVE keys, which encrypt the estimator service's traffic and authenticate its clients."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

import zmq
from pydantic import BaseModel, ConfigDict, Field
from zmq.utils import z85

from camtuner.core.errors import InvalidInputError

MAX_KEY_FILE_BYTES = 4096
Role = Literal["server", "client"]
HexKey = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$", repr=False)]


class CurveKey(BaseModel):
    """The content of a key file, for either the server or the client."""

    model_config = ConfigDict(frozen=True)

    version: Literal[1]
    role: Role
    secret: HexKey
    """This side's secret key."""
    peer: HexKey
    """The other side's public key."""

    def configure_socket(self, socket: zmq.Socket[bytes]) -> None:
        """Enables CURVE encryption on `socket`, as the server or the client according to `role`."""
        secret_key = z85.encode(bytes.fromhex(self.secret))
        socket.curve_secretkey = secret_key
        socket.curve_publickey = zmq.curve_public(secret_key)
        if self.role == "server":
            socket.curve_server = True
        else:
            socket.curve_serverkey = bytes.fromhex(self.peer)

    def callback(self, _domain: str, client_public_key: bytes) -> bool:
        """Returns whether the client's key is authorized. ZeroMQ's authenticator calls this method by its name."""
        return z85.decode(client_public_key) == bytes.fromhex(self.peer)


def generate_key_files(directory: Path) -> list[Path]:
    """Writes a matching CURVE server.key and client.key, with mode 0600, in `directory`, and returns their paths.

    Raises `InvalidInputError` if either file exists or cannot be written.
    """
    server_public, server_secret = _generate_hex_key_pair()
    client_public, client_secret = _generate_hex_key_pair()
    keys_by_path = {
        directory / "server.key": CurveKey(version=1, role="server", secret=server_secret, peer=client_public),
        directory / "client.key": CurveKey(version=1, role="client", secret=client_secret, peer=server_public),
    }
    existing_path = next(filter(os.path.lexists, keys_by_path), None)
    if existing_path:
        raise InvalidInputError(f"{existing_path} exists already. Delete it, or choose another directory.")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, key in keys_by_path.items():
            path.touch(mode=0o600, exist_ok=False)
            path.write_text(key.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise InvalidInputError(f"Cannot write in {directory} ({error.strerror}). Choose another directory.") from error
    return list(keys_by_path)


def read_key(path: Path, role: Role) -> CurveKey:
    """Returns the key in the file `path`. Raises `InvalidInputError` unless it is a valid key for `role`."""
    hint = f"Give the {role}.key from `camtuner estimator keys`."
    try:
        with path.open("rb") as file:
            key = CurveKey.model_validate(json.loads(file.read(MAX_KEY_FILE_BYTES)))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path} ({error.strerror}). {hint}") from None
    except (ValueError, RecursionError):
        raise InvalidInputError(f"{path} is not a whole key file of this version, in UTF-8. {hint}") from None
    if key.role != role:
        raise InvalidInputError(f"{path} is the {key.role}'s key. {hint}")
    return key


def _generate_hex_key_pair() -> list[str]:
    """Returns a new CURVE public key and its secret key, in hexadecimal."""
    return [z85.decode(key).hex() for key in zmq.curve_keypair()]
