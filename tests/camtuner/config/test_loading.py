"""Tests the loading and validation of configuration files, and the reading of passwords."""

from pathlib import Path

import pytest

from camtuner.config.loading import load_config
from camtuner.config.secrets import read_login_password
from camtuner.core.errors import InvalidInputError
from tests.support import PASSWORD, create_camera_config

VALID_CONFIG = """\
state_dir: state
cameras:
  - name: gate
    url: https://gate.example
    username: operator
    password_env: GATE_PASSWORD
    locked: [colour]
"""


@pytest.fixture
def load_config_text(tmp_path):
    """Returns a function that writes its text to a configuration file in `tmp_path`, and loads that file."""

    def write_and_load_config(text, encoding="utf-8"):
        """Writes `text` in `encoding` to c.yaml in `tmp_path`, and returns the `Config` loaded from that file."""
        config_path = tmp_path / "c.yaml"
        config_path.write_bytes(text.encode(encoding))
        return load_config(config_path)

    return write_and_load_config


def test_example_config_is_valid():
    example_path = Path(__file__).parents[3] / "configs/camtuner.yaml"
    assert load_config(example_path).cameras[0].analytic == "person"


def test_multiple_analytics_have_weights_and_order_independent_name(load_config_text):
    camera = load_config_text(
        VALID_CONFIG + "    analytics: Person, own/Gate.onnx, car\n    weights: {Gate: 2.5}\n"
    ).cameras[0]
    assert camera.analytic_weights == {"person": 1, "Gate": 2.5, "car": 1}
    reordered_camera = load_config_text(VALID_CONFIG + "    analytics: [car, person, Gate.onnx]\n").cameras[0]
    assert camera.analytic == reordered_camera.analytic


def test_paths_resolve_against_config_directory(load_config_text, tmp_path):
    assert load_config_text(VALID_CONFIG).state_dir == tmp_path / "state"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (VALID_CONFIG.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        (VALID_CONFIG, "utf-16"),
        (VALID_CONFIG.replace("url: https://gate", "URL: HTTPS://Gate").replace("[colour]", "Color"), "utf-8"),
        (
            VALID_CONFIG.replace(".example", ".example/") + "    mode: Tune\n    analytics: Person\n    ranges:\n",
            "utf-8",
        ),
    ],
)
def test_config_tolerates_encoding_case_and_spelling_variants(load_config_text, text, encoding):
    assert load_config_text(text, encoding) == load_config_text(VALID_CONFIG)


@pytest.mark.parametrize("name", ["007", "no", "1.10"])
def test_camera_name_stays_string(load_config_text, name):
    """A camera name that YAML would read as a number or boolean, such as 007 or no, is loaded as the same text."""
    config = load_config_text(VALID_CONFIG.replace("name: gate", f"name: {name}"))
    assert config.cameras[0].name == name


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "cameras: it is missing"),
        ("- a\n", "key: value"),
        (VALID_CONFIG + "intervals: 5\n", "Did you mean `interval_s`"),
        (VALID_CONFIG + "interval_s: 0,5\n", "interval_s: input should be a valid number"),
        (VALID_CONFIG + "interval_s: -1\n", "interval_s: input should be greater"),
        (VALID_CONFIG + "mode: observe\n", "belongs to a camera"),
        (VALID_CONFIG + "estimator: gpu-box\n", "tcp://"),
        (VALID_CONFIG + "estimator: tcp://192.0.2.7:5570\n", "needs `estimator_key`"),
        (VALID_CONFIG + "    mjpeg: http://other.example/video\n", "a path on the camera"),
        (VALID_CONFIG + "    mode: tune\n    mode: observe\n", "line 9: `mode` is given twice"),
        (VALID_CONFIG + "    analytics: [yeti]\n", "no estimator for 'yeti'"),
        (VALID_CONFIG + "    analytics: [person, Person]\n", "two of `analytics` are named 'person'"),
        (VALID_CONFIG + "    weights: {car: 2}\n", "`weights` has 'car', which is not in `analytics`"),
        (VALID_CONFIG + "    weights: {person: 0}\n", r"weights\.person: input should be greater than 0"),
        (VALID_CONFIG + "    policy: paper\n", "Set `writes_per_day`"),
        (VALID_CONFIG + "    ranges: {contrast: [80, 20]}\n", "lowest, highest"),
        (VALID_CONFIG + "    ranges: {zoom: [0, 20]}\n", r"ranges\.zoom: input should be 'brightness'"),
        (VALID_CONFIG + "    password: hunter2\n", "kept out of this file"),
        (VALID_CONFIG + "    password: !hunter2\n", "line 8.*needs quotes"),
        (VALID_CONFIG + "    password: *hunter2\n", "line 8.*needs quotes"),
        (VALID_CONFIG + "\tpassword: hunter2\n", "line 8.*spaces"),
        (VALID_CONFIG + "  - {name: yard, url: 'https://gate.example/'}\n", "two cameras have the url"),
        (VALID_CONFIG.replace("https://", ""), r"cameras\[0\]\.url: it should look like"),
        (VALID_CONFIG.replace("https://", "https://root:hunter2@"), "must not hold a login"),
        (VALID_CONFIG.replace("    username: operator\n", ""), "give `username`"),
        ("#" * 300_000, "over 256 kB"),
    ],
    ids=lambda value: value[-24:],
)
def test_config_error_is_single_line_without_secret(load_config_text, text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message) as error_info:
        load_config_text(text)
    assert "hunter2" not in str(error_info.value)
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize("file_text", [PASSWORD, f"{PASSWORD}\n", f"\ufeff{PASSWORD}\r\n\r\n"])
def test_password_file_ignores_byte_order_mark_and_newlines(tmp_path, file_text):
    password_path = tmp_path / "secret"
    password_path.write_bytes(file_text.encode())
    camera = create_camera_config(username="u", password_file=password_path)
    assert read_login_password(camera, "gate", tmp_path / "c.yaml") == PASSWORD


def test_missing_credential_error_omits_file_name(tmp_path):
    """The error for an unreadable `password_credential` does not quote its value, because a user may have entered the
    password itself there.
    """
    camera = create_camera_config(username="u", password_credential="hunter2")
    with pytest.raises(InvalidInputError, match="cannot read the password") as error_info:
        read_login_password(camera, "gate", tmp_path / "c.yaml")
    assert "hunter2" not in str(error_info.value)


def test_credential_prefers_systemd_copy_over_source_file(tmp_path, monkeypatch):
    camera = create_camera_config(username="u", password_credential="gate")
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/gate").write_text("source")
    (tmp_path / "camtuner_gate").write_text("systemd copy")
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    assert read_login_password(camera, "gate", tmp_path / "c.yaml") == "source"
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert read_login_password(camera, "gate", tmp_path / "c.yaml") == "systemd copy"
