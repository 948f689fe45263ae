"""Regenerates the images of labelled test scenes, for benchmarks that need the pixels and not only the features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from camtuner.config.tuning import TUNING
from camtuner.core.imaging.images import BgrImage
from estimators.labels.discovery import load_label_set
from estimators.labels.identities import read_identities
from estimators.quality.views import create_views
from estimators.training.baseline import score_by_exposure_rule
from estimators.training.labelling.cache import LabelCache
from estimators.training.labelling.results import HeldOutScene, iter_held_out_scenes
from estimators.training.labelling.scenes import SceneGenerator
from estimators.training.labelling.sources import ImageSource, load_face_source, load_footage_source
from estimators.training.labelling.tasks import LabellingTask


def load_labelled_source(directory: Path, categories: tuple[str, ...]) -> ImageSource:
    """Loads the images in `directory` with their boxes of `categories`, or with face identities if that is empty."""
    if not categories:
        return load_face_source(directory, read_identities(directory), lambda *_: None)
    label_set = load_label_set(directory, None, categories[0])
    return load_footage_source(directory, label_set, categories, Path(), lambda *_: None)


def iter_rendered_scenes(cache: LabelCache) -> Iterator[tuple[HeldOutScene, list[list[BgrImage]]]]:
    """Yields each test scene in `cache`, with its rendered images, indexed by image and then by settings variant.

    Only the first `TUNING.search_frame_count` images are rendered, which is the number that the daemon searches on.
    Raises `AssertionError` if the footage has changed since labelling.
    """
    description = cache.read_description()
    sources = [load_labelled_source(directory, description.categories) for directory in description.footage]
    if description.test_only:
        sources = [source.with_all_held_out() for source in sources]
    scene_generator = SceneGenerator(sources, has_face_crops=not description.categories)
    for held_out_scene in iter_held_out_scenes(cache):
        scene = scene_generator.create_test_scene(held_out_scene.number)
        variants_by_image = [
            LabellingTask.from_scene(scene, index, ()).render_variants()[0]
            for index in range(TUNING.search_frame_count)
        ]
        rule_scores = score_by_exposure_rule(np.stack([create_views(variant) for variant in variants_by_image[0]]))
        stored_rule_scores = held_out_scene.examples[0].exposure_rule_scores
        assert np.allclose(rule_scores, stored_rule_scores, atol=0.5), "The footage has changed since labelling."
        yield held_out_scene, variants_by_image
