"""Tests of detectors that are loaded from model files: input formats, output layouts and Frigate's model keys."""

import json
import os
import sys
from pathlib import Path

import cv2
import matplotlib as mpl
import numpy as np
import pytest

from camtuner.cli.detection import load_detector_model
from camtuner.core.errors import InvalidInputError
from camtuner.core.imaging.footage import read_image
from estimators.analytics.model_files.runtimes import create_openvino_core
from estimators.analytics.spec import AnalyticSpec
from estimators.training.labelling.tasks import detect_at_size
from estimators.training.labelling.validation import check_categories
from tests.frigate import FakeFrigate
from tests.support import run_camtuner

TRAIN_EXTRA_SKIP_REASON = "needs the `train` extra"
RED_IMAGE = np.full((320, 640, 3), (0, 0, 255), np.uint8)
PORTRAIT_PATH = Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg")


def get_first_box_centre(detections):
    """Returns the centre (x, y) of the first box of `detections`, in pixels."""
    return tuple(detections.boxes[0, :2] + detections.boxes[0, 2:] / 2)


def require_real_model(file_name):
    """Returns the path of `file_name` in the directory `$SMALL_DETECTORS`, or skips the test if it is missing."""
    path = Path(os.environ.get("SMALL_DETECTORS", ""), file_name)
    if not path.is_file():
        pytest.skip(f"needs {file_name} in the directory SMALL_DETECTORS")
    return path


def write_yolo_model(path, output, class_names=None, input_shape=(1, 3, 64, 64)):
    """Writes a fake YOLO model in ONNX format to `path`, and returns its `AnalyticSpec`.

    The model multiplies the constant `output` by the rounded value at the centre of the first channel of a 64x64
    input. For a red image it therefore returns `output` only if the input is RGB, scaled to the range 0 to 1.
    """
    onnx = pytest.importorskip("onnx", reason=TRAIN_EXTRA_SKIP_REASON)
    helper = onnx.helper
    float_type = onnx.TensorProto.FLOAT
    constants = {
        "constant_output": output.astype(np.float32),
        "centre_index": np.array(32 * 64 + 32),
        "flat_shape": np.array([-1]),
    }
    nodes = [
        helper.make_node("Reshape", ["images", "flat_shape"], ["pixels"]),
        helper.make_node("Gather", ["pixels", "centre_index"], ["red"]),
        helper.make_node("Round", ["red"], ["multiplier"]),
        helper.make_node("Mul", ["constant_output", "multiplier"], ["output0"]),
    ]
    graph = helper.make_graph(
        nodes,
        "yolo",
        [helper.make_tensor_value_info("images", float_type, input_shape)],
        [helper.make_tensor_value_info("output0", float_type, output.shape)],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    metadata = {"names": str(dict(enumerate(class_names)))} if class_names else {}
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return AnalyticSpec(str(path))


def pad_rows(rows, row_count=2000):
    """Appends rows of zeros to `rows` up to `row_count`, and adds a leading batch axis, as in a detector's output."""
    padding = np.zeros((row_count - len(rows), len(rows[0])))
    return np.vstack([rows, padding])[None]


YOLO_V8_ROWS = pad_rows([[32, 32, 16, 8, 0.1, 0.9], [33, 32, 16, 8, 0.1, 0.7]])
YOLO_LAYOUTS = {
    "v8": (YOLO_V8_ROWS.swapaxes(1, 2), ["car", "Person"], "person"),
    "v8 with no names": (YOLO_V8_ROWS.swapaxes(1, 2), None, "1"),
    "v8 transposed": (YOLO_V8_ROWS, ["car", "person"], "person"),
    "v5": (pad_rows([[32, 32, 16, 8, 0.9, 0, 1], [33, 32, 16, 8, 1, 0, 0.7]]), ["car", "person"], "person"),
    "v5 of one class": (pad_rows([[32, 32, 16, 8, 0.9, 1], [33, 32, 16, 8, 0.7, 1]]), ["person"], "person"),
    "v7 end to end": (np.array([[0, 24, 28, 40, 36, 1, 0.9]]), None, "1"),
    "v10": (pad_rows([[24, 28, 40, 36, 0.9, 1]], 300), ["car", "person"], "person"),
}


@pytest.mark.parametrize(("output", "class_names", "expected_name"), YOLO_LAYOUTS.values(), ids=YOLO_LAYOUTS)
def test_yolo_layout_decodes_single_box_through_letterbox(tmp_path, output, class_names, expected_name):
    """Each YOLO output layout decodes to one box with the right class, confidence and position in the unpadded image.
    The fake model finds nothing in a blue image, which checks the channel order.
    """
    detector = write_yolo_model(tmp_path / "yolo.onnx", output, class_names).load()
    detections = detector.find(RED_IMAGE).select_by_name([expected_name])
    assert detections.boxes == pytest.approx(np.array([[240, 120, 160, 80]]))
    assert detections.confidences == pytest.approx([0.9])
    blue_image = RED_IMAGE[..., ::-1].copy()
    assert not len(detector.find(blue_image).boxes)


@pytest.mark.parametrize(
    ("output", "input_shape", "expected_message"),
    [
        (np.ones((1, 1000)), (1, 3, 64, 64), "is 1 x 1000, which fits no known layout"),
        (np.ones((1, 38, 2000)), (1, 3, 64, 64), "is 1 x 38 x 2000"),
        (YOLO_V8_ROWS, (1, 1, 64, 64), r"takes \[1, 1, 64, 64\]"),
        (YOLO_V8_ROWS.swapaxes(1, 2) * 100, (1, 3, 64, 64), "scores from 0 to 1"),
    ],
)
def test_detector_reports_unsupported_shape_or_score_range(tmp_path, output, input_shape, expected_message):
    spec = write_yolo_model(tmp_path / "other.onnx", output, ["car", "person"], input_shape)
    with pytest.raises(InvalidInputError, match=expected_message):
        spec.load().find(np.full((64, 64, 3), 255, np.uint8))


def test_model_without_class_names_asks_for_labels(tmp_path):
    model_path = tmp_path / "model.onnx"
    write_yolo_model(model_path, YOLO_V8_ROWS.swapaxes(1, 2))
    with pytest.raises(InvalidInputError, match=r"has no class names.*`labelmap`"):
        load_detector_model(str(model_path), ["person"])


def test_footage_commands_ask_for_missing_class_names(tmp_path):
    """`bench` and `estimator label` validate their categories with `check_categories`."""
    analytic = write_yolo_model(tmp_path / "model.onnx", YOLO_V8_ROWS.swapaxes(1, 2)).load()
    with pytest.raises(InvalidInputError, match=r"has no class names.*model.onnx.yaml.*`labelmap: \{0: person\}`"):
        check_categories(["person"], "model.onnx", analytic, [])


def test_load_rejects_ambiguous_layout(tmp_path):
    output = pad_rows([[32, 32, 16, 8, 0.1, 0.9, 0]], 84)
    with pytest.raises(InvalidInputError, match="1 x 84 x 7"):
        write_yolo_model(tmp_path / "yolo.onnx", output).load()


def test_dynamic_input_model_runs_at_requested_size(tmp_path):
    """A model without a fixed input size runs at 640 pixels by default, or at a requested 320, and its boxes are scaled
    to the image.
    """
    output = YOLO_V8_ROWS.swapaxes(1, 2)
    spec = write_yolo_model(tmp_path / "yolo.onnx", output, input_shape=(1, 3, "height", "width"))
    red_image = np.full((640, 640, 3), (0, 0, 255), np.uint8)
    default_size_detections = detect_at_size(spec.load(), red_image, None, ["1"])
    assert get_first_box_centre(default_size_detections) == (32, 32)
    half_size_detections = detect_at_size(AnalyticSpec(spec.model, (320,)).load(), red_image, 320, ["1"])
    assert get_first_box_centre(half_size_detections) == (64, 64)


def write_input_checking_model(
    path, outputs, channel_index, expected_value, input_type="FLOAT", has_sizes_input=False, keys_yaml=None
):
    """Writes a fake ONNX detector that checks how its input was preprocessed, and returns its `AnalyticSpec`.

    The model returns the constant `outputs` if the first pixel of row 24 of channel `channel_index` equals
    `expected_value`, and zeros otherwise. `has_sizes_input` adds D-FINE's second input, `orig_target_sizes`.
    `keys_yaml` is written to the model's keys file.
    """
    onnx = pytest.importorskip("onnx", reason=TRAIN_EXTRA_SKIP_REASON)
    helper = onnx.helper
    tensor_types = onnx.TensorProto
    constants = {
        "pixel_index": np.array(channel_index * 64 * 64 + 24 * 64),
        "flat_shape": np.array([-1]),
        "expected_value": np.float32(expected_value),
    }
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=tensor_types.FLOAT),
        helper.make_node("Reshape", ["floats", "flat_shape"], ["pixels"]),
        helper.make_node("Gather", ["pixels", "pixel_index"], ["actual_value"]),
        helper.make_node("Equal", ["actual_value", "expected_value"], ["is_match"]),
        helper.make_node("Cast", ["is_match"], ["multiplier"], to=tensor_types.FLOAT),
    ]
    input_infos = [helper.make_tensor_value_info("images", getattr(tensor_types, input_type), (1, 3, 64, 64))]
    if has_sizes_input:
        input_infos.append(helper.make_tensor_value_info("orig_target_sizes", tensor_types.INT64, (1, 2)))
    output_infos = []
    for index, output in enumerate(outputs):
        constants[f"c{index}"] = np.float32(output)
        nodes.append(helper.make_node("Mul", [f"c{index}", "multiplier"], [f"o{index}"]))
        output_infos.append(helper.make_tensor_value_info(f"o{index}", tensor_types.FLOAT, np.shape(output)))
    initializers = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "input_check", input_infos, output_infos, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    if keys_yaml:
        Path(f"{path}.yaml").write_text(keys_yaml)
    return AnalyticSpec(str(path))


def create_grid_outputs():
    """Returns the three raw output grids of an anchor-based YOLO model, with one detection in the finest grid."""
    grids = [np.zeros((3, 7, side, side)) for side in (8, 4, 2)]
    finest_grid = grids[0]
    finest_grid[0, :, 4, 4] = [0.25, 0.25, (16 / 12) ** 0.5 / 2, 0.5**0.5 / 2, 0.9, 0, 1]
    return [grid.reshape(1, 21, *grid.shape[2:]) for grid in grids]


# Each pair is the channel index and the value with which a red pixel reaches the model.
RED_AS_RGB = (0, 1)
RED_AS_RGB_BYTES = (0, 255)
RED_AS_BGR_BYTES = (2, 255)
YOLO_NAS_OUTPUTS = [[[0, 24, 28, 40, 36, 0.9, 1], [0, 0, 0, 0, 0, 0.3, -1]]]
NORMALIZED_BOX = [0.5, 0.5, 0.25, 0.25]
NORMALIZED_CORNERS = [0.375, 0.375, 0.625, 0.625]
FRIGATE_LAYOUTS = {
    "YOLO-NAS": (YOLO_NAS_OUTPUTS, RED_AS_BGR_BYTES, {"input_type": "UINT8"}),
    "YOLO-NAS of floats": (YOLO_NAS_OUTPUTS, RED_AS_BGR_BYTES, {"keys_yaml": "model_type: yolonas"}),
    "YOLO-NAS with explicit pixel format": (
        YOLO_NAS_OUTPUTS,
        RED_AS_RGB_BYTES,
        {"input_type": "UINT8", "keys_yaml": "\ufeffModel:\r\n  Input_Pixel_Format: RGB\r\n"},
    ),
    "D-FINE": ([[[1]], [[[24, 24, 40, 40]]], [[0.9]]], RED_AS_RGB, {"has_sizes_input": True}),
    "RT-DETR": ([pad_rows([[*NORMALIZED_BOX, 0, 0.9, 0]], 300)], RED_AS_RGB, {}),
    "RF-DETR": ([[[NORMALIZED_BOX]], np.log([[[0.05, 0.05, 0.9]]])], RED_AS_RGB, {}),
    "three grids": (create_grid_outputs(), RED_AS_RGB, {"keys_yaml": "model_type: yolo-generic"}),
    "SSD": ([[[NORMALIZED_CORNERS]], [[1]], [[0.9]], [1]], RED_AS_RGB_BYTES, {"input_type": "UINT8"}),
    "SSD of TensorFlow 2": ([[[0.9]], [[NORMALIZED_CORNERS]], [1], [[1]]], RED_AS_RGB_BYTES, {"input_type": "UINT8"}),
    "SSD of OpenVINO": ([[[[[0, 1, 0.9, *NORMALIZED_CORNERS], [-1, 1, 1, 0, 0, 1, 1]]]]], RED_AS_BGR_BYTES, {}),
}


@pytest.mark.parametrize(("outputs", "expected_input", "options"), FRIGATE_LAYOUTS.values(), ids=FRIGATE_LAYOUTS)
def test_frigate_layout_receives_expected_input_and_decodes_single_box(tmp_path, outputs, expected_input, options):
    detector = write_input_checking_model(tmp_path / "model.onnx", outputs, *expected_input, **options).load()
    detections = detector.find(RED_IMAGE).select_by_name(["1"])
    assert detections.boxes == pytest.approx(np.array([[240, 120, 160, 80]]), abs=0.01)
    assert detections.confidences == pytest.approx([0.9])


def test_find_rejects_yolo_nas_output_missed_by_probe(tmp_path):
    """If the probe at load time does not identify YOLO-NAS, its output must not be decoded as another layout."""
    outputs = [[[0, 24, 28, 40, 36, 0.1, 1]]]
    detector = write_input_checking_model(tmp_path / "model.onnx", outputs, *RED_AS_RGB).load()
    with pytest.raises(InvalidInputError, match=r"Put `model_type: yolonas` in .*model.onnx.yaml"):
        detector.find(RED_IMAGE)


@pytest.mark.parametrize(
    ("keys_yaml", "expected_message"),
    [
        ("model_type: dfine", "has `model_type: rfdetr`, and not dfine"),
        ("width: 320", "has `width: 64`"),
        ("input_dtype: int", "takes floats"),
        ("input_pixel_format: yuv", "'rgb' or 'bgr'"),
        ("model_typ: ssd", "no such key"),
        ("- a", "not a set of"),
        ("labelmap_path: /labelmap/coco.txt", "Copy them beside"),
    ],
)
def test_load_reports_invalid_model_keys(tmp_path, keys_yaml, expected_message):
    outputs = FRIGATE_LAYOUTS["RF-DETR"][0]
    with pytest.raises(InvalidInputError, match=expected_message):
        write_input_checking_model(tmp_path / "model.onnx", outputs, *RED_AS_RGB, keys_yaml=keys_yaml).load()


def test_openvino_runs_converted_model_with_frigate_labels(tmp_path):
    """A fake D-FINE model, converted from ONNX to OpenVINO's format, detects a box at the image's centre.

    Its class name comes from the label file beside the model, although Frigate's `labelmap_path` key names another
    directory.
    """
    outputs = FRIGATE_LAYOUTS["D-FINE"][0]
    write_input_checking_model(tmp_path / "model.onnx", outputs, *RED_AS_RGB, has_sizes_input=True)
    model = create_openvino_core().read_model(tmp_path / "model.onnx")
    sys.modules["openvino"].save_model(model, tmp_path / "model.xml", compress_to_fp16=False)
    (tmp_path / "coco.txt").write_text("0  car\n1  traffic light\n")
    (tmp_path / "model.xml.yaml").write_text("labelmap_path: /labelmap/coco.txt")
    detector = AnalyticSpec(str(tmp_path / "model.xml")).load()
    detections = detector.find(RED_IMAGE).select_by_name(["traffic light"])
    assert get_first_box_centre(detections) == (320, 160)


def test_try_command_saves_frigate_keys_and_draws_box(tmp_path):
    """`estimator try --from-frigate` reports the detected person, draws its box in an output image, and saves Frigate's
    model settings so that a later load has the class names.
    """
    model_path = tmp_path / "model.onnx"
    write_input_checking_model(model_path, YOLO_NAS_OUTPUTS, *RED_AS_RGB_BYTES, input_type="UINT8")
    cv2.imwrite(str(tmp_path / "red.png"), RED_IMAGE)
    model_keys = {"model_type": "yolonas", "input_pixel_format": "rgb", "width": 64, "labelmap_path": "/labelmap.txt"}
    with FakeFrigate() as frigate:
        frigate.config |= {"model": model_keys, "detectors": {"cpu": {"model": {"labelmap": {"1": "person"}}}}}
        result = run_camtuner(
            "estimator", "try", model_path, "red.png", "--from-frigate", frigate.url, "--json", cwd=tmp_path
        )
    assert [detection["name"] for detection in json.loads(result.stdout)["found"]] == ["person"]
    assert read_image(tmp_path / "red-found.jpg")[160, 240, 1] > 150
    assert AnalyticSpec(str(model_path)).load().names == ["person"]


def test_try_command_selects_frigate_model_by_name_and_reports_missing_labels(tmp_path):
    model_path = tmp_path / "model.onnx"
    write_input_checking_model(model_path, YOLO_NAS_OUTPUTS, *RED_AS_RGB_BYTES, input_type="UINT8")
    cv2.imwrite(str(tmp_path / "red.png"), RED_IMAGE)
    with FakeFrigate() as frigate:
        frigate.config["models"] = [
            {"scene": "default", "path": "/config/other.onnx", "input_pixel_format": "bgr"},
            {"scene": "thermal", "path": "/config/model.onnx", "input_pixel_format": "rgb"},
        ]
        result = run_camtuner("estimator", "try", model_path, "red.png", "--from-frigate", frigate.url, cwd=tmp_path)
    assert (tmp_path / "model.onnx.yaml").read_text() == "input_pixel_format: rgb\n"
    assert "Frigate shows no labels" in result.stderr


@pytest.mark.parametrize("file_name", ["yolox_nano.onnx", "yolov8n_int8.onnx", "yolov5n-fp16.tflite", "detect.tflite"])
def test_real_model_detects_person_in_portrait(file_name):
    detector = AnalyticSpec(str(require_real_model(file_name))).load()
    detections = detector.find(read_image(PORTRAIT_PATH)).select_by_name(["person", "0"])
    assert detections.confidences[0] > 0.4
    assert get_first_box_centre(detections) == pytest.approx((256, 310), abs=35)


@pytest.mark.parametrize(
    ("keys_yaml", "expected_message"),
    [("input_dtype: float", "Put `input_dtype: float_denorm`"), ("labelmap: {0: none, 1: person}", "first line")],
)
def test_load_rejects_wrong_input_range_and_shifted_labels(tmp_path, keys_yaml, expected_message):
    (tmp_path / "x.onnx").symlink_to(require_real_model("yolox_nano.onnx"))
    (tmp_path / "x.onnx.yaml").write_text(keys_yaml)
    with pytest.raises(InvalidInputError, match=expected_message):
        AnalyticSpec(str(tmp_path / "x.onnx")).load()
