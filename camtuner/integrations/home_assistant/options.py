"""The add-on's options, which the Supervisor writes to `options.json`. `config.yaml` declares the same keys."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, SecretStr, ValidationError

from camtuner.config.loading import describe_validation_error
from camtuner.core.errors import InvalidInputError

FILE_NAME = "options.json"


class AddOnOptions(BaseModel):
    """The values of the add-on's Configuration tab. An empty string means that an option is not set."""

    model_config = ConfigDict(frozen=True)

    frigate_url: str = ""
    frigate_username: str = ""
    frigate_password: SecretStr = SecretStr("")
    mqtt_password: SecretStr = SecretStr("")
    camera_username: str = ""
    camera_password: SecretStr = SecretStr("")
    new_camera_mode: Literal["observe", "tune"] = "observe"
    command: str = ""


def load_options(data_directory: Path) -> AddOnOptions:
    """Reads the options in `data_directory`. Raises `InvalidInputError` if the file is unreadable or invalid."""
    path = data_directory / FILE_NAME
    try:
        return AddOnOptions.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read {path} ({error.strerror}). Outside Home Assistant, use `camtuner run`."
        ) from None
    except ValidationError as error:
        raise InvalidInputError(f"{path}: {describe_validation_error(error)}. Save the options again.") from None
