"""Tests of the estimator service and its client, over loopback."""

from unittest.mock import Mock

import pytest
import zmq

from camtuner.core.errors import InvalidInputError
from estimators.quality import runtime
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.runtime import QualityModel
from estimators.quality.views import create_views
from estimators.service.client import EstimatorClient, EstimatorError
from estimators.service.protocol import MAX_BATCH_SIZE, VERSION
from estimators.service.server import load_models, serve_in_background

EPHEMERAL_ADDRESS = "tcp://127.0.0.1:*"
PERSON_WEIGHTS = {"person": 1}


def test_oversized_batch_returns_model_estimates_in_order(street_image):
    batch = [create_views(street_image // (1 + index % 5)) for index in range(MAX_BATCH_SIZE + 3)]
    with serve_in_background(load_models(["person"]), EPHEMERAL_ADDRESS) as address:
        estimates = EstimatorClient(address, PERSON_WEIGHTS, 60).estimate(batch)
    expected_estimates = QualityModel(SHIPPED_MODEL_PATHS["person"]).estimate(batch)
    assert [estimate[:2] for estimate in estimates] == expected_estimates


def test_multiple_analytics_share_backbone_pass_and_blend_by_weight(street_image, monkeypatch):
    batch = [create_views(street_image), create_views(street_image // 6)]
    weights = {"person": 2, "face": 1, "car": 1}
    estimates_by_analytic = {name: QualityModel(SHIPPED_MODEL_PATHS[name]).estimate(batch) for name in weights}
    extract_features_spy = Mock(wraps=runtime.extract_features)
    monkeypatch.setattr(runtime, "extract_features", extract_features_spy)
    with serve_in_background(load_models(weights), EPHEMERAL_ADDRESS) as address:
        blended_estimates = EstimatorClient(address, weights).estimate(batch)
    assert extract_features_spy.call_count == len(batch)
    for index, estimate in enumerate(blended_estimates):
        assert estimate.scores == {name: estimates_by_analytic[name][index].score for name in weights}
        weighted_sum = sum(weights[name] * estimate.scores[name] for name in weights)
        assert estimate.score == pytest.approx(weighted_sum / 4)


def test_client_recovers_after_service_restart(street_image):
    bright_batch = [create_views(street_image)]
    dark_batch = [create_views(street_image // 8)]
    with serve_in_background(load_models(["person"]), EPHEMERAL_ADDRESS) as address:
        client = EstimatorClient(address, PERSON_WEIGHTS, timeout_s=2)
        expected_estimates = client.estimate(bright_batch)
    with pytest.raises(EstimatorError, match="camtuner estimator serve"):
        client.estimate(dark_batch)
    with serve_in_background(load_models(["person"]), address):
        assert client.estimate(bright_batch) == expected_estimates


def test_service_reports_unknown_analytic(street_image):
    with (
        serve_in_background(load_models(["person"]), EPHEMERAL_ADDRESS) as address,
        pytest.raises(EstimatorError, match="serves person, and not 'yeti'"),
    ):
        EstimatorClient(address, {"yeti": 1}).estimate([create_views(street_image)])


@pytest.mark.parametrize(
    "request_parts", [[b""], [b"old", b"person", b""], [VERSION, b"person", b"short"], [VERSION, b"\xff", b""]]
)
def test_service_rejects_malformed_request_and_keeps_running(street_image, request_parts):
    with (
        serve_in_background(load_models(["person"]), EPHEMERAL_ADDRESS) as address,
        zmq.Context.instance().socket(zmq.REQ) as socket,
    ):
        socket.rcvtimeo = 10_000
        socket.connect(address)
        socket.send_multipart(request_parts)
        assert "error" in socket.recv_json()
        assert len(EstimatorClient(address, PERSON_WEIGHTS).estimate([create_views(street_image)])) == 1


def test_invalid_model_file_raises_error_with_file_name(tmp_path):
    model_path = tmp_path / "custom.onnx"
    model_path.write_text("nonsense")
    with (
        pytest.raises(InvalidInputError, match=r"custom\.onnx"),
        serve_in_background(load_models([str(model_path)]), EPHEMERAL_ADDRESS),
    ):
        pass
