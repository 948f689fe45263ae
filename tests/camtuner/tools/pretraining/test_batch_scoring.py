"""Tests the batched rendering and scoring of previews against the per-image code, with NumPy and with PyTorch."""

import numpy as np
import pytest

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel, count_levels
from camtuner.scene.previews import Frame, Previews, QuickFrame
from camtuner.tools.pretraining.batch_rendering import BatchRenderer, TransformBatch
from camtuner.tools.pretraining.batch_scoring import ANCHOR_ADJUSTMENTS, BatchScorer
from camtuner.tools.pretraining.reward_table import TONE_ADJUSTMENTS, RewardTable
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.quality.runtime import extract_features
from estimators.quality.views import create_views
from estimators.training.devices import OnnxModels
from tests.support import load_shipped_estimator
from virtual_camera.imaging.weather import WEATHERS

ADJUSTMENTS = (
    NEUTRAL_ADJUSTMENT,
    ImageAdjustment(30, 90),
    ImageAdjustment(80, 60, 90),
    ImageAdjustment(50, 50, 20, 90),
    ImageAdjustment(50, 70, 50, 0),
)
RESPONSES = {"fog": ResponseModel(), "night": ResponseModel(contrast_stops=1.5, sharpness_radius_px=1.6)}


@pytest.fixture
def create_frames(street_image):
    """Returns a function that creates a fog frame and a night frame, each with its own response model."""

    def create_weather_frames(frame_type=Frame):
        """Returns a new `frame_type` for each entry of `RESPONSES`."""
        images = [WEATHERS[name].apply(street_image, np.random.default_rng(0)) for name in RESPONSES]
        return [
            frame_type(decode_jpeg(encode_jpeg(image)), NEUTRAL_ADJUSTMENT, response)
            for image, response in zip(images, RESPONSES.values(), strict=True)
        ]

    return create_weather_frames


def test_resizable_backbone_matches_shipped_backbone(street_image):
    views = create_views(street_image)
    (features,) = OnnxModels([]).extract_features(views[None])
    assert features == pytest.approx(extract_features(views), abs=1e-5)


@pytest.mark.parametrize("namespace", ["numpy", "torch"])
def test_batch_renderer_matches_opencv_and_libjpeg(create_frames, namespace):
    renderer = BatchRenderer(pytest.importorskip(namespace), "cpu")
    frames = create_frames(QuickFrame)
    previews = [(index, adjustment) for index in range(len(frames)) for adjustment in ADJUSTMENTS]
    transforms = [
        frames[index].response.create_transform(count_levels(frames[index].image), adjustment)
        for index, adjustment in previews
    ]
    batch = TransformBatch([index for index, _ in previews], transforms)
    scene_views = [create_views(frame.image) for frame in frames]
    views, _ = renderer.render_views(renderer.upload_images(scene_views), batch)
    metrics = renderer.measure_samples(renderer.upload_images([frame.image[::6, ::6] for frame in frames]), batch)
    for preview_index, (index, adjustment) in enumerate(previews):
        expected_views, expected_metrics = frames[index].prepare_preview(adjustment)
        thumbnail_errors, crop_errors = np.abs(np.asarray(views[preview_index]).astype(int) - expected_views)
        assert thumbnail_errors.max() <= 1
        assert crop_errors.mean() < 0.8
        assert metrics[preview_index].tolist() == pytest.approx(expected_metrics[:-1], rel=0.01, abs=0.002)


def test_batch_scores_rank_adjustments_like_full_previews(create_frames):
    frames = create_frames()
    BatchScorer(OnnxModels([SHIPPED_MODEL_PATHS["person"]]), ["person"]).evaluate_frames(frames)
    for frame, full_frame, quick_frame in zip(frames, create_frames(), create_frames(QuickFrame), strict=True):
        quick_previews = Previews([quick_frame], load_shipped_estimator())
        full_previews = Previews([full_frame], load_shipped_estimator())
        adjustments = list(frame.cached_metrics)[::2]
        scores = [frame.cached_metrics[adjustment].score for adjustment in adjustments]
        expected_scores = [full_previews.get_mean_metrics(adjustment).score for adjustment in adjustments]
        score_ranks = np.argsort(np.argsort([scores, expected_scores]))
        assert np.corrcoef(score_ranks)[0, 1] > 0.9
        for adjustment in ANCHOR_ADJUSTMENTS:
            metrics = frame.cached_metrics[adjustment]
            expected = full_previews.get_mean_metrics(adjustment)
            assert metrics.score == pytest.approx(quick_previews.get_mean_metrics(adjustment).score, abs=0.3)
            assert metrics.bits_per_pixel == pytest.approx(expected.bits_per_pixel, rel=0.2)


def test_reward_table_needs_no_further_evaluation_after_batch_scoring(create_frames):
    frame = create_frames()[0]
    BatchScorer(OnnxModels([SHIPPED_MODEL_PATHS["person"]]), ["person"]).evaluate_frames([frame])
    rewards = RewardTable(frame, lambda _: pytest.fail("the estimator was called"), with_measurements=False)
    assert rewards.evaluation_count == 50


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_pytorch_batch_matches_numpy_scenes(create_frames, device):
    """Two scenes in one batch of tensors get the metrics that each gets alone with NumPy and ONNX Runtime."""
    torch = pytest.importorskip("torch", reason="needs the train extra")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    from estimators.training.accelerated import TorchModels

    analytics = ["person", "car"]
    model_paths = [SHIPPED_MODEL_PATHS[name] for name in analytics]
    frames = create_frames()
    BatchScorer(TorchModels(model_paths, device), analytics).evaluate_frames(frames)
    score_errors = []
    for frame, expected_frame in zip(frames, create_frames(), strict=True):
        BatchScorer(OnnxModels(model_paths), analytics).evaluate_frames([expected_frame])
        assert list(frame.cached_metrics)[: len(TONE_ADJUSTMENTS)] == list(TONE_ADJUSTMENTS)
        for adjustment, expected in expected_frame.cached_metrics.items():
            metrics = frame.cached_metrics[adjustment]
            # A DCT coefficient halfway between two quantization steps may round either way.
            assert metrics.scores == pytest.approx(expected.scores, abs=0.6)
            score_errors.append(abs(metrics.score - expected.score))
            assert metrics.scalar_values[2:] == pytest.approx(expected.scalar_values[2:], rel=0.02, abs=0.002)
    assert np.mean(score_errors) < 0.1


def test_batch_renderer_keeps_all_arrays_on_its_device(street_image):
    """PyTorch's `meta` device holds no data, so a copy to the host or an operand on the CPU raises an error."""
    renderer = BatchRenderer(pytest.importorskip("torch", reason="needs the train extra"), "meta")
    transforms = [ResponseModel().create_transform(count_levels(street_image), item) for item in ADJUSTMENTS]
    batch = TransformBatch([0] * len(transforms), transforms)
    views, bit_counts = renderer.render_views(renderer.upload_images([create_views(street_image)]), batch)
    metrics = renderer.measure_samples(renderer.upload_images([street_image]), batch)
    assert {array.device.type for array in (views, bit_counts, metrics)} == {"meta"}
