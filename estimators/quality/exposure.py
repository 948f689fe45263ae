"""The exposure estimator, which scores the controls that change the tones: WDR, defog, exposure level and denoising."""

from pathlib import Path

MODEL_PATH = Path(__file__).with_name("exposure_model") / "sensor-quality.onnx"
"""The model file. It scores the percentage of a detector's accuracy that a frame retains, ignoring motion blur."""
