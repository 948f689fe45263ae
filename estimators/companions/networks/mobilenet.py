"""MobileNetV2 (Sandler et al. 2018), pretrained on ImageNet."""

import timm
import torch

from camtuner.core.errors import CamtunerError, summarize_error

TIMM_MODEL_NAME = "mobilenetv2_100.ra_in1k"
FEATURE_COUNT = 1280
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def build_mobilenet(*, pretrained: bool) -> torch.nn.Sequential:
    """Returns MobileNetV2's layers without its classifier, with ImageNet weights if `pretrained`.

    They map standardised RGB planes to 1280 feature channels at 1/32 of the input's width and height. Raises
    `CamtunerError` if the weights cannot be downloaded.
    """
    try:
        model = timm.create_model(TIMM_MODEL_NAME, pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        raise CamtunerError(
            f"Cannot fetch timm/{TIMM_MODEL_NAME} from Hugging Face ({summarize_error(error)}). Check the network."
        ) from error
    modules = dict(model.named_children())
    stages = modules["blocks"].children()
    return torch.nn.Sequential(modules["conv_stem"], modules["bn1"], *stages, modules["conv_head"], modules["bn2"])


def to_rgb_planes(images: torch.Tensor) -> torch.Tensor:
    """Converts a batch of BGR `images` (NHWC, OpenCV's layout) to float RGB planes (NCHW) in the range 0..255."""
    return images.float().permute(0, 3, 1, 2)[:, [2, 1, 0]]


class StandardisedMobileNet(torch.nn.Module):
    """A MobileNetV2 feature extractor that takes BGR images (NHWC) and standardises them with ImageNet's statistics."""

    def __init__(self, *, pretrained: bool) -> None:
        """Builds MobileNetV2's feature layers, with ImageNet weights if `pretrained`."""
        super().__init__()
        self.layers = build_mobilenet(pretrained=pretrained)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Standardises BGR `images` with ImageNet's mean and deviation, and returns MobileNet's feature maps."""
        mean = 255 * torch.tensor(IMAGENET_MEAN, device=images.device)[:, None, None]
        std = 255 * torch.tensor(IMAGENET_STD, device=images.device)[:, None, None]
        planes = ((to_rgb_planes(images) - mean) / std).contiguous(memory_format=torch.channels_last)
        return self.layers(planes).float()  # type: ignore[no-any-return]
