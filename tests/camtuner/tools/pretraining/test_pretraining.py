"""Tests the pre-training of policies, from the reward table to `camtuner pretrain`."""

import json
from concurrent.futures import Future
from functools import cache

import cv2
import numpy as np
import pytest

from camtuner.agent.image_actions import IMAGE_ACTIONS, UNRESTRICTED_ACTION_SPACE
from camtuner.agent.image_search import PreviewEnvironment
from camtuner.agent.paper import PaperAgent
from camtuner.agent.policy_file import Policy, encode_policy, load_shipped_exposure_weights, read_policy
from camtuner.agent.policy_store import load_initial_policy
from camtuner.agent.sarsa_agent import SarsaAgent
from camtuner.core import checkpoints
from camtuner.core.checkpoints import Checkpoint
from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.imaging.footage import Footage
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.imaging.response import ResponseModel
from camtuner.scene.previews import Frame, Previews, QuickFrame
from camtuner.tools.pretraining import training_run
from camtuner.tools.pretraining.batch_scoring import BatchScorer
from camtuner.tools.pretraining.reward_table import RewardTable
from camtuner.tools.pretraining.scene_sampler import SceneSampler
from camtuner.tools.pretraining.trainers import PaperTrainer, SarsaTrainer
from camtuner.tools.pretraining.training_run import Estimators, TrainingRun
from estimators.quality.catalogue import SHIPPED_MODEL_PATHS
from estimators.training.devices import OnnxModels
from estimators.training.workers import WorkerPool
from tests.support import create_camera_config, estimate_by_exposure_rule, load_shipped_estimator, run_camtuner
from virtual_camera.imaging.weather import WEATHERS


@cache
def load_estimators():
    """Returns the shipped person estimator for batches, and the rule-based one for `paper` and for exposure."""
    scorer = BatchScorer(OnnxModels([SHIPPED_MODEL_PATHS["person"]]), ["person"])
    scorer.estimate = estimate_by_exposure_rule
    return Estimators(scorer, estimate_by_exposure_rule)


def run_synchronously(task):
    """Runs a worker `task` in this thread, and returns its completed `Future`."""
    future = Future()
    future.set_result(task.run(load_estimators()))
    return future


def ignore_progress(*_):
    """A progress callback that accepts any arguments and does nothing."""


@pytest.fixture(scope="module")
def create_frame(small_footage):
    """Returns a function that renders the footage's first image in the named weather, as a `Frame`."""

    def create_weather_frame(weather_name):
        """Returns a `Frame` of the footage's first image in the weather `weather_name`, at neutral settings."""
        image = WEATHERS[weather_name].apply(next(small_footage.iter_frames()), np.random.default_rng(0))
        return Frame(image, NEUTRAL_ADJUSTMENT, ResponseModel())

    return create_weather_frame


def test_reward_table_is_exact_on_grid_and_approximate_off_grid(create_frame):
    """Also checks that the table calls the estimator in two batches, counts those evaluations, and reproduces the
    scene's lighting at neutral settings.
    """
    batch_sizes = []

    def estimate_batch(batch):
        """Appends the size of `batch` to `batch_sizes`, and returns the rule-based estimates for it."""
        batch_sizes.append(len(batch))
        return estimate_by_exposure_rule(batch)

    rewards = RewardTable(create_frame("fog"), estimate_batch, with_measurements=True)
    previews = Previews([create_frame("fog")], estimate_by_exposure_rule)
    on_grid_adjustment = ImageAdjustment(30, 70)
    off_grid_adjustment = ImageAdjustment(40, 60, 60, 40)
    assert len(batch_sizes) == 2
    assert sum(batch_sizes) == rewards.evaluation_count
    expected_values = previews.get_mean_metrics(on_grid_adjustment).scalar_values
    assert rewards.get_metrics(on_grid_adjustment).scalar_values == pytest.approx(expected_values)
    expected_score = previews.get_mean_metrics(off_grid_adjustment).score
    assert rewards.get_metrics(off_grid_adjustment).score == pytest.approx(expected_score, abs=0.5)
    assert rewards.get_measurements(NEUTRAL_ADJUSTMENT) == pytest.approx(rewards.lighting, abs=1e-5)


@pytest.mark.parametrize("weather_name", ["fog", "night"])
def test_quick_previews_approximate_full_previews(street_image, weather_name):
    image = decode_jpeg(encode_jpeg(WEATHERS[weather_name].apply(street_image, np.random.default_rng(0))))
    estimate = load_shipped_estimator()
    full_previews = Previews([Frame(image, NEUTRAL_ADJUSTMENT, ResponseModel())], estimate)
    quick_previews = Previews([QuickFrame(image, NEUTRAL_ADJUSTMENT, ResponseModel())], estimate)
    for adjustment in (ImageAdjustment(30, 90), ImageAdjustment(80, 60, 90), ImageAdjustment(50, 50, 20, 90)):
        metrics = quick_previews.get_mean_metrics(adjustment)
        expected = full_previews.get_mean_metrics(adjustment)
        assert metrics.score == pytest.approx(expected.score, abs=1)
        assert metrics.level == pytest.approx(expected.level, rel=0.12)
        assert metrics.bits_per_pixel == pytest.approx(expected.bits_per_pixel, rel=0.12)


def test_prior_learns_separate_adjustment_for_each_lighting(create_frame):
    """After training on a fog scene and a night scene, the greedy adjustment darkens the first and brightens the
    second, and reaches over 70% of a full search's gain in each.
    """
    fog_rewards = RewardTable(create_frame("fog"), estimate_by_exposure_rule, with_measurements=False)
    night_rewards = RewardTable(create_frame("night"), estimate_by_exposure_rule, with_measurements=False)
    trainer = SarsaTrainer(SarsaAgent())
    assert trainer.find_greedy_adjustment(fog_rewards) == NEUTRAL_ADJUSTMENT
    for rewards in (fog_rewards, night_rewards):
        row, _ = trainer.train_row(rewards, np.random.default_rng(0))
        trainer.add_scene(rewards, row)
    assert trainer.find_greedy_adjustment(fog_rewards).brightness < 50
    assert trainer.find_greedy_adjustment(night_rewards).brightness > 50
    for rewards in (fog_rewards, night_rewards):
        search_gain = SarsaTrainer(SarsaAgent()).evaluate_search(rewards).gain_points
        assert search_gain > 0
        assert rewards.get_gain(trainer.find_greedy_adjustment(rewards)) > 0.7 * search_gain


def test_paper_agent_learns_from_pretraining(create_frame):
    rewards = RewardTable(create_frame("night"), estimate_by_exposure_rule, with_measurements=True)
    trainer = PaperTrainer(PaperAgent())
    for seed in range(20):
        trainer.train_on_scene(rewards, np.random.default_rng(seed))
    greedy_adjustment = trainer.find_greedy_adjustment(rewards)
    assert rewards.get_metrics(greedy_adjustment).quality > rewards.get_metrics(NEUTRAL_ADJUSTMENT).quality


def test_only_first_search_in_pretrained_lighting_skips_actions(create_frame):
    """The shipped agent's first search uses under half the previews of an untrained agent's, and misses an optimum that
    its prior does not favour. Its second search finds that optimum.
    """
    optimum = ImageAdjustment(50, 40)  # No other adjustment gains anything, and the prior does not favour this one.
    lighting = create_frame("clear").lighting
    first_search, untrained_search, second_search = (
        PreviewEnvironment(
            lighting, NEUTRAL_ADJUSTMENT, UNRESTRICTED_ACTION_SPACE, lambda adjustment: 5.0 * (adjustment == optimum)
        )
        for _ in range(3)
    )
    agent = load_initial_policy(create_camera_config()).agent
    rng = np.random.default_rng(0)
    assert agent.search_adjustment(first_search, rng) == NEUTRAL_ADJUSTMENT
    assert SarsaAgent().search_adjustment(untrained_search, rng) == optimum
    assert len(first_search.scores) < len(untrained_search.scores) / 2
    assert agent.search_adjustment(second_search, rng) == optimum


def test_shipped_prior_favours_more_contrast_in_fog(create_frame):
    values = load_initial_policy(create_camera_config()).agent.get_image_values(create_frame("fog").lighting)
    (value,) = values.get_values(NEUTRAL_ADJUSTMENT, [IMAGE_ACTIONS.index(("contrast", 1))])
    assert value > 0


def test_custom_estimator_gets_only_shipped_exposure_weights(tmp_path):
    (tmp_path / "person.onnx").write_bytes(SHIPPED_MODEL_PATHS["person"].read_bytes())
    agent = load_initial_policy(create_camera_config(analytics=[str(tmp_path / "person.onnx")])).agent
    assert agent.experiences == []
    assert agent.exposure_weights.scene_count == 1200


def test_profile_adds_other_times_of_day(day_profile, day_directory):
    """With a day profile, scenes sampled from a noon image are more than 10% darker on average than without one."""

    def measure_mean_brightness(profile):
        """Returns the mean brightness of 40 scenes that are sampled from the noon image with the day `profile`."""
        sampler = SceneSampler([Footage(min(day_directory.iterdir()))], profile, ignore_progress)
        scenes = (sampler.sample_scene(np.random.default_rng(seed)) for seed in range(40))
        return np.mean([scene.render_frame().lighting.brightness for scene in scenes])

    assert measure_mean_brightness(day_profile) < 0.9 * measure_mean_brightness(None)


@pytest.mark.parametrize(("policy_name", "exposure_scene_counts"), [("dyna", [1, 0, 1, 0]), ("paper", [0, 0, 0, 0])])
def test_seed_determines_policy_despite_interruption_and_worker_count(
    small_footage, tmp_path, monkeypatch, policy_name, exposure_scene_counts
):
    sampler = SceneSampler([small_footage], None, ignore_progress)
    reported_counts = []

    def train_policy(output_name, seed, report_progress=ignore_progress, worker_count=1):
        """Trains on four scenes with a checkpoint for `output_name`, and returns the encoded policy."""
        run = TrainingRun(sampler, WorkerPool(run_synchronously, worker_count), 4, seed, "person", scenes_per_task=3)
        checkpoint = Checkpoint(tmp_path / output_name, seed)
        policy, results = run.train(Policy.create_empty("person", policy_name), checkpoint, report_progress)
        assert [result.exposure_scene_count for result in results] == exposure_scene_counts
        return encode_policy(policy)

    def interrupt_after_two_scenes(scene_count, _):
        """A progress callback that raises `KeyboardInterrupt` when `scene_count` is 2."""
        if scene_count == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SAVE_INTERVAL_S", -np.inf)
    # This interval puts one exposure scene before the interruption, and one after it.
    monkeypatch.setattr(training_run, "EXPOSURE_SCENE_INTERVAL", 2)
    with pytest.raises(KeyboardInterrupt):
        train_policy("resumed", 1, interrupt_after_two_scenes)
    resumed_data = train_policy("resumed", 1, lambda scene_count, _: reported_counts.append(scene_count))
    assert reported_counts == [3, 4]
    assert resumed_data == train_policy("uninterrupted", 1, worker_count=3)
    assert resumed_data != train_policy("other seed", 2)


def test_pretrain_creates_importable_policy_for_both_groups(day_directory, day_profile_path, tmp_path, write_config):
    """`camtuner pretrain` trains both the image and the exposure controls, prints a summary, and writes a chart and a
    policy that `qtable import` accepts. It refuses to overwrite that file.
    """
    policy_path = tmp_path / "gate.policy"
    input_options = ("--footage", day_directory, "--profile", day_profile_path)
    command = ("pretrain", *input_options, "--output", policy_path, "--device", "cpu")
    summary = json.loads(run_camtuner(*command, "--scenes", 3, "--json").stdout)
    agent = read_policy(policy_path).agent
    shipped_weights = load_shipped_exposure_weights("person")
    assert summary["sarsa_steps_per_s"] > summary["fresh_evaluations_per_s"]
    assert summary["scenes"] == 3
    assert summary["exposure_scenes"] == 1
    assert summary["exposure_trials"] > 0
    assert sum(experience.scenes for experience in agent.experiences) == 3
    assert agent.exposure_weights.scene_count == shipped_weights.scene_count + 1
    assert not np.array_equal(agent.exposure_weights.table.rows, shipped_weights.table.rows)
    assert cv2.imread(f"{policy_path}.png").std() > 0

    assert run_camtuner("qtable", "import", policy_path, *write_config()).returncode == 0
    output = run_camtuner("qtable", "show", *write_config()).stdout
    assert "pre-trained on 3 scenes" in output
    assert "Pre-training scenes: 1201" in output
    assert "exists already" in run_camtuner(*command).stderr


def test_pretrain_reports_missing_gpu(day_directory, tmp_path, monkeypatch):
    """Without a GPU, `pretrain --device cuda` exits with status 2, mentions PyTorch, and writes no file."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_camtuner("pretrain", "--footage", day_directory, "--device", "cuda", cwd=tmp_path)
    assert result.returncode == 2
    assert "PyTorch" in result.stderr
    assert list(tmp_path.iterdir()) == []
