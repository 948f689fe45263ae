"""Face recognition: finds the nearest face in a gallery, by the cosine similarity of image embeddings."""

from collections.abc import Mapping
from pathlib import Path

import torch
from transformers import AutoModel

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import BgrImage
from estimators.analytics import hub
from estimators.analytics.base import Detections


class FaceMatcher:
    """An analytic that identifies the person in an image that is cropped to one face."""

    def __init__(self, model: str, gallery: Mapping[str, Path]) -> None:
        """Loads the embedding `model`, and embeds the reference image of each identity in `gallery`."""
        self._processor, self._network = hub.load_pretrained_model(AutoModel, model, "a model of image embeddings")
        self._model_name = model
        self.names = list(gallery)
        self._gallery_embeddings = torch.stack([self._compute_embedding(read_image(path)) for path in gallery.values()])

    def find(self, image: BgrImage) -> Detections:
        """Returns one detection that covers `image`, with the nearest identity and its similarity as the confidence."""
        similarity, nearest_index = (self._gallery_embeddings @ self._compute_embedding(image)).max(0)
        corners = [0, 0, *image.shape[1::-1]]
        return Detections.from_corners(corners, [float(similarity)], [self.names[int(nearest_index)]])

    @torch.inference_mode()
    def _compute_embedding(self, image: BgrImage) -> torch.Tensor:
        """Returns the model's pooled output for `image` as a unit vector. Raises `InvalidInputError` if it has none."""
        inputs = self._processor(image[..., ::-1].copy(), input_data_format="channels_last", return_tensors="pt")
        outputs = self._network(**inputs.to(hub.DEVICE))
        embedding = getattr(outputs, "pooler_output", None)
        if embedding is None:
            raise InvalidInputError(
                f"'{self._model_name}' gives no embedding of an image. Use a model that does, such as DINOv2."
            )
        return torch.nn.functional.normalize(embedding.flatten(), dim=0)
