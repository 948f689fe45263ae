"""Fine-tunes one scene classifier for each training set of a cross-validation, and keeps them on disk."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtuner.core.checkpoints import Checkpoint
from estimators.companions.networks.exporting import load_weights
from estimators.companions.scan.events import WORK_ZONE_CLASSES
from estimators.companions.scan.image_dataset import ImageDataset
from estimators.companions.scan.network import DEFAULT_DECISION_ODDS, SceneNetwork
from estimators.companions.scan.runtime import SceneClassifier
from estimators.companions.scan.training import train_scene_network


@dataclass(frozen=True)
class FineTuningCache:
    """The models that `scan train`'s recipe gives on subsets of a dataset with one background class."""

    dataset: ImageDataset
    directory: Path
    step_count: int

    def predict_odds(self, training_mask: np.ndarray, test_mask: np.ndarray) -> np.ndarray:
        """Returns the odds of each test image's most probable work-zone class, without the model's threshold."""
        classifier = SceneClassifier(self._train_if_missing(training_mask))
        batches = (self.dataset[np.array([index])].decode_batch() for index in np.flatnonzero(test_mask))
        probabilities = np.vstack([classifier.predict_probabilities(batch) for batch in batches])
        class_mask = np.isin(self.dataset.classes, list(WORK_ZONE_CLASSES))
        background_probabilities = np.maximum(probabilities[:, ~class_mask].max(1), 1e-12)
        return np.asarray(DEFAULT_DECISION_ODDS * probabilities[:, class_mask].max(1) / background_probabilities)

    def load_network(self, training_mask: np.ndarray, decision_odds: float) -> SceneNetwork:
        """Returns the network that is trained on `training_mask`, with the threshold `decision_odds`."""
        network = SceneNetwork(self.dataset.classes, decision_odds=decision_odds)
        load_weights(self._train_if_missing(training_mask), network)
        return network

    def _train_if_missing(self, training_mask: np.ndarray) -> Path:
        """Returns the path of the model for `training_mask`, and first trains it unless that file exists."""
        training_set = self.dataset[training_mask]
        digest = hashlib.sha256(b"".join(training_set.jpegs) + training_set.labels.tobytes()).hexdigest()
        model_path = self.directory / f"fine-tuned-{self.step_count}-{digest[:16]}.onnx"
        if not model_path.exists():
            checkpoint = Checkpoint(model_path, digest)
            checkpoint.finish(train_scene_network(training_set, self.step_count, checkpoint, lambda *_: None))
        return model_path
