import re
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_dockerfile_passes_hadolint():
    hadolint_path = Path(sys.executable).with_name("hadolint")
    result = subprocess.run([hadolint_path, ROOT / "Dockerfile"], capture_output=True)
    assert result.returncode == 0, result.stdout


def test_compose_grace_period_matches_systemd_stop_timeout():
    """The daemon restores the cameras during this period, so a container needs as long as the systemd service."""
    compose_config = yaml.safe_load((ROOT / "configs/compose.yaml").read_text())
    unit_text = (ROOT / "configs/camtuner.service").read_text()
    stop_timeout_s = re.search(r"TimeoutStopSec=(\d+)", unit_text)[1]
    assert compose_config["services"]["camtuner"]["stop_grace_period"] == f"{stop_timeout_s}s"
