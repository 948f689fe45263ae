"""Loads and runs the ONNX models of the companion tools, without PyTorch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from camtuner.core.errors import InvalidInputError
from estimators.onnx_sessions import open_session


@dataclass(frozen=True)
class ModelKind:
    """A type of model file, and the format version of it that this camtuner reads and writes."""

    name: str
    version: int
    command: str
    """The camtuner subcommand that creates such a model. Error messages suggest it."""

    @property
    def metadata_key(self) -> str:
        """The ONNX metadata key that marks a file as this kind. Its value is the format version."""
        return f"camtuner.{self.name}.format"


class OnnxModel:
    """An ONNX Runtime session for a model whose kind and format version have been validated."""

    def __init__(self, path: Path, kind: ModelKind, data: bytes | None = None, thread_count: int = 1) -> None:
        """Loads the ONNX model from `path`, or from `data` if the file has not been written yet.

        Raises `InvalidInputError` if it cannot be loaded, or its metadata does not have the name and version of `kind`.
        """
        remedy = f"Check the path, or make one with `camtuner {kind.command}`."
        try:
            self._session = open_session(data or path, thread_count=thread_count)
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InvalidInputError(f"Cannot load {path} as an ONNX model. {remedy}") from error
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        if kind.metadata_key not in self.metadata:
            raise InvalidInputError(f"{path} is not a {kind.name} model. {remedy}")
        if self.metadata[kind.metadata_key] != str(kind.version):
            raise InvalidInputError(f"{path} was written by a newer camtuner. Upgrade this one.")

    def run(self, images: np.ndarray) -> list[np.ndarray]:
        """Runs inference on a batch of `images`, and returns every output of the model."""
        return list(self._session.run(None, {"pictures": images}))
