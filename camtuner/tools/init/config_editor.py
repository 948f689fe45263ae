"""Adds a camera to a configuration file, preserving comments and layout, and stores its password in a separate file."""

import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.tokens import CommentToken

from camtuner.config.loading import parse_config, read_config
from camtuner.core.errors import InvalidInputError
from camtuner.core.files import write_output_file
from camtuner.store import Store, StoreError
from camtuner.tools.init.probe import CONNECTION_KEYS, ConfigEntry

COMMENT_COLUMN = 37
MAX_LINE_WIDTH = 4096
DEFAULT_LISTEN_ADDRESS = "127.0.0.1:8750"
NEW_FILE_TEMPLATE = """\
# Every key is described in docs/reference/configuration.md.
state_dir: {state_dir:<25} # your saved settings, what was learnt, and the journal
listen: {listen:<28} # the web page; `camtuner status` prints its link

cameras:
"""
PLACEHOLDER_CAMERA: ConfigEntry = {
    "name": "the new camera",
    "url": "https://new.invalid",
    "username": "new",
    "password_env": "NEW",
}
"""Added temporarily, so that a file that has no camera yet can be validated."""
COMMENT_BLOCK_PATTERN = re.compile(r"(?m)((?:^(?:#.*)?\n)++)(?:(\w+):)?")
"""Matches a run of unindented comment or blank lines (group 1), and the top-level key below it, if any (group 2)."""
COMMENT_BY_KEY = {
    "password_credential": "the file of that name in credentials/, beside this one",
    "certificate_sha256": "no other certificate is trusted",
    "mode": "`observe` only reports what it would do; `tune` does it",
    "analytics": "any of person, car, plate, face",
}
"""The end-of-line comments that are written after a new camera's keys."""

Sections = Mapping[str, tuple[ConfigEntry, str | None]]
"""Maps the name of a top-level section, such as `mqtt`, to its keys and its password."""


class DuplicateCameraError(InvalidInputError):
    """The configuration file has an entry for the same sensor."""


class ConfigFile:
    """A YAML configuration file, existing or new, to which cameras and sections can be added."""

    def __init__(self, path: Path, state_dir: str, listen: str = DEFAULT_LISTEN_ADDRESS) -> None:
        """Loads the configuration file `path` if it exists. Raises `InvalidInputError` if it is invalid, or if its
        directory is not writable.

        `state_dir` and `listen` are used only if the file is new or empty.
        """
        self.path = path
        self._camera_name_by_serial: dict[str, str] = {}
        """The cameras that this object has added. The daemon has no record of them yet."""
        listen_yaml = json.dumps(listen) if "[" in listen else listen  # YAML needs an IPv6 address to be quoted
        self._new_file_text = NEW_FILE_TEMPLATE.format(state_dir=state_dir, listen=listen_yaml)
        self._load_file()
        parents = path.absolute().parents
        directory = next(parent for parent in parents if os.path.exists(parent))  # noqa: PTH110 (never raises)
        if not os.access(directory, os.W_OK) or not directory.is_dir():
            raise InvalidInputError(
                f"Cannot write in {directory}. Use sudo, or name another file, as --config camtuner.yaml."
            )

    def _load_file(self) -> None:
        """Reads and validates the file, treating a missing one as empty, and sets `config` and `cameras`."""
        path = self.path
        data = read_config(path) if os.path.lexists(path) else b""
        self._encoding = json.detect_encoding(data)
        try:
            self._text = data.decode(self._encoding)
            is_mapping = isinstance(YAML().load(self._text), dict | None)
        except (YAMLError, ValueError, RecursionError):
            is_mapping = False
        if not is_mapping:
            parse_config(data, path)  # raises an error that says what is wrong
        self.config = parse_config(self._render_yaml(PLACEHOLDER_CAMERA, {}).encode(self._encoding), path)
        self.cameras = self.config.cameras[:-1]

    @property
    def inherited_connection_keys(self) -> ConfigEntry:
        """The `CONNECTION_KEYS` that a new camera inherits from the file's `defaults` section."""
        placeholder_camera = self.config.cameras[-1]
        return placeholder_camera.model_dump(mode="json", include=set(CONNECTION_KEYS), exclude_defaults=True)

    def check_address_is_new(self, address: str) -> None:
        """Raises `DuplicateCameraError` if a camera in the file has `address`, which is a URL and a channel."""
        for camera in self.cameras:
            if camera.address == address:
                raise DuplicateCameraError(
                    f"{self.path} already has '{camera.name}', at {address}. Edit its entry there."
                )

    def check_serial_is_new(self, serial: str) -> None:
        """Raises `DuplicateCameraError` if a camera that is already in the file is known to have `serial`."""
        camera_name = serial and (self._camera_name_by_serial.get(serial) or self._find_recorded_camera_name(serial))
        if camera_name:
            raise DuplicateCameraError(
                f"This is the camera that {self.path} has as '{camera_name}', under another address. "
                "Edit its entry there."
            )

    def record_serial(self, camera_name: str, serial: str) -> None:
        """Makes `check_serial_is_new` reject `serial`, which belongs to the newly added camera `camera_name`."""
        self._camera_name_by_serial[serial] = camera_name

    def _find_recorded_camera_name(self, serial: str) -> str | None:
        """Returns the name of the camera in the file for which the daemon has recorded `serial`, if there is one."""
        with suppress(StoreError):
            if Store.has_state_files(self.config.state_dir):
                with closing(Store(self.config.state_dir)) as store:
                    for camera in self.cameras:
                        record = store.find_record(camera.name, camera.address)
                        if record and record.identity.serial == serial:
                            return camera.name
        return None

    def choose_credential_name(self, name: str) -> str:
        """Returns a file name, derived from `name`, that is not yet used in the credentials directory."""
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "camera"
        candidates = (f"{stem}-{number}" if number > 1 else stem for number in range(1, 1000))
        return next(
            candidate for candidate in candidates if not os.path.lexists(self.credentials_directory / candidate)
        )

    @property
    def credentials_directory(self) -> Path:
        """The directory of password files, next to the configuration file."""
        return self.path.parent / "credentials"

    def add_entries(
        self, camera_entry: ConfigEntry | None, password: str | None, sections: Sections | None = None
    ) -> None:
        """Adds `camera_entry` and those of `sections` that it lacks to the configuration file, and reloads it.

        Each password is written to a new private file. Raises `InvalidInputError` if the result is invalid or a write
        fails.
        """
        password_by_credential = {str((camera_entry or {}).get("password_credential")): password}
        new_sections = {}
        for section_name, (section_keys, section_password) in (sections or {}).items():
            if not getattr(self.config, section_name):
                credential_name = self.choose_credential_name(f"{section_name} login")
                credential_key: ConfigEntry = {"password_credential": credential_name} if section_password else {}
                new_sections[section_name] = section_keys | credential_key
                password_by_credential[credential_name] = section_password
        data = self._render_yaml(camera_entry, new_sections).encode(self._encoding)
        parse_config(data, self.path)  # validates the result before anything is written
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.credentials_directory.mkdir(mode=0o700, exist_ok=True)  # the service needs it even if it is empty
            for credential_name, credential_password in password_by_credential.items():
                if credential_password:
                    credential_path = self.credentials_directory / credential_name
                    credential_path.touch(0o600, exist_ok=False)
                    credential_path.write_text(f"{credential_password}\n", "utf-8")
            previous_stat = self.path.stat() if self.path.exists() else None
            write_output_file(self.path.resolve(), data)
            # The service's user must be able to read a new file, regardless of sudo's umask.
            self.path.chmod(previous_stat.st_mode if previous_stat else 0o644)
            if previous_stat and os.geteuid() == 0:
                os.chown(self.path, previous_stat.st_uid, previous_stat.st_gid)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot write {error.filename} ({error.strerror}). Use sudo, or another file."
            ) from None
        self._load_file()

    def _render_yaml(self, camera_entry: ConfigEntry | None, sections: Mapping[str, ConfigEntry]) -> str:
        """Returns the file's text with `camera_entry` and `sections` added, keeping comments, layout and newlines."""
        text = self._text.replace("\r\n", "\n")
        yaml = YAML()
        yaml.preserve_quotes = True
        yaml.width = MAX_LINE_WIDTH
        if yaml.load(text) is None:
            text = f"{text.rstrip()}\n{self._new_file_text}".lstrip()
        # The preamble is set aside, because ruamel.yaml would drop the comments above a `---`.
        preamble_match = re.match(r"(?:(?:#.*)?\n)*+---.*\n", text)
        preamble = preamble_match[0] if preamble_match else ""
        yaml.explicit_end = bool(re.search(r"(?m)^\.\.\.", text))
        text = text.removeprefix(preamble)
        list_item_match = re.search(r"(?m)^( *)- ", text)
        dash_indent = len(list_item_match[1]) if list_item_match else 2
        yaml.indent(sequence=dash_indent + 2, offset=dash_indent)

        document = _load_with_key_comments(yaml, text)
        cameras_key = next((key for key in document if str(key).lower() == "cameras"), "cameras")
        if not document.get(cameras_key):
            document[cameras_key] = CommentedSeq()
        if camera_entry and isinstance(document[cameras_key], CommentedSeq):
            _append_camera(document[cameras_key], camera_entry)
        document.update(sections)
        output = io.StringIO()
        yaml.dump(document, output)
        newline = "\r\n" if "\r\n" in self._text else "\n"
        return (preamble + output.getvalue()).replace("\n", newline)


def _append_camera(cameras: CommentedSeq, camera_entry: ConfigEntry) -> None:
    """Appends `camera_entry` to the YAML list `cameras`, with explanatory comments unless the list is in flow style."""
    camera = CommentedMap(camera_entry)
    cameras.anchor.always_dump = True
    if cameras.fa.flow_style():
        comment = (cameras.ca.comment or [None])[0]
        if comment:
            comment.value = f" {comment.value}"  # the longer line would otherwise leave only one space before it
    else:
        for key in COMMENT_BY_KEY.keys() & camera_entry.keys():
            camera.yaml_add_eol_comment(COMMENT_BY_KEY[key], key, COMMENT_COLUMN)
    cameras.append(camera)


def _load_with_key_comments(yaml: YAML, text: str) -> CommentedMap:
    """Returns the YAML `text` as a `CommentedMap`, with each top-level comment block attached to the key below it.

    By default ruamel.yaml attaches a comment to the value above it, so a new camera would separate it from its key.
    """
    comments_by_key = {match[2]: match[1] for match in COMMENT_BLOCK_PATTERN.finditer(text)}
    stripped_text = COMMENT_BLOCK_PATTERN.sub(lambda match: f"{match[2]}:" if match[2] else match[0], text)
    document: CommentedMap = yaml.load(stripped_text)
    for key in comments_by_key.keys() & document.keys():
        document.ca.items.setdefault(key, [None] * 4)[1] = [CommentToken(comments_by_key[key], CommentMark(0))]
    return document
