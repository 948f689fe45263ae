"""A fast detector of bright boxes on a dark background, and synthetic footage for it.

Like a neural detector, it fails when the contrast is low.
"""

import json

import cv2
import numpy as np

WIDTH = 256
HEIGHT = 192
DETECTOR = f"{__file__}:detect"
"""The `FILE:FUNCTION` specification with which camtuner loads `detect` as a custom detector."""


def detect(image):
    """Returns a (left, top, right, bottom, confidence, label) tuple for each bright region of a BGR image."""
    levels = cv2.blur(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (3, 3))
    # The top-hat transform subtracts the adjacent background, so the result is independent of the overall brightness.
    local_contrast = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, np.ones((1, 71)))
    _, _, regions, _ = cv2.connectedComponentsWithStats((local_contrast > 55).astype(np.uint8))
    detections = []
    for left, top, width, height, area in regions[1:]:
        if area > 60:
            right = left + width
            bottom = top + height
            confidence = min(local_contrast[top:bottom, left:right].mean() / 130, 1)
            detections.append((left, top, right, bottom, confidence, "Box"))
    return detections


def draw_blob_image(seed, *, fixed=False):
    """Returns a BGR image with two bright boxes, and those boxes as (left, top, width, height).

    If `fixed` is true, every `seed` has the same background, as in footage from a stationary camera.
    """
    rng = np.random.default_rng(seed)
    background_rng = np.random.default_rng(0 if fixed else 1000 + seed)
    texture = background_rng.integers(62, 92, (HEIGHT // 8, WIDTH // 8, 1))
    image = np.ascontiguousarray(np.kron(texture, np.ones((8, 8, 3))), np.uint8)
    boxes = []
    for index in range(2):
        left = 128 * index + 2 * int(rng.integers(2, 50))
        top = 2 * int(rng.integers(2, 70))
        boxes.append((left, top, 20, 44))
    for left, top, width, height in boxes:
        image[top : top + height, left : left + width] = rng.integers(155, 185)
    return image, boxes


def write_coco(directory, count=30):
    """Writes a COCO dataset of `count` blob images to `directory`, and returns `directory`."""
    (directory / "images").mkdir(parents=True)
    coco = {"categories": [{"id": 7, "name": "box"}], "images": [], "annotations": []}
    for image_id in range(count):
        image, boxes = draw_blob_image(image_id)
        file_name = f"images/{image_id}.png"
        cv2.imwrite(str(directory / file_name), image)
        coco["images"].append({"id": image_id, "file_name": file_name, "width": WIDTH, "height": HEIGHT})
        coco["annotations"] += [{"image_id": image_id, "category_id": 7, "bbox": list(box)} for box in boxes]
    (directory / "annotations.json").write_text(json.dumps(coco))
    return directory


def write_video(path, count=30):
    """Writes an MJPEG video of `count` blob images with a constant background, and returns `path`."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 5, (WIDTH, HEIGHT))
    for frame_index in range(count):
        image, _ = draw_blob_image(frame_index, fixed=True)
        writer.write(image)
    writer.release()
    return path
