"""Specifies the analytic that the user selected, and loads it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from camtuner.core.errors import InvalidInputError
from estimators.analytics.base import Analytic

MODEL_SUFFIXES = (".onnx", ".tflite", ".xml")
"""Suffixes of the model file formats that can be run: ONNX, TFLite and OpenVINO."""
UNSUPPORTED_MODEL_SUFFIXES = {".pt", ".pth", ".engine", ".trt", ".rknn", ".hef", ".pb", ".bin", ".weights", ".py"}


@dataclass(frozen=True)
class AnalyticSpec:
    """A picklable description of an analytic, from which any process can load it."""

    model: str
    """`mtcnn`, a model file, FILE.py:FUNCTION, MODULE:FUNCTION, or a Hugging Face model name or directory."""
    sizes_px: tuple[int, ...] = ()
    """The long-side lengths that images are resized to. If it is empty, the analytic does its own resizing."""
    gallery: Mapping[str, Path] = field(default_factory=dict)
    """A reference image for each identity. If it is not empty, `model` is an embedding model for face matching."""

    def load(self) -> Analytic:
        """Returns a face matcher if there is a `gallery`, and otherwise the detector that the form of `model` selects.

        Raises `InvalidInputError` if the model's format is unsupported or it cannot be loaded.
        """
        # Each implementation needs different libraries, which are slow to import and may not be installed.
        if self.gallery:
            from estimators.analytics.matcher import FaceMatcher

            return FaceMatcher(self.model, self.gallery)
        if self.model.lower() == "mtcnn":
            from estimators.analytics.mtcnn import MtcnnDetector

            return MtcnnDetector()
        if self.model.lower().endswith(MODEL_SUFFIXES):
            from estimators.analytics.model_files.detector import FileDetector

            return FileDetector(Path(self.model), resize=not self.sizes_px)
        if re.search(r":\w+$", self.model):
            from estimators.analytics.function import FunctionDetector

            return FunctionDetector(self.model)
        if Path(self.model).suffix.lower() in UNSUPPORTED_MODEL_SUFFIXES:
            raise InvalidInputError(
                f"Cannot run {self.model}. Export it to ONNX, or name a function as FILE.py:FUNCTION."
            )
        from estimators.analytics.hub_detector import HubDetector

        return HubDetector(self.model, resize=not self.sizes_px)

    def with_absolute_path(self) -> "AnalyticSpec":
        """Returns a copy with an absolute model path, for a worker in another working directory.

        If `model` is not an existing path, it returns this specification unchanged.
        """
        return replace(self, model=str(Path(self.model).absolute())) if self._path.exists() else self

    @property
    def name(self) -> str:
        """The model's display name. For a local path, it omits the user's directories."""
        return Path(self.model).name if self._path.exists() else self.model

    def compute_fingerprint(self) -> str:
        """Returns a SHA-256 hex digest of the model's name, input sizes and local files, excluding Python files."""
        digest = hashlib.sha256(repr((self.name, self.sizes_px)).encode())
        model_path = self._path
        sidecar_paths = [Path(f"{model_path}.yaml")]
        if model_path.suffix == ".xml":
            sidecar_paths.append(model_path.with_suffix(".bin"))
        paths = sorted(model_path.iterdir()) if model_path.is_dir() else [model_path, *sidecar_paths]
        for path in paths:
            # Python files are excluded, so that the user can fix a failing function and resume the job.
            if path.is_file() and path.suffix != ".py":
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @property
    def _path(self) -> Path:
        """`model` as a path, without any :FUNCTION suffix. The path may not exist."""
        return Path(re.sub(r":\w+$", "", self.model))
