"""The add-on's two persistent directories, and the configuration file in one of them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from camtuner.config.loading import read_config, read_restore_config
from camtuner.config.schema import DEFAULT_STATE_DIR
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.store.directory import StateDirectory

NEW_FILE_TEMPLATE = """\
# Every key is described in docs/reference/configuration.md. Restart the add-on after a change.
state_dir: {state_dir}

cameras:
"""


@dataclass(frozen=True)
class AddOnFiles:
    """The paths that outlive the container, which the Supervisor creates anew at each start."""

    config_path: Path
    """The configuration file, in the directory that the user can edit."""
    data_directory: Path
    """The add-on's private directory."""

    @property
    def state_directory(self) -> Path:
        """The `state_dir` of a new configuration file. In the image, the default `state_dir` is a link to it."""
        return self.data_directory / "state"

    def create_missing_files(self) -> None:
        """Creates the state directory, and a configuration file without cameras, unless they exist.

        A blank file counts as missing, because `init` would give it another `state_dir`.
        """
        StateDirectory(self.state_directory)
        if not os.path.lexists(self.config_path) or self._is_config_blank():
            text = NEW_FILE_TEMPLATE.format(state_dir=json.dumps(str(self.state_directory)))
            write_output_file(self.config_path, text.encode())

    def _is_config_blank(self) -> bool:
        """Returns whether the configuration file is readable and has only whitespace."""
        try:
            return not read_config(self.config_path).strip()
        except InvalidInputError:
            return False

    def needs_cameras(self) -> bool:
        """Returns whether the configuration file is a YAML mapping, or empty, and lists no camera.

        A malformed file gives False, so that loading it reports the error.
        """
        try:
            document = yaml.load(read_config(self.config_path), yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError):
            return False
        if not isinstance(document, dict):
            return False
        return not any(value for key, value in document.items() if key.lower() == "cameras")

    def check_state_is_persistent(self, state_dir: Path | None = None) -> None:
        """Raises `InvalidInputError` if `state_dir`, by default the file's, is deleted with the container.

        The user's saved settings would be lost at the next restart.
        """
        state_dir = state_dir or read_restore_config(self.config_path)[0] or DEFAULT_STATE_DIR
        persistent_directories = (self.data_directory, self.config_path.parent)
        if not any(state_dir.resolve().is_relative_to(directory.resolve()) for directory in persistent_directories):
            raise InvalidInputError(
                f"{self.config_path}: `state_dir` is {state_dir}, which is deleted whenever the add-on restarts, "
                f"with your saved settings. Set `state_dir: {self.state_directory}`."
            )
