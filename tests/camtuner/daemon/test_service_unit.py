"""The shipped systemd unit file is valid."""

import subprocess
import sys
from pathlib import Path

from tests.support import require_program

UNIT_PATH = Path(__file__).parents[3] / "configs/camtuner.service"


def test_service_unit_passes_systemd_verification(tmp_path):
    require_program("systemd-analyze")
    installed_path = tmp_path / UNIT_PATH.name
    installed_path.write_text(UNIT_PATH.read_text().replace("/opt/camtuner/bin", str(Path(sys.executable).parent)))
    result = subprocess.run(["systemd-analyze", "verify", installed_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert UNIT_PATH.name not in result.stderr  # An unknown key produces only a warning, with exit status 0.
