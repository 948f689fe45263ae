"""Tests of the generation of training and test scenes for the quality estimator."""

import numpy as np
import pytest

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT
from estimators.labels.discovery import load_label_set
from estimators.labels.ground_truth import GroundTruth
from estimators.training.labelling.framing import create_random_view
from estimators.training.labelling.scenes import TEST_VARIANT_COUNT, TRAINING_VARIANT_COUNT, SceneGenerator
from estimators.training.labelling.sources import load_footage_source
from estimators.training.labelling.tasks import LabellingTask
from tests import blobs
from virtual_camera.imaging.weather import WEATHERS


@pytest.fixture
def scene_generator(tmp_path):
    """A `SceneGenerator` over 30 labelled synthetic images of bright boxes."""
    dataset_directory = blobs.write_coco(tmp_path)
    label_set = load_label_set(dataset_directory, None, "box")
    source = load_footage_source(dataset_directory, label_set, ("box",), tmp_path, lambda *_: None)
    return SceneGenerator([source], has_face_crops=False)


def render_training_variants(scene_generator, scene_number):
    """Returns the image of training scene `scene_number`, rendered at each of the scene's settings."""
    scene = scene_generator.create_training_scene(scene_number)
    return LabellingTask.from_scene(scene, 0, ()).render_variants()[0]


@pytest.mark.parametrize("seed", range(12))
def test_random_view_keeps_boxes_aligned_with_subjects(seed):
    """A random view zooms, mirrors and crops the image, and must transform the boxes in the same way."""
    source_image = np.full((300, 400, 3), 100, np.uint8)
    source_image[60:160, 30:80] = 255
    source_ground_truth = GroundTruth(np.array([[30.0, 60, 50, 100]]), np.array([False]))
    image, ground_truth = create_random_view(source_image, source_ground_truth, np.random.default_rng(seed))
    box_mask = np.zeros(image.shape[:2], bool)
    for left, top, width, height in np.rint(ground_truth.boxes).astype(int):
        box_mask[top : top + height, left : left + width] = True
    subject_mask = image[..., 0] > 180
    iou = (box_mask & subject_mask).sum() / (box_mask | subject_mask).sum()
    assert iou > 0.9
    assert not ground_truth.is_ignored.all()


def test_training_scene_is_determined_by_scene_number(scene_generator):
    variants = render_training_variants(scene_generator, 3)
    repeated_variants = render_training_variants(scene_generator, 3)
    other_scene_variants = render_training_variants(scene_generator, 4)
    assert len(variants) == TRAINING_VARIANT_COUNT
    assert np.array_equal(variants, repeated_variants)
    assert not np.array_equal(variants, other_scene_variants)


def test_held_out_scenes_exclude_training_images_and_cover_all_lighting(scene_generator):
    """Also checks that each test scene has `TEST_VARIANT_COUNT` settings, of which the first is neutral."""
    training_paths = {scene_generator.create_training_scene(number).images[0].path for number in range(100)}
    test_scenes = [scene_generator.create_test_scene(number) for number in range(len(WEATHERS))]
    assert len(training_paths) > 15
    assert training_paths.isdisjoint(image.path for scene in test_scenes for image in scene.images)
    assert {scene.lighting for scene in test_scenes} == set(WEATHERS)
    assert {len(scene.conditions.settings) for scene in test_scenes} == {TEST_VARIANT_COUNT}
    assert {scene.conditions.settings[0] for scene in test_scenes} == {NEUTRAL_ADJUSTMENT}
