"""Loads models from the Hugging Face hub, or from a local directory with the same layout."""

from typing import Any

import torch
import transformers

from camtuner.core.errors import InvalidInputError, summarize_error

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def load_pretrained_model(auto_class: Any, model: str, model_description: str) -> tuple[Any, Any]:
    """Returns the image processor and the network, in eval mode on `DEVICE`, of `model`: a hub name or a directory.

    `auto_class` is one of the Auto classes of transformers, whose warnings and progress bars are disabled. Raises
    `InvalidInputError`, naming the expected `model_description`, if loading fails.
    """
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    processor_class: Any = transformers.AutoImageProcessor
    try:
        network = auto_class.from_pretrained(model, dtype=torch.float32, trust_remote_code=False)
        processor = processor_class.from_pretrained(model, trust_remote_code=False)
        return processor, network.to(DEVICE).eval()
    except (OSError, ValueError, RuntimeError) as error:
        raise InvalidInputError(
            f"Cannot load '{model}' as {model_description} from Hugging Face ({summarize_error(error)}). "
            "Check the name and the network, or give a directory that contains the model."
        ) from error
