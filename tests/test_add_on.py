"""Checks that the add-on's files agree with each other and with the code. scripts/check_add_on.py checks the schema."""

import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from camtuner.cli.main import create_cli_app
from camtuner.integrations.home_assistant.options import AddOnOptions

ROOT = Path(__file__).parents[1]
ADD_ON_CONFIG = yaml.safe_load((ROOT / "config.yaml").read_text())


def test_add_on_version_matches_package():
    """The Supervisor offers an update only when this version changes."""
    assert ADD_ON_CONFIG["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_add_on_timeout_covers_systemd_stop_timeout():
    unit_text = (ROOT / "configs/camtuner.service").read_text()
    assert ADD_ON_CONFIG["timeout"] >= int(re.search(r"TimeoutStopSec=(\d+)", unit_text)[1])


def test_option_names_match_model_and_translations():
    translations = yaml.safe_load((ROOT / "translations/en.yaml").read_text())
    assert ADD_ON_CONFIG["schema"].keys() == AddOnOptions.model_fields.keys()
    assert ADD_ON_CONFIG["schema"].keys() == translations["configuration"].keys()


def test_option_defaults_match_model():
    assert AddOnOptions(**ADD_ON_CONFIG["options"]) == AddOnOptions()


def test_image_command_listens_on_ingress_port():
    """The command line is parsed, and never run."""
    dockerfile_text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    command_name, *arguments = json.loads(re.search(r'(?m)^CMD (\["add-on".*)', dockerfile_text)[1])
    command = get_command(create_cli_app(command_name)).commands[command_name]
    parameters = command.make_context(command_name, arguments).params
    assert parameters["listen_address"] == f"0.0.0.0:{ADD_ON_CONFIG['ingress_port']}"


@pytest.mark.parametrize("stem", ["config", "build", "repository"])
def test_subdirectories_have_no_supervisor_files(stem):
    """The Supervisor searches the whole repository for these names."""
    directories = ("benchmarks", "camtuner", "configs", "docs", "estimators", "scripts", "tests", "virtual_camera")
    paths = [path for directory in directories for path in (ROOT / directory).rglob(f"{stem}.*")]
    assert not [path for path in paths if path.suffix in (".json", ".yaml", ".yml")]
