"""Tests `camtuner pretrain --ray` on a two-node cluster on loopback, while one node is killed."""

import os
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support import run_camtuner, start_camtuner, wait_until

CLUSTER_SCRIPT_PATH = Path(__file__).with_name("ray_cluster.py")


def kill_process_tree(root_process):
    """Sends SIGKILL to `root_process` and all of its descendants, which simulates a power failure of a node."""
    with suppress(psutil.NoSuchProcess):
        for process in [root_process, *root_process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_running_task(node_process):
    """Returns whether a worker of the Ray node `node_process` is running a task. Ray puts that in the process title."""
    for process in node_process.children(recursive=True):
        with suppress(psutil.Error):
            if "ray::_run_task" in " ".join(process.cmdline()):
                return True
    return False


@contextmanager
def start_cluster(environment, log_path):
    """Starts the cluster, yields its address and the second node's raylet process, and kills both nodes on exit."""
    command = [sys.executable, CLUSTER_SCRIPT_PATH]
    with log_path.open("w") as log_file:
        process = psutil.Popen(command, stdout=log_file, stderr=subprocess.STDOUT, env=environment, cwd=log_path.parent)
    try:
        wait_until(lambda: "Cluster:" in log_path.read_text() or process.poll() is not None)
        assert process.poll() is None, log_path.read_text()
        address, raylet_pid = re.search(r"Cluster: (\S+) (\d+)", log_path.read_text()).groups()
        assert address.startswith("127.0.0.1:")
        yield address, psutil.Process(int(raylet_pid))
    finally:
        kill_process_tree(process)
        process.wait()


def test_policy_is_unchanged_when_node_is_killed_during_task(day_directory, tmp_path):
    pytest.importorskip("ray", reason="needs the `ray` extra")
    # Without this file, Ray would send network requests to detect its cloud provider.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = os.environ | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray on loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    command = ("pretrain", "--footage", day_directory, "--scenes", 4, "--device", "cpu")
    cluster_options = ("--output", tmp_path / "cluster.policy", "--ray")
    with (
        start_cluster(environment, tmp_path / "cluster.log") as (address, worker_node),
        start_camtuner(*command, *cluster_options, address, env=environment) as process,
    ):
        wait_until(lambda: is_running_task(worker_node) or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()
        kill_process_tree(worker_node)
        output, _ = process.communicate(timeout=200)
        assert process.returncode == 0, output

    assert run_camtuner(*command, "--output", tmp_path / "local.policy", "--workers", 1).returncode == 0
    assert (tmp_path / "cluster.policy").read_bytes() == (tmp_path / "local.policy").read_bytes()
