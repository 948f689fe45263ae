"""Tests of the readers of the face data sets."""

import json

import pytest

from camtuner.core.errors import InvalidInputError
from estimators.labels.face_photographs import read_orl_photographs, read_pointing04_photographs, read_wider_photographs

POINTING04_HEADER = "file,subject,series,tilt_deg,pan_deg,face_cx,face_cy,face_w,face_h\n"


def test_orl_numbers_people_in_numeric_order(tmp_path):
    (tmp_path / "identities.csv").write_text("file,identity\na.png,s10\nb.png,s2\nc.png,s2\n")
    photographs = read_orl_photographs(tmp_path)
    assert [photograph.path.stem for photograph in photographs] == ["b", "c", "a"]
    assert [photograph.person_number for photograph in photographs] == [1, 1, 2]
    assert [photograph.is_reference for photograph in photographs] == [True, False, True]


def test_pointing04_selects_near_frontal_poses_of_second_series(tmp_path):
    poses = {"reference": "1,0,0", "same-series": "1,0,15", "probe": "2,-15,30", "profile": "2,0,-45"}
    rows = [f"{name}.jpg,7,{pose},100,100,40,60\n" for name, pose in poses.items()]
    (tmp_path / "labels.csv").write_text(POINTING04_HEADER + "".join(rows))
    reference, probe = read_pointing04_photographs(tmp_path)
    assert reference.is_reference
    assert probe.path.stem == "probe"
    assert probe.identity == reference.identity
    assert probe.box.tolist() == [80, 70, 40, 60]


def test_pointing04_rejects_truncated_row(tmp_path):
    (tmp_path / "labels.csv").write_text(POINTING04_HEADER + "a.jpg,7,1\n")
    with pytest.raises(InvalidInputError, match=r"labels\.csv has a missing or invalid value"):
        read_pointing04_photographs(tmp_path)


def test_wider_omits_small_and_ignored_faces(tmp_path):
    (tmp_path / "a.jpg").touch()
    annotations = [
        {"image_id": 1, "category_id": 1, "bbox": [0, 0, 50, height_px], "iscrowd": is_ignored}
        for height_px, is_ignored in [(30, 0), (70, 0), (90, 1)]
    ]
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "face"}]}
    (tmp_path / "annotations.json").write_text(json.dumps(coco | {"annotations": annotations}))
    assert [photograph.box[3] for photograph in read_wider_photographs(tmp_path)] == [70]
