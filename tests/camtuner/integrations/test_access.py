"""Tests the web server's access control and TLS, and its health and metrics endpoints."""

import json
import re
import signal
from contextlib import contextmanager
from ipaddress import ip_network
from pathlib import Path

import pytest
import requests
import trustme
import yaml
from prometheus_client.parser import text_string_to_metric_families
from werkzeug.test import Client

from camtuner.cameras.connection import fetch_certificate_fingerprint
from camtuner.config.loading import load_config
from camtuner.core.errors import InvalidInputError
from camtuner.core.http_server import find_free_port
from camtuner.integrations.web.site import STATIC_DIRECTORY, WebApplication
from tests.support import run_camtuner, start_camtuner, wait_until

ALERT_RULES_PATH = Path(__file__).parents[3] / "configs" / "alerts.yaml"
GROUP_AND_OTHER_PERMISSIONS = 0o077


@contextmanager
def start_daemon(config_arguments):
    """Runs `camtuner run`, and yields its process, the page's base URL and the headers that authorize a request.

    It asserts that the daemon logs the base URL, but not the token.
    """
    with start_camtuner("run", *config_arguments) as daemon:
        log_line = daemon.stdout.readline()
        status = json.loads(run_camtuner("status", *config_arguments, "--json").stdout)
        base_url, _, token = status["page"].partition("#")
        assert base_url in log_line
        assert token not in log_line
        yield daemon, base_url, {"Authorization": f"Bearer {token}"}


def test_api_requires_token_while_health_and_metrics_are_public_on_loopback(write_config, tmp_path):
    """Also covers the metrics that the alert rules use, a reload that changes `listen`, and the token's persistence."""
    config_arguments = write_config({"listen": f"127.0.0.1:{find_free_port()}"})
    with start_daemon(config_arguments) as (daemon, base_url, auth_headers):
        truncated_headers = {"Authorization": auth_headers["Authorization"][:-1]}
        read_paths = ("cameras", "camera", "live", "preview", "before", "after", "history", "report")
        for path in (*read_paths, "pause", "resume", "restore", "keep", "lock", "pause-all", "other"):
            for invalid_headers in ({}, {"Authorization": "Bearer é"}, truncated_headers):
                for method in ("GET", "POST", "OPTIONS"):
                    response = requests.request(method, f"{base_url}api/{path}?name=gate", headers=invalid_headers)
                    assert response.status_code == 401
        assert requests.get(f"{base_url}api/restore?name=gate", headers=auth_headers).status_code == 405
        assert requests.get(f"{base_url}api/camera?name=nobody", headers=auth_headers).status_code == 400
        assert "frame-ancestors 'none'" in requests.get(base_url).headers["Content-Security-Policy"]
        for path in ("healthz", "metrics"):
            assert requests.get(base_url + path).status_code == 200
            assert requests.get(base_url + path, headers={"Host": "rebound.example"}).status_code == 401

        wait_until(lambda: re.search(r'kind="kept"} [1-9]', requests.get(f"{base_url}metrics").text))
        families = text_string_to_metric_families(requests.get(f"{base_url}metrics").text)
        metric_values = {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }
        assert metric_values["camtuner_camera_up", "gate"] == 1
        assert metric_values["camtuner_camera_tuned", "gate"] == 1
        assert metric_values["camtuner_owner_setting_percent", "gate", "colour"] == 57

        alert_rules = yaml.safe_load(ALERT_RULES_PATH.read_text())["groups"][0]["rules"]
        alert_expressions = " ".join(rule["expr"] for rule in alert_rules)
        alert_metric_names = set(re.findall(r"camtuner_\w+", alert_expressions))
        exported_metric_names = {key[0] for key in metric_values}
        assert exported_metric_names > alert_metric_names

        write_config({"listen": find_free_port()})
        daemon.send_signal(signal.SIGHUP)
        reload_log_line = next(line for line in daemon.stdout if "eloaded" in line)
        assert "`listen` cannot change" in reload_log_line
    assert (tmp_path / "state" / "page.token").stat().st_mode & GROUP_AND_OTHER_PERMISSIONS == 0
    with start_daemon(config_arguments) as (_, _, auth_headers_after_restart):
        assert auth_headers_after_restart == auth_headers


def test_server_uses_configured_certificate(write_config, tmp_path):
    """The daemon reports a missing `tls_certificate` file, and serves its API over HTTPS with that certificate once the
    file exists.
    """
    authority = trustme.CA()
    tls_options = {"listen": find_free_port(), "tls_certificate": "page.pem", "tls_key": "page.pem"}
    assert "Give a PEM certificate" in run_camtuner("run", *write_config(tls_options)).stderr

    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "page.pem")
    with (
        start_daemon(write_config(tls_options)) as (_, base_url, auth_headers),
        authority.cert_pem.tempfile() as ca_path,
    ):
        assert base_url.startswith("https://")
        cameras = requests.get(f"{base_url}api/cameras", headers=auth_headers, verify=ca_path).json()
        assert cameras[0]["name"] == "gate"


def test_non_loopback_server_generates_certificate_once_and_logs_fingerprint(write_config, tmp_path):
    """A daemon that listens on all interfaces logs its generated certificate's fingerprint, reuses the certificate
    after a restart, and keeps its file private to the owner.
    """
    port = find_free_port()
    config_arguments = write_config({"listen": f"0.0.0.0:{port}"})
    fingerprints = set()
    for _ in range(2):
        with start_camtuner("run", *config_arguments) as daemon:
            log_line = daemon.stdout.readline()
            fingerprint = fetch_certificate_fingerprint(f"https://127.0.0.1:{port}", 5)
            assert fingerprint.upper() in log_line.replace(":", "")
            fingerprints.add(fingerprint)
    assert len(fingerprints) == 1
    assert (tmp_path / "state/page.pem").stat().st_mode & GROUP_AND_OTHER_PERMISSIONS == 0


def test_reverse_proxy_mode_rejects_other_clients_and_requires_token_for_metrics(write_config):
    """Also checks that too wide a `reverse_proxy` network is rejected, and that the daemon reports `page_url` as its
    address.
    """
    _, config_path = write_config({"listen": "0.0.0.0:8750", "reverse_proxy": "0.0.0.0/0"})
    with pytest.raises(InvalidInputError, match="covers too many addresses"):
        load_config(config_path)

    app = WebApplication(STATIC_DIRECTORY / "tuning.html", {}, "token", proxy=ip_network("192.0.2.0/30"))
    assert Client(app).get("/", environ_base={"REMOTE_ADDR": "::ffff:192.0.2.1"}).status_code == 200
    assert Client(app).get("/", environ_base={"REMOTE_ADDR": "192.0.2.9"}).status_code == 403

    port = find_free_port()
    public_url = "https://cameras.example/camtuner"
    config_arguments = write_config({"listen": port, "reverse_proxy": "127.0.0.1", "page_url": public_url})
    with start_daemon(config_arguments) as (_, base_url, auth_headers):
        assert base_url == f"{public_url}/"
        metrics_url = f"http://127.0.0.1:{port}/metrics"
        assert requests.get(metrics_url).status_code == 401
        assert requests.get(metrics_url, headers=auth_headers).status_code == 200
