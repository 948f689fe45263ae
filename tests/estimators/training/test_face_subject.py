"""Tests of the face subject of the recognition pipeline. Those that need outside models skip without `FACE_MODELS`."""

import json
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.images import DISPLAY_GAMMA
from estimators.labels.face_photographs import FacePhotograph
from estimators.training.signal.recognition import compose_crop

face_subject = pytest.importorskip("estimators.training.signal.face_subject", reason="needs the `train` extra")

PORTRAIT_PATH = Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg")
PORTRAIT_BOX = np.array([170.0, 110, 185, 220])


@pytest.fixture(scope="module")
def portrait_subject():
    reference = FacePhotograph("orl", 1, PORTRAIT_PATH, PORTRAIT_BOX, is_reference=True)
    subject = face_subject.FaceSubject([reference, reference._replace(is_reference=False)])
    try:
        assert subject.gallery.identities == ["orl-1"]
    except InvalidInputError as error:
        pytest.skip(str(error))
    return subject


def test_training_test_and_bench_people_are_disjoint(tmp_path):
    orl_rows = [f"{number}-{index}.png,s{number:02}\n" for number in range(1, 41) for index in range(2)]
    (tmp_path / "identities.csv").write_text("file,identity\n" + "".join(orl_rows))
    pointing04_rows = [f"a.jpg,{number},{series},0,0,9,9,9,9\n" for number in range(1, 16) for series in (1, 2)]
    header = "file,subject,series,tilt_deg,pan_deg,face_cx,face_cy,face_w,face_h\n"
    (tmp_path / "labels.csv").write_text(header + "".join(pointing04_rows))
    (tmp_path / "annotations.json").write_text(json.dumps({"images": [], "categories": [], "annotations": []}))
    subject = face_subject.FaceSubject.from_directories(tmp_path, tmp_path, tmp_path)
    training_identities = {probe.identity for probe in subject.list_probes(is_test=False)}
    test_identities = {probe.identity for probe in subject.list_probes(is_test=True)}
    enrolled_identities = {photograph.identity for photograph in subject.photographs}
    assert len(test_identities) == 11
    assert training_identities.isdisjoint(test_identities)
    assert training_identities | test_identities == enrolled_identities
    assert enrolled_identities.isdisjoint({"orl-31", "orl-40", "pointing04-12", "pointing04-15"})


def test_sample_has_requested_height_and_unit_skin_level(portrait_subject):
    sample = portrait_subject.draw_sample(np.random.default_rng(0), 80, is_test=False)
    assert sample.radiance.shape == (100, 80, 3)
    assert face_subject.measure_skin_level(sample.radiance) == pytest.approx(1)


def test_only_sharp_crop_of_same_identity_is_recognised(portrait_subject):
    sample = portrait_subject.draw_sample(np.random.default_rng(0), 80, is_test=False)
    radiances = [compose_crop(sample.radiance / 4, 0.1, 80, np.array([blur, 0]), 0.5) for blur in (0, 0, 0.6)]
    crops = [(255 * radiance.clip(0, 1) ** (1 / DISPLAY_GAMMA)).astype(np.uint8) for radiance in radiances]
    assert portrait_subject.recognise_crops(crops, ["orl-1", "orl-2", "orl-1"]) == [True, False, False]
