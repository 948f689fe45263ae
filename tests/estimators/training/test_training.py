"""Tests of training, evaluating and exporting a quality estimator's dense layers."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `train` extra")

import torch

from camtuner.core.errors import CamtunerError
from estimators.analytics.scoring import DetectionMetrics
from estimators.quality.catalogue import FEATURE_COUNT
from estimators.quality.runtime import QualityModel
from estimators.training.dense_layers import DenseLayers, read_layers, write_layers
from estimators.training.evaluation import ScorerResults, compute_evaluation_metrics
from estimators.training.fitting import compute_difference_losses, train_dense_layers
from estimators.training.labelling.results import TrainingExample


def create_training_example(rng):
    """Returns a synthetic example of 16 variants, whose first 50 features encode each variant's effect on AP50.

    The scene's base AP50 varies between examples by much more than these effects, and no feature encodes it.
    """
    variant_effects = rng.normal(0, 5, 16)
    is_informative = np.arange(FEATURE_COUNT) < 50
    features = rng.normal(0, 1, FEATURE_COUNT) + np.outer(variant_effects, is_informative) / 5
    ap50 = rng.uniform(20, 80) + variant_effects
    return TrainingExample(
        features=features.astype(np.float32),
        scores=DetectionMetrics(*[ap50] * 4),
        quality=ap50,
        exposure_rule_scores=ap50,
        subject_count=3,
        image_name=str(rng.random()),
    )


def test_evaluation_metrics_count_only_clearly_different_pairs():
    """Pair accuracy skips variants with nearly equal AP50, and counts ties as half right. Also checks the gain, the
    shortfall from the best variant, and the two correlations.
    """
    scores = np.array([[0.0, 3, 2, -1]])
    ap50 = np.array([[50.0, 60, 61, 70]])
    metrics = compute_evaluation_metrics(ScorerResults(scores, ap50**3, ap50, ap50))
    assert metrics.pairs == 5
    assert metrics.pairs_right_percent == 40
    assert metrics.gain_points == 10
    assert metrics.short_of_best_points == 10
    assert metrics.pearson < metrics.spearman
    assert metrics.spearman == pytest.approx(1)
    tied_metrics = compute_evaluation_metrics(ScorerResults(0 * scores, ap50, ap50, ap50))
    assert tied_metrics.pairs_right_percent == 50


def test_difference_loss_ignores_scene_offset_and_penalizes_wrong_order():
    targets = torch.tensor([[10.0, 20, 30]])
    assert compute_difference_losses(targets + 40, targets).item() == pytest.approx(0, abs=1e-6)
    assert compute_difference_losses(targets.flip(1), targets).item() > 1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_learns_ranking_despite_large_scene_offsets(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    rng = np.random.default_rng(0)
    training_examples = [create_training_example(rng) for _ in range(160)]
    layers = train_dense_layers(training_examples, 201, None, 0, device, lambda *_: None)
    held_out_examples = [create_training_example(rng) for _ in range(20)]
    features = torch.tensor(np.array([example.features for example in held_out_examples]))
    scores = layers(features)[0].detach().numpy()
    ap50 = np.array([example.scores.ap50 for example in held_out_examples])
    assert compute_evaluation_metrics(ScorerResults(scores, scores, ap50, ap50)).pairs_right_percent > 95


def test_export_matches_pytorch_and_omits_source_paths(tmp_path):
    torch.manual_seed(0)
    features = torch.rand(5, FEATURE_COUNT)
    model_path = tmp_path / "custom.onnx"
    layers = DenseLayers(features, 101)
    write_layers(layers, features, {}, model_path)
    onnx_estimates = [QualityModel(model_path).run(row) for row in features.numpy()]
    assert np.array(onnx_estimates) == pytest.approx(np.array(layers.estimate(features)), abs=0.001)
    assert read_layers(model_path).estimate(features) == layers.estimate(features)
    assert b"dense_layers.py" not in model_path.read_bytes()


def test_export_writes_no_file_if_estimates_differ(tmp_path):
    class InconsistentLayers(DenseLayers):
        """Layers whose `estimate` disagrees with the `forward` method that is exported."""

        def estimate(self, features):
            """Returns the base class's estimates for `features + 1`, so that they differ from the exported model's."""
            return super().estimate(features + 1)

    features = torch.rand(5, FEATURE_COUNT)
    with pytest.raises(CamtunerError, match="differs from PyTorch"):
        write_layers(InconsistentLayers(features, 201), features, {}, tmp_path / "custom.onnx")
    assert not list(tmp_path.iterdir())
