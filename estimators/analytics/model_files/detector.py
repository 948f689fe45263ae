"""Runs a detector from a model file.

Properties that the file does not record come from a YAML file beside it, or default to those of the official export of
the model's family.
"""

from pathlib import Path

import cv2
import numpy as np
import yaml

from camtuner.core.errors import InvalidInputError, summarize_error
from camtuner.core.imaging.footage import read_image
from camtuner.core.imaging.images import BgrImage, resize_image
from estimators.analytics.base import MIN_CONFIDENCE, Detections
from estimators.analytics.boxes import compute_iou_matrix
from estimators.analytics.model_files.keys import InputRange, ModelKeys, get_keys_path, read_model_keys
from estimators.analytics.model_files.layouts import YOLO_NAS, YOLO_V7, FloatArray, Layout, infer_layout
from estimators.analytics.model_files.runtimes import open_network

DEFAULT_IMGSZ = "[640, 640]"
"""Input height and width, as YAML, of a model that has no `imgsz` metadata."""
BORDER_LEVEL = 114
"""Grey level of the letterbox padding."""
COCO_CLASS_COUNT = 80
MAX_NORMALIZED_COORDINATE = 2
"""If all coordinates are below this, they are fractions of the input size: no box in pixels is so near the origin."""
PORTRAIT_PERSON_BOX = np.array([[0, 20, 512, 580]], float)
"""Bounding box of the person in Matplotlib's sample portrait, which is the test image for every model."""
UNSUPPORTED_MODEL_HINT = "Use a detector that Frigate or Ultralytics runs, or wrap this one in a Python function."


class FileDetector:
    """An analytic that runs an ONNX, TFLite or OpenVINO detector, inferring its input format and output layout."""

    def __init__(self, path: Path, resize: bool = True, keys: ModelKeys | None = None) -> None:
        """Loads the model at `path` and validates it on a sample image.

        If `resize` is false, a model with a dynamic input size receives images at their original size. `keys`
        replaces the YAML file beside the model.
        """
        self._path = path
        self._network = open_network(path)
        self._configured_keys = keys or read_model_keys(path)
        input_shape = self._network.shape
        has_image_input = len(input_shape) == 4 and (input_shape[1] in (3, None) or input_shape[3] == 3)
        if self._network.input_count > 2 or not has_image_input:
            raise InvalidInputError(
                f"{path} takes {list(input_shape)}, which is not one colour image. {UNSUPPORTED_MODEL_HINT}"
            )
        self._is_channels_first = input_shape[3] != 3
        fixed_height, fixed_width = input_shape[2:] if self._is_channels_first else input_shape[1:3]
        metadata = self._network.metadata
        try:
            default_height, default_width = map(int, yaml.safe_load(metadata.get("imgsz", DEFAULT_IMGSZ)))
            name_entries = yaml.safe_load(metadata.get("names", "[]"))
            if isinstance(name_entries, dict):
                name_entries = name_entries.values()
            metadata_names = [str(name) for name in name_entries]
        except (yaml.YAMLError, TypeError, ValueError):
            raise InvalidInputError(f"The `names` or `imgsz` in {path} cannot be read. Export it again.") from None
        input_height = fixed_height or self._configured_keys.height or default_height
        input_width = fixed_width or self._configured_keys.width or default_width
        self._input_size = (input_height, input_width)
        self._uses_original_size = not (resize or fixed_height or fixed_width)

        portrait = _read_sample_portrait()
        self._layout = self._infer_layout(resize_image(portrait, input_width, input_height), len(metadata_names))
        self._class_names = dict(enumerate(metadata_names)) | self._configured_keys.labelmap
        class_indices = sorted({*range(self._layout.class_count), *self._class_names})
        self.names = [self._class_names.get(index, str(index)) for index in class_indices] or None
        self._input_range = self._resolve_input_range(portrait)
        self._validate_configured_keys(portrait)

    @property
    def keys(self) -> ModelKeys:
        """The effective `ModelKeys` (model type, input format and size), whether configured or inferred."""
        return ModelKeys(
            model_type=self._layout.model_type,
            input_dtype=self._input_range,
            input_pixel_format=self._configured_keys.input_pixel_format or self._layout.pixel_format,
            input_tensor="nchw" if self._is_channels_first else "nhwc",
            height=self._input_size[0],
            width=self._input_size[1],
        )

    def find(self, image: BgrImage) -> Detections:
        """Returns the detections in `image`. Raises `InvalidInputError` if their classes or scores are invalid."""
        rows = self._detect_rows(image, self._input_range)
        has_fractional_classes = (rows[:, 5] % 1).any()
        if has_fractional_classes and self._layout is YOLO_V7:
            raise self._create_missing_key_error("has its scores where YOLOv7 has its classes", "model_type: yolonas")
        if has_fractional_classes or (rows[:, 4] > 1.001).any():
            raise InvalidInputError(f"{self._path} gives no classes with scores from 0 to 1. {UNSUPPORTED_MODEL_HINT}")
        names = [self._class_names.get(index, str(index)) for index in rows[:, 5].astype(int).tolist()]
        return Detections.from_corners(rows[:, :4], rows[:, 4], names)

    def _detect_rows(self, image: BgrImage, input_range: InputRange) -> FloatArray:
        """Letterboxes or stretches `image` to the input size, runs the model and decodes its outputs.

        Returns a row for each detection: left, top, right and bottom in pixels of `image`, confidence and class index.
        """
        layout = self._layout
        # Sizes in this method are (width, height).
        image_size = np.array(image.shape[1::-1])
        canvas_size = image_size if self._uses_original_size else np.array(self._input_size[::-1])
        scales = canvas_size / image_size
        if layout.resize_mode != "stretched":
            scales = np.full(2, scales.min())
        width, height = np.rint(image_size * scales).astype(int).clip(1).tolist()
        offset = (canvas_size - (width, height)) // 2 if layout.resize_mode == "centred" else np.zeros(2, int)
        left, top = offset
        canvas = np.full((*canvas_size[::-1], 3), BORDER_LEVEL, np.uint8)
        canvas[top : top + height, left : left + width] = cv2.resize(image, (width, height))

        is_rgb = (self._configured_keys.input_pixel_format or layout.pixel_format) == "rgb"
        outputs = self._run_network(canvas[..., ::-1] if is_rgb else canvas, input_range)
        rows = layout.decode(outputs, (canvas_size[1], canvas_size[0]))
        rows = rows[(rows[:, 4] >= MIN_CONFIDENCE) & (rows[:, 5] >= 0)]

        canvas_corners = rows[:, :4]
        if (canvas_corners < MAX_NORMALIZED_COORDINATE).all():
            canvas_corners = canvas_corners * np.tile(canvas_size, 2)
        image_corners = (canvas_corners - (left, top, left, top)) / np.tile(scales, 2)
        rows[:, :4] = image_corners.clip(0, np.tile(image_size, 2))
        return rows

    def _run_network(self, image: BgrImage, input_range: InputRange) -> list[FloatArray]:
        """Converts `image` to the model's tensor layout, type and `input_range`, and returns the raw outputs.

        Raises `InvalidInputError` if inference fails.
        """
        dtype = self._network.dtype
        batch = image[None].transpose(0, 3, 1, 2) if self._is_channels_first else image[None]
        scaled_batch = batch / np.float32(255) if input_range == "float" and dtype.kind == "f" else batch
        try:
            inputs = [np.ascontiguousarray(scaled_batch, dtype), np.array([image.shape[1::-1]], np.int64)]
            return [np.asarray(output, float) for output in self._network.run(inputs)]
        except Exception as error:
            raise InvalidInputError(
                f"{self._path} fails on one image ({summarize_error(error)}). {UNSUPPORTED_MODEL_HINT}"
            ) from error

    def _infer_layout(self, sample_image: BgrImage, named_class_count: int) -> Layout:
        """Runs the model on `sample_image`, and returns the detector family's `Layout` that its outputs match.

        `named_class_count` is the number of class names in the model's metadata. Raises `InvalidInputError` if no known
        layout matches.
        """
        configured_type = self._configured_keys.model_type
        outputs = self._run_network(sample_image, "float")
        layout = infer_layout(outputs, self._input_size, named_class_count, configured_type)
        if not layout:
            shapes = " and ".join(" x ".join(map(str, output.shape)) for output in outputs)
            hint = UNSUPPORTED_MODEL_HINT
            if not configured_type:
                hint = f"If Frigate runs it, state its `model_type` in {get_keys_path(self._path)}. {hint}"
            raise InvalidInputError(f"The output of {self._path} is {shapes}, which fits no known layout. {hint}")
        if layout is YOLO_V7 and not configured_type:
            # YOLO-NAS has the same output shape, with the score and class columns swapped.
            rows = np.vstack([outputs[0], self._run_network(sample_image, "float_denorm")[0]])
            return YOLO_NAS if self._network.dtype.kind != "f" or (rows[:, 5] % 1).any() else YOLO_V7
        return layout

    def _resolve_input_range(self, portrait: BgrImage) -> InputRange:
        """Returns the range of input pixel values: `int` for an integer model, else the configured or default range.

        Raises `InvalidInputError` if a float model's range is unknown or configured as `int`, or if the model detects
        the person in `portrait` only with the other float range.
        """
        if self._network.dtype.kind != "f":
            return "int"
        configured_range = self._configured_keys.input_dtype
        if configured_range == "int":
            raise InvalidInputError(
                f"{self._path} takes floats, and `input_dtype` is int. Set it to float or float_denorm."
            )
        input_range = configured_range or self._layout.input_range
        if not input_range:
            raise self._create_missing_key_error(
                "takes floats, but does not specify their range", "input_dtype: float or float_denorm"
            )
        other_range: InputRange = "float" if input_range == "float_denorm" else "float_denorm"
        # A detector with fewer classes than COCO is trained for one site, and may have no class for people.
        is_custom_detector = 0 < self._layout.class_count < COCO_CLASS_COUNT
        if (
            not is_custom_detector
            and self._detect_portrait_person(portrait, input_range)[0] < 0.1
            and self._detect_portrait_person(portrait, other_range)[0] > 0.6
        ):
            raise self._create_missing_key_error(
                f"misses a person in plain view with `input_dtype: {input_range}`", f"input_dtype: {other_range}"
            )
        return input_range

    def _detect_portrait_person(self, portrait: BgrImage, input_range: InputRange) -> tuple[float, int]:
        """Returns the confidence and class index of the best detection of the person in `portrait`, or (0.0, 0).

        Only classes 0 and 1 are considered, since label maps list `person` at one of these indices.
        """
        rows = self._detect_rows(portrait, input_range)
        detections = Detections.from_corners(rows[:, :4], rows[:, 4], rows[:, 5])
        ious = compute_iou_matrix(detections.boxes, PORTRAIT_PERSON_BOX)[:, 0]
        is_person = (ious > 0.7) & (rows[:, 5] <= 1) & (rows[:, 4] <= 1)
        return max(((float(row[4]), int(row[5])) for row in rows[is_person]), default=(0.0, 0))

    def _validate_configured_keys(self, portrait: BgrImage) -> None:
        """Raises `InvalidInputError` if the label map is off by one, or a configured key contradicts the model."""
        labelmap = self._configured_keys.labelmap
        person_indices = [index for index, name in labelmap.items() if name.lower() == "person"]
        if person_indices:
            confidence, class_index = self._detect_portrait_person(portrait, self._input_range)
            if confidence > 0.4 and class_index not in person_indices and abs(person_indices[0] - class_index) == 1:
                raise InvalidInputError(
                    f"{self._path} finds a person as class {class_index}, but its labels have that as "
                    f"{person_indices[0]}. Remove or add their first line, which is for the background."
                )
        effective_values = self.keys.model_dump(exclude_defaults=True)
        for key, value in self._configured_keys.model_dump(exclude_defaults=True).items():
            if effective_values.get(key, value) != value:
                raise InvalidInputError(
                    f"{self._path} has `{key}: {effective_values[key]}`, and not {value} as stated. "
                    "Correct that key, or check that the keys belong to this model."
                )

    def _create_missing_key_error(self, symptom: str, yaml_line: str) -> InvalidInputError:
        """Returns an error that describes `symptom` and asks the user to add `yaml_line` to the model's YAML file."""
        return InvalidInputError(f"{self._path} {symptom}. Put `{yaml_line}` in {get_keys_path(self._path)}.")


def _read_sample_portrait() -> BgrImage:
    """Returns the portrait photograph from Matplotlib's sample data."""
    import matplotlib as mpl

    return read_image(Path(mpl.get_data_path(), "sample_data/grace_hopper.jpg"))
