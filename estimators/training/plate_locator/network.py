"""The plate locator's network, its training targets and its loss."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from estimators.quality.plate_locator import CELL_SIZE_PX, REFERENCE_SIZE_PX
from estimators.training.plate_locator.synthesis import Example

CORE_FRACTIONS = (0.22, 0.3)
"""The maximum offset of a positive cell from a plate's centre, in the plate's width and height."""
MAX_CAR_COUNT = 16
MIN_CAR_WIDTH_PX = 50
"""The real plate of a narrower car is too small to be located, so it needs no exemption from the loss."""
NEGATIVE_WEIGHT = 0.5
BOX_WEIGHT = 3.0


def _create_layer(input_count: int, output_count: int, stride: int = 1, kernel_size: int = 3) -> nn.Sequential:
    """Returns a dense convolution with batch normalisation and ReLU, which ONNX Runtime fuses into one operation."""
    convolution = nn.Conv2d(input_count, output_count, kernel_size, stride, (kernel_size - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(output_count), nn.ReLU(inplace=True))


class LocatorNetwork(nn.Module):
    """An encoder down to stride 16, and a decoder up to stride 8. `plate_locator` documents the output channels."""

    def __init__(self) -> None:
        super().__init__()
        # A first stride of 4 keeps the largest activation as small as the input.
        self.stride_8 = nn.Sequential(
            _create_layer(1, 16, 4, 6), _create_layer(16, 16), _create_layer(16, 32, 2), _create_layer(32, 32)
        )
        self.stride_16 = _create_layer(32, 48, 2)
        self.residual_16 = nn.Sequential(_create_layer(48, 48), _create_layer(48, 48))
        self.decoder_16 = _create_layer(48, 32)
        output_layer = nn.Conv2d(48, 5, 1)
        nn.init.normal_(output_layer.weight, std=0.01)
        output_layer.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))
        self.head = nn.Sequential(_create_layer(32, 48, kernel_size=1), output_layer)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Returns five channels at stride 8 for `images`, whose sides are multiples of 16."""
        features_8 = self.stride_8(images)
        features_16 = self.stride_16(features_8)
        features_16 = self.decoder_16(features_16 + self.residual_16(features_16))
        outputs: torch.Tensor = self.head(features_8 + functional.interpolate(features_16, scale_factor=2))
        return outputs


def create_targets(example: Example) -> np.ndarray:
    """Returns eight channels at the network's stride.

    They are the weight of the positive loss, the four box targets, the weight of the box loss, whether the cell is
    negative, and the number (from 1) of the photographed car that contains it. Each plate's weights sum to 1.
    """
    grid_y, grid_x = (np.indices([side // CELL_SIZE_PX for side in example.levels.shape]) + 0.5) * CELL_SIZE_PX
    targets = np.zeros((8, *grid_x.shape), np.float32)
    positive_weights, *_, box_weights, is_negative, car_numbers = targets
    is_negative[:] = 1
    cars = sorted((box for box in example.car_boxes if box[2] >= MIN_CAR_WIDTH_PX), key=lambda box: -box[2])
    for car_number, (left, top, width, height) in enumerate(cars[:MAX_CAR_COUNT], 1):
        is_in_car = (np.abs(grid_x - left - width / 2) < width / 2) & (grid_y > top + height / 4)
        car_numbers[is_in_car & (grid_y < top + height)] = car_number
    for left, top, width, height in example.plate_boxes:
        offsets_x = left + width / 2 - grid_x
        offsets_y = top + height / 2 - grid_y
        radius_x, radius_y = np.maximum(np.multiply(CORE_FRACTIONS, (width, height)), 0.6 * CELL_SIZE_PX)
        distances = np.maximum(np.abs(offsets_x) / radius_x, np.abs(offsets_y) / radius_y)
        is_core = distances <= 1
        is_near = distances <= 2
        positive_weights[is_core] = 1 / is_core.sum()
        near_weights = np.exp(-(distances[is_near] ** 2))
        box_weights[is_near] = near_weights / near_weights.sum()
        targets[1, is_near] = offsets_x[is_near] / width
        targets[2, is_near] = offsets_y[is_near] / width
        targets[3:5, is_near] = np.log(np.divide((width, height), REFERENCE_SIZE_PX))[:, None]
        is_negative[distances <= 1.7] = 0
        car_numbers[is_near] = 0
    return targets


def compute_loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Returns the focal loss of the confidences plus the L1 loss of the boxes, for each image of the batch.

    A photographed car may show a real plate, so the neighbourhood of its most confident cell is not a negative. The
    rest of the car is one, which is how its lamps and grille are learnt.
    """
    logits = outputs[:, 0].float()
    car_numbers = targets[:, 7].long().flatten(1)
    flat_logits = logits.detach().flatten(1)
    car_maxima = flat_logits.new_full((len(logits), MAX_CAR_COUNT + 1), -torch.inf)
    car_maxima.scatter_reduce_(1, car_numbers, flat_logits, "amax")
    is_car_maximum = (flat_logits == car_maxima.gather(1, car_numbers)) & (car_numbers > 0)
    is_exempt = functional.max_pool2d(is_car_maximum.view_as(logits).float(), (3, 7), 1, (1, 3))
    confidences = logits.sigmoid()
    positive_loss = targets[:, 0] * (1 - confidences) * functional.softplus(-logits)
    negative_loss = targets[:, 6] * (1 - is_exempt) * confidences**2 * functional.softplus(logits)
    box_errors = (outputs[:, 1:].float() - targets[:, 1:5]).abs()
    # The width decides the plate's size and speed, whereas the height only delimits its interior.
    box_loss = targets[:, 5] * (1.5 * box_errors[:, :3].sum(1) + 0.5 * box_errors[:, 3])
    return (positive_loss + NEGATIVE_WEIGHT * negative_loss + BOX_WEIGHT * box_loss).sum() / len(logits)
