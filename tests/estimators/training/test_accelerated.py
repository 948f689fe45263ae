"""Tests of running the quality estimators with PyTorch instead of ONNX Runtime."""

import numpy as np
import pytest

from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.runtime import QualityModel
from estimators.quality.views import create_views

torch = pytest.importorskip("torch", reason="needs the train extra")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_estimates_match_onnx_runtime(street_image, device):
    from estimators.training.accelerated import TorchModels

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    batch = [create_views(street_image // divisor) for divisor in (1, 2, 6, 12)]
    model_paths = list(SHIPPED_MODEL_PATHS.values())
    expected_estimates = np.array([QualityModel(path).estimate(batch) for path in model_paths]).swapaxes(0, 1)
    network = TorchModels(model_paths, device)
    features = network.extract_features(torch.asarray(np.stack(batch), device=device))
    actual_estimates = np.array(network.estimate_features(features))
    # The tolerance is needed because a sum on the boundary between two quantization steps may round either way.
    assert actual_estimates == pytest.approx(expected_estimates, abs=0.05)
