"""Runs any object detector that the transformers library supports."""

import torch
from transformers import AutoModelForObjectDetection

from camtuner.core.imaging.images import BgrImage
from estimators.analytics import hub
from estimators.analytics.base import MIN_CONFIDENCE, Detections


class HubDetector:
    """An analytic that runs an object detection model from the Hugging Face hub or a local directory."""

    def __init__(self, model: str, resize: bool = True) -> None:
        """Loads `model`. With `resize`, images are resized to the input size that the model's authors chose."""
        self._processor, self._network = hub.load_pretrained_model(
            AutoModelForObjectDetection, model, "an object detector"
        )
        self._class_names = self._network.config.id2label
        self._should_resize = resize
        self.names = list(self._class_names.values())

    @torch.inference_mode()
    def find(self, image: BgrImage) -> Detections:
        """Returns the objects that the model detects in `image` with a confidence above `MIN_CONFIDENCE`."""
        rgb_image = image[..., ::-1].copy()
        inputs = self._processor(
            rgb_image, do_resize=self._should_resize, input_data_format="channels_last", return_tensors="pt"
        )
        outputs = self._network(**inputs.to(hub.DEVICE))
        (result,) = self._processor.post_process_object_detection(
            outputs, threshold=MIN_CONFIDENCE, target_sizes=[image.shape[:2]]
        )
        names = [self._class_names[class_index] for class_index in result["labels"].tolist()]
        return Detections.from_corners(result["boxes"].tolist(), result["scores"].tolist(), names)
