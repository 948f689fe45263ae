"""Tests of the plate reader's handling of bad input. The renderer's tests check what it reads."""

import numpy as np
import pytest

from camtuner.core.errors import InvalidInputError
from estimators.analytics.plate_reader import PlateReader
from estimators.quality.catalogue import BACKBONE_PATH


def test_empty_crop_has_no_text():
    assert PlateReader().read_texts([np.zeros((0, 5, 3), np.uint8)]) == [""]


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(InvalidInputError, match="Cannot load"):
        PlateReader(tmp_path / "missing.onnx")


def test_other_model_is_rejected():
    with pytest.raises(InvalidInputError, match="is not a plate reader"):
        PlateReader(BACKBONE_PATH)
