"""Fine-tunes an ImageNet MobileNetV2 to estimate a head's pan and tilt."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from camtuner.core.checkpoints import Checkpoint
from camtuner.core.progress import ProgressCallback
from estimators.companions.head_pose.runtime import DEGREES_PER_CLASS, MODEL_KIND, SIDE_PX
from estimators.companions.networks.exporting import serialize_network
from estimators.companions.networks.fitting import TrainingLoop, fit_network, to_device
from estimators.companions.networks.mobilenet import build_mobilenet

BACKBONE_LAYER_COUNT = 8
"""Number of MobileNet layers used. The later ones are half of its weights, and encode objects more than angles."""
FEATURE_COUNT = 160
STEP_COUNT = 600
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.05
SESSIONS_PER_BATCH = 8
IMAGES_PER_SESSION = 8
ABSOLUTE_LOSS_WEIGHT = 0.3
"""Weight of the absolute error, where the error relative to the session's mean has weight 1.

`steer` measures from the operator's own centre pose, so an error that is common to a whole session matters less.
"""
CROP_MARGIN_SCALE = 1.25
"""Training crops are wider by this factor, which leaves room to shift and rotate them."""
MAX_ANGLE_DEGREES = 75


@dataclass(frozen=True)
class HeadPoseDataset:
    """Head crops labelled with their pose."""

    crops: np.ndarray
    """Grey crops, widened by `CROP_MARGIN_SCALE`."""
    angles_degrees: np.ndarray
    """The pan and tilt of each crop."""
    session_ids: np.ndarray
    """For each crop, the ID of the recording session (one person in one sitting) that it comes from."""

    def __getitem__(self, selection: np.ndarray) -> Self:
        """Returns a new dataset with the head crops that `selection`, a mask or an index array, selects."""
        return type(self)(self.crops[selection], self.angles_degrees[selection], self.session_ids[selection])

    def get_inference_crops(self) -> np.ndarray:
        """Returns the crops without their training margin, as the network receives them at inference."""
        margin_px = (self.crops.shape[1] - SIDE_PX) // 2
        return self.crops[:, margin_px : margin_px + SIDE_PX, margin_px : margin_px + SIDE_PX]


class PoseNetwork(nn.Module):
    """Maps grey head crops in the range 0..1 to pan and tilt in degrees."""

    def __init__(self) -> None:
        """Builds the first layers of an ImageNet-pretrained MobileNet, and a linear output layer for pan and tilt."""
        super().__init__()
        self.layers = build_mobilenet(pretrained=True)[:BACKBONE_LAYER_COUNT]
        self.last = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(FEATURE_COUNT * (SIDE_PX // 32) ** 2, 2))

    def forward(self, crops: Tensor) -> Tensor:
        """Standardises each grey head crop, and returns its predicted pan and tilt in degrees."""
        centred = crops - crops.mean((2, 3), keepdim=True)
        standardised = centred / ((centred**2).mean((2, 3), keepdim=True).sqrt() + 0.02)
        angles: Tensor = self.last(self.layers(torch.cat([standardised] * 3, 1)) / 4).float()
        return DEGREES_PER_CLASS * angles


def train_pose_network(dataset: HeadPoseDataset, checkpoint: Checkpoint, report_progress: ProgressCallback) -> bytes:
    """Trains a pose network on `dataset`, and returns it as the bytes of an ONNX file."""

    def compute_loss(_step: int, rng: np.random.Generator) -> Tensor:
        """Returns the smooth L1 pose loss of a random augmented batch, both relative to each session and absolute."""
        sessions = rng.integers(len(indices_by_session), size=SESSIONS_PER_BATCH)
        indices = [rng.choice(indices_by_session[session], IMAGES_PER_SESSION) for session in sessions]
        batch = dataset[np.concatenate(indices)]
        mirror_signs = rng.choice([1, -1], SESSIONS_PER_BATCH).repeat(IMAGES_PER_SESSION)
        crops = np.stack(
            [_augment_crop(crop[:, ::sign], rng) for crop, sign in zip(batch.crops, mirror_signs, strict=True)]
        )
        angle_signs = np.column_stack([mirror_signs, abs(mirror_signs)])  # mirroring negates the pan, but not the tilt
        target_degrees = (batch.angles_degrees * angle_signs).clip(-MAX_ANGLE_DEGREES, MAX_ANGLE_DEGREES)
        network.train()
        predicted_degrees = network(to_device(crops[:, None]))
        errors = (predicted_degrees - to_device(target_degrees.astype(np.float32))) / DEGREES_PER_CLASS
        errors = errors.unflatten(0, (SESSIONS_PER_BATCH, IMAGES_PER_SESSION))
        relative_errors = errors - errors.mean(1, keepdim=True)
        relative_loss = functional.smooth_l1_loss(relative_errors, torch.zeros_like(relative_errors), beta=0.25)
        absolute_loss = functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.25)
        return relative_loss + ABSOLUTE_LOSS_WEIGHT * absolute_loss

    torch.manual_seed(0)
    network = PoseNetwork()
    indices_by_session = [
        np.flatnonzero(dataset.session_ids == session_id) for session_id in np.unique(dataset.session_ids)
    ]
    fit_network(
        network, TrainingLoop(STEP_COUNT, LEARNING_RATE, compute_loss, WEIGHT_DECAY), checkpoint, report_progress
    )
    return serialize_network(network, torch.zeros(2, 1, SIDE_PX, SIDE_PX), MODEL_KIND, {})


def _augment_crop(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns `crop` in the range 0..1, with a random position, rotation, scale, gamma, lighting and noise.

    Half of the crops also get a cluttered background, because the training images show a bare studio wall.
    """

    def generate_smooth_noise(cells_per_side: int) -> np.ndarray:
        """Returns a `SIDE_PX` square image of Gaussian noise, interpolated from a grid of `cells_per_side`."""
        return cv2.resize(rng.standard_normal((cells_per_side, cells_per_side), np.float32), (SIDE_PX, SIDE_PX))

    centre_px = len(crop) / 2
    matrix = cv2.getRotationMatrix2D((centre_px, centre_px), rng.normal(0, 4), 2 ** rng.normal(0, 0.08))
    shift_px = SIDE_PX / 2 - centre_px + rng.normal(0, 2.5, 2)
    matrix = matrix + np.outer(shift_px, (0, 0, 1))
    warped = cv2.warpAffine(np.ascontiguousarray(crop), matrix, (SIDE_PX, SIDE_PX), borderMode=cv2.BORDER_REPLICATE)
    gamma = np.float32(2 ** rng.normal(0, 0.35))
    levels = cv2.LUT(warped, np.linspace(0, 1, 256, dtype=np.float32) ** gamma)
    if rng.random() < 0.5:
        clutter = rng.uniform(0.1, 0.8) + 0.2 * generate_smooth_noise(int(rng.integers(3, 20)))
        levels = levels + _BACKGROUND_ALPHA * (clutter - levels)
    illumination = rng.uniform(0.5, 1.2) * (1 + 0.15 * generate_smooth_noise(3))
    sensor_noise = rng.uniform(0, 0.03) * generate_smooth_noise(SIDE_PX // 2)
    levels = levels * illumination + sensor_noise
    return np.asarray(levels.clip(0, 1), np.float32)


_COORDINATES = np.linspace(-1, 1, SIDE_PX, dtype=np.float32)
_BACKGROUND_ALPHA = (5 * (np.hypot(_COORDINATES[:, None] / 1.15, _COORDINATES) - 0.8)).clip(0, 1)
"""A mask that is 0 in an ellipse over the head, and rises to 1 outside it."""
