"""The steering preferences that the operator sets on the web page."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.core.files import replace_file
from estimators.companions.head_pose.runtime import Pose


class Preferences(BaseModel):
    """The contents of `steering.json`. The field names are also keys of the page's API."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    version: Literal[1] = 1
    mirrored: bool = False
    """Whether left and right are swapped."""
    neutral: Pose | None = None
    """The saved centre pose, in degrees, as estimated from the webcam's frame without applying `mirrored`."""

    @classmethod
    def load(cls, path: Path) -> "Preferences":
        """Returns the steering preferences in the JSON file `path`, or the defaults if it does not exist.

        Raises `InvalidInputError` if it is unreadable or invalid.
        """
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except (OSError, ValidationError):
            raise InvalidInputError(
                f"{path} is damaged, or from a newer camtuner. Delete it, and set your pose again."
            ) from None

    def save(self, path: Path) -> None:
        """Replaces the file `path` with these steering preferences as JSON, creating its directory if necessary.

        Raises `CamtunerError` if it cannot be written.
        """
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(path, self.model_dump_json().encode())
        except OSError as error:
            raise CamtunerError(
                f"The setting applies until `steer` ends, but cannot be saved in {path.parent} ({error.strerror}). "
                "Make that directory writable, or set XDG_CONFIG_HOME to another."
            ) from None
