"""Tests of reading labels in COCO, YOLO, MOT and Pascal VOC formats, and of splitting the labelled images."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import is_image_file
from estimators.labels.discovery import load_label_set
from estimators.labels.ground_truth import ImageLabels, Label
from estimators.labels.identities import read_identities
from estimators.training.labelling.sources import load_face_source, load_footage_source
from tests import blobs

IMAGE_COUNT = 10
BOXES_BY_IMAGE = [blobs.draw_blob_image(index)[1] for index in range(IMAGE_COUNT)]
VOC_OBJECT_TEMPLATE = (
    "<object><name>Box</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
VOC_ANNOTATION_TEMPLATE = (
    '\n<?xml version="1.0"?><annotation verified="yes"><filename>renamed.jpg</filename>{}</annotation>'
)


def load_labelled_source(footage_path):
    """Returns the `ImageSource` of a video or image directory, with the discovered labels of the category "box"."""
    label_set = load_label_set(footage_path, None, "box")
    return load_footage_source(footage_path, label_set, ("box",), footage_path.parent / "frames", lambda *_: None)


def assert_expected_boxes(source):
    """Asserts that the ground truth of the images of `source` equals `BOXES_BY_IMAGE`."""
    actual_boxes = np.array([image.ground_truth.boxes for image in source.images])
    assert actual_boxes == pytest.approx(np.array(BOXES_BY_IMAGE))


@pytest.fixture
def coco_directory(tmp_path):
    """A directory with `IMAGE_COUNT` synthetic images of bright boxes, and their COCO annotations.json."""
    return blobs.write_coco(tmp_path / "set", IMAGE_COUNT)


@pytest.fixture
def yolo_directory(coco_directory):
    """The dataset of `coco_directory`, converted in place to YOLO labels, with a box of another class in each image."""
    (coco_directory / "annotations.json").unlink()
    (coco_directory / "labels").mkdir()
    (coco_directory / "data.yaml").write_text("names:\n  0: other\n  1: Box\n")
    for index, boxes in enumerate(BOXES_BY_IMAGE):
        rows = []
        for left, top, width, height in boxes:
            centred_box = [left + width / 2, top + height / 2, width, height]
            normalized_box = np.divide(centred_box, [blobs.WIDTH, blobs.HEIGHT] * 2)
            rows.append(f"1 {' '.join(map(str, normalized_box))}\n")
        (coco_directory / f"labels/{index}.txt").write_text("".join(rows) + "0 0.5 0.5 0.1 0.1\n")
    return coco_directory


@pytest.fixture
def mot_video_path(tmp_path):
    """A video with MOT labels in the adjacent file gt.txt. MOT numbers frames and pixels from 1."""
    rows = [
        f"{index + 1},1,{left + 1},{top + 1},{width},{height},1,-1,-1,-1\n"
        for index, boxes in enumerate(BOXES_BY_IMAGE)
        for left, top, width, height in boxes
    ]
    (tmp_path / "gt.txt").write_text("".join(rows))
    return blobs.write_video(tmp_path / "clip.avi", IMAGE_COUNT)


@pytest.mark.parametrize(
    ("format_name", "fixture_name", "label_file_name"),
    [
        ("COCO", "coco_directory", "annotations.json"),
        ("YOLO", "yolo_directory", "labels/3.txt"),
        ("MOT", "mot_video_path", "gt.txt"),
    ],
)
def test_label_formats_tolerate_bom_crlf_and_other_separators(request, format_name, fixture_name, label_file_name):
    footage_path = request.getfixturevalue(fixture_name)
    assert_expected_boxes(load_labelled_source(footage_path))
    dataset_directory = footage_path if footage_path.is_dir() else footage_path.parent
    label_path = dataset_directory / label_file_name
    text = label_path.read_text()
    if format_name != "COCO":
        text = text.replace(",", ";").replace(" ", "\t")
    label_path.write_text(f"\n{text}\n\n", "utf-8-sig", newline="\r\n")
    source = load_labelled_source(footage_path)
    assert_expected_boxes(source)
    assert source.labelled_by == format_name


def test_discovery_finds_yolo_labels_from_split_image_directory(yolo_directory):
    for directory_name in ("images", "labels"):
        shutil.move(yolo_directory / directory_name, yolo_directory / "train")
        (yolo_directory / directory_name).mkdir()
        shutil.move(yolo_directory / "train", yolo_directory / directory_name)
    assert_expected_boxes(load_labelled_source(yolo_directory / "images/train"))


def test_discovery_finds_cvat_export(coco_directory):
    (coco_directory / "annotations").mkdir()
    text = (coco_directory / "annotations.json").read_text().replace("images/", "")
    (coco_directory / "annotations.json").unlink()
    (coco_directory / "annotations/instances_default.json").write_text(text)
    (coco_directory / "images").rename(coco_directory / "default")
    (coco_directory / "images").mkdir()
    (coco_directory / "default").rename(coco_directory / "images/default")
    assert_expected_boxes(load_labelled_source(coco_directory))


def test_yolo_reader_ignores_keypoints_and_hidden_backup_files(yolo_directory):
    with (yolo_directory / "data.yaml").open("a") as file:
        file.write("kpt_shape: [2, 2]\n")
    label_path = yolo_directory / "labels/3.txt"
    label_path.write_text(label_path.read_text().replace("\n", " 0 0 1 1\n"))
    (yolo_directory / "labels/.copies").mkdir()
    shutil.copy(label_path, yolo_directory / "labels/.copies")
    assert_expected_boxes(load_labelled_source(yolo_directory))


def test_coco_crowds_and_inactive_mot_tracks_become_ignored_regions(coco_directory, mot_video_path):
    annotations_path = coco_directory / "annotations.json"
    dataset = json.loads(annotations_path.read_text())
    dataset["annotations"][1]["iscrowd"] = 1
    annotations_path.write_text(json.dumps(dataset))
    with mot_video_path.with_name("gt.txt").open("a") as file:
        # Both rows have the flag 0. The second is a car, so it does not become an ignored region.
        file.write("1,9,-5,1,20,20,0,-1,-1,-1\n1,10,5,5,90,90,0,3,1\n")
    coco_ground_truth = load_labelled_source(coco_directory).images[0].ground_truth
    assert coco_ground_truth.is_ignored.tolist() == [False, True]
    mot_ground_truth = load_labelled_source(mot_video_path).images[0].ground_truth
    assert mot_ground_truth.is_ignored.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("images/3.png", "images/gone.png", r"missing: .*gone\.png, of 1"),
        ('"bbox": [', '"bbox": [900, 1, 5, 5], "x": [', r"annotations\.0 lies outside 0\.png, which is 256x192"),
        ('"bbox": [', '"bbox": [-400, -300, 1000, 800], "x": [', "lies outside"),
        ('"category_id": 7', '"category_id": 8', "unknown category 8"),
        ('"image_id": 0', '"image_id": 99', "unknown image 99"),
        ('"width": 256', '"width": 512', "256x192, but its labels are for 512x192"),
        ('"bbox"', '"box"', r"annotations\.0\.bbox"),
        ("{", "", "not in COCO format"),
    ],
)
def test_coco_reader_reports_invalid_labels(coco_directory, old_text, new_text, expected_message):
    annotations_path = coco_directory / "annotations.json"
    annotations_path.write_text(annotations_path.read_text().replace(old_text, new_text, 1))
    with pytest.raises(InvalidInputError, match=expected_message):
        load_labelled_source(coco_directory)


@pytest.mark.parametrize(
    ("file_stem", "row", "expected_message"),
    [
        ("3", "1 120 90 20 44", r"3\.txt, line 1 lies outside"),
        ("3", "5 0.5 0.5 0.1 0.1", "unknown class 5"),
        ("3", "1 0.5 0.5", "has 3 numbers"),
        ("3", "1 0,5 0,5 0,1 0,1", "decimal commas"),
        ("3", "1 nan 0.5 0.1 0.1", "not a row of numbers"),
        ("gone", "1 0.5 0.5 0.1 0.1", r"missing: .*gone\.jpg"),
    ],
)
def test_yolo_reader_reports_invalid_labels(yolo_directory, file_stem, row, expected_message):
    (yolo_directory / f"labels/{file_stem}.txt").write_text(row)
    with pytest.raises(InvalidInputError, match=expected_message):
        load_labelled_source(yolo_directory)


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("99,1,5,5,20,20,1", "labels frame 99, but .* has 10"),
        ("1,1,,5,20,20,1", "an empty cell"),
        ("0,1,5,5,20,20,1", "frame from 1"),
        ("1,1,500,5,20,20,1", "lies outside"),
        ("1,1,5,5,20,20,1,1,1\n1,2,5,5,20,20,1,3,1", "several classes"),
    ],
)
def test_mot_reader_reports_invalid_labels(mot_video_path, rows, expected_message):
    mot_video_path.with_name("gt.txt").write_text(rows)
    with pytest.raises(InvalidInputError, match=expected_message):
        load_labelled_source(mot_video_path)


@given(st.tuples(*[st.floats(-300, 300)] * 4), st.booleans())
def test_to_ground_truth_rejects_or_clips_box_outside_image(tmp_path_factory, box, is_tracked):
    image_labels = ImageLabels([Label(box, "box", False, "line 1")], is_tracked=is_tracked)
    try:
        boxes = image_labels.to_ground_truth(["box"], tmp_path_factory.getbasetemp(), 200, 100).boxes
    except InvalidInputError:
        left, top, width, height = box
        assert min(box) < 0 or left + width > 200 or top + height > 100
    else:
        assert (boxes >= 0).all()
        assert (boxes[:, :2] + boxes[:, 2:] <= (200.001, 100.001)).all()


def test_split_holds_out_last_frames_of_fixed_view_and_random_images_otherwise(mot_video_path, tmp_path):
    video_source = load_labelled_source(mot_video_path)
    directory_source = load_labelled_source(blobs.write_coco(tmp_path / "many", 40))
    assert video_source.is_fixed_view
    assert [image.is_held_out for image in video_source.images] == [False] * 8 + [True] * 2
    assert not directory_source.is_fixed_view
    assert {image.is_held_out for image in directory_source.images[:20]} == {False, True}


def test_face_source_splits_by_identity_and_excludes_gallery_images(coco_directory):
    """Each of five identities has two images. The first goes into the gallery, so only the second is a query, and one
    identity is held out.
    """
    rows = [f"images/{index}.png; P{index // 2}" for index in range(IMAGE_COUNT)]
    text = "\n".join(["File;Identity", ";", *rows])
    (coco_directory / "identities.csv").write_text(text, "utf-8-sig", newline="\r\n")
    query_images = load_face_source(coco_directory, read_identities(coco_directory), lambda *_: None).images
    assert [image.path.name for image in query_images] == [f"{2 * index + 1}.png" for index in range(5)]
    assert [image.names for image in query_images] == [(f"p{index}",) for index in range(5)]
    assert sum(image.is_held_out for image in query_images) == 1


@pytest.mark.parametrize("path_template", ["{}", "C:\\Users\\ana\\set\\{}", "/home/ana/images/{}", "../upload/{}"])
def test_coco_reader_accepts_labelling_tool_exports(coco_directory, path_template):
    """The reader accepts foreign image paths, null fields, string IDs and any file name. It raises `InvalidInputError`
    if the directory has two label files.
    """
    dataset = json.loads((coco_directory / "annotations.json").read_text())
    for image in dataset["images"]:
        file_name = image["file_name"].rpartition("/")[2]
        image.update(file_name=path_template.format(file_name), width=None)
    for annotation in dataset["annotations"]:
        annotation.update(category_id=str(annotation["category_id"]), iscrowd=None)
    (coco_directory / "annotations.json").unlink()
    (coco_directory / "result.json").write_text(json.dumps(dataset))
    (coco_directory / "notes.json").write_text("{}")
    assert_expected_boxes(load_labelled_source(coco_directory))

    shutil.copy(coco_directory / "result.json", coco_directory / "older.json")
    with pytest.raises(InvalidInputError, match="several files of labels"):
        load_labelled_source(coco_directory)


def test_voc_reader_rejects_two_files_for_one_image(coco_directory):
    (coco_directory / "annotations.json").unlink()
    image_name = next(path.name for path in sorted(coco_directory.rglob("*")) if is_image_file(path))
    annotation_xml = VOC_ANNOTATION_TEMPLATE.format(VOC_OBJECT_TEMPLATE.format(1, 1, 9, 9))
    for file_name in ("original.xml", "copy.xml"):
        (coco_directory / file_name).write_text(annotation_xml.replace("renamed.jpg", image_name))
    with pytest.raises(InvalidInputError, match=f"original.xml and another XML file both label {image_name}"):
        load_labelled_source(coco_directory)


@pytest.mark.parametrize("directory_name", ["Annotations", "."])
def test_voc_reader_returns_boxes_and_reports_invalid_coordinate(coco_directory, directory_name):
    (coco_directory / "annotations.json").unlink()
    label_directory = coco_directory / directory_name
    label_directory.mkdir(exist_ok=True)
    for index, boxes in enumerate(BOXES_BY_IMAGE):
        objects_xml = "".join(
            VOC_OBJECT_TEMPLATE.format(left, top, left + width, top + height) for left, top, width, height in boxes
        )
        annotation_xml = VOC_ANNOTATION_TEMPLATE.format(objects_xml)
        (label_directory / f"{index}.xml").write_text(annotation_xml, "utf-8-sig")
    assert_expected_boxes(load_labelled_source(coco_directory))

    (label_directory / "3.xml").write_text(annotation_xml.replace("<xmin>", "<xmin>about "))
    with pytest.raises(InvalidInputError, match=r"3.xml, object 1 has no number in <xmin>"):
        load_labelled_source(coco_directory)
