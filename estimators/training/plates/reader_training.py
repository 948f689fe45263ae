"""Trains the plate reader, a convolutional network, with the CTC loss (Graves et al., 2006)."""

import numpy as np
import torch
from torch import nn

from camtuner.core.progress import ProgressCallback
from estimators.analytics.plate_reader import ALPHABET, INPUT_HEIGHT_PX

BATCH_SIZE = 32
LEARNING_RATE = 3e-3
CONTRAST_FLOOR_LEVELS = 2.0
"""This is added to a crop's standard deviation before normalization, so that a black crop is not amplified."""
IMAGE_LAYERS = ((16, (2, 2)), (32, (2, 1)), (48, (1, 2)), (64, (2, 1)))
"""The channel count and the stride of each two-dimensional convolution."""
SEQUENCE_CHANNEL_COUNT = 128


class ReaderNetwork(nn.Module):
    """Maps grey crops (batch x height x width) to logits (batch x class x column)."""

    def __init__(self) -> None:
        super().__init__()
        self.image_layers = nn.Sequential()
        channel_count = 1
        row_count = INPUT_HEIGHT_PX
        for output_count, stride in IMAGE_LAYERS:
            convolution = nn.Conv2d(channel_count, output_count, 3, stride, 1, bias=False)
            self.image_layers.extend([convolution, nn.BatchNorm2d(output_count), nn.ReLU()])
            channel_count = output_count
            row_count //= stride[0]
        channel_count *= row_count
        self.sequence_layers = nn.Sequential()
        for dilation in (1, 2):
            sequence_convolution = nn.Conv1d(channel_count, SEQUENCE_CHANNEL_COUNT, 3, 1, dilation, dilation)
            self.sequence_layers.extend([sequence_convolution, nn.BatchNorm1d(SEQUENCE_CHANNEL_COUNT), nn.ReLU()])
            channel_count = SEQUENCE_CHANNEL_COUNT
        self.sequence_layers.append(nn.Conv1d(channel_count, len(ALPHABET), 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Normalizes the contrast of each crop, and returns the logits."""
        centred_images = images - images.mean((1, 2), keepdim=True)
        deviations = centred_images.square().mean((1, 2), keepdim=True).sqrt()
        features = self.image_layers((centred_images / (deviations + CONTRAST_FLOOR_LEVELS))[:, None])
        logits: torch.Tensor = self.sequence_layers(features.flatten(1, 2))
        return logits


def train_reader(
    images: np.ndarray, targets: np.ndarray, step_count: int, device: str, report_progress: ProgressCallback
) -> ReaderNetwork:
    """Returns a network, on the CPU, trained for `step_count` steps on the arrays of `ReaderExampleTask`."""
    torch.manual_seed(0)
    network = ReaderNetwork().to(device)
    network.to(memory_format=torch.channels_last)
    image_tensor = torch.from_numpy(images).to(device)
    target_tensor = torch.from_numpy(targets).long()
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.1)
    for step in range(step_count):
        indices = torch.randint(len(images), (BATCH_SIZE,))
        log_probabilities = network(image_tensor[indices].float()).permute(2, 0, 1).log_softmax(2)
        batch_targets = target_tensor[indices]
        column_counts = torch.full((BATCH_SIZE,), len(log_probabilities))
        text_lengths = batch_targets.count_nonzero(1)
        loss = nn.functional.ctc_loss(log_probabilities, batch_targets.to(device), column_counts, text_lengths)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        schedule.step()
        report_progress(step + 1, step_count)
    return network.cpu().eval()
