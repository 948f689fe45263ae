"""Converts the Penn-Fudan pedestrian set to COCO format: copies its images, and derives boxes from its masks."""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def main() -> None:
    """Copies the Penn-Fudan images to the output directory, and writes a COCO annotations.json with the bounding box of
    each person's mask.
    """
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the PennFudanPed directory")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    (arguments.output / "images").mkdir(parents=True, exist_ok=True)
    images = []
    annotations = []
    for image_id, path in enumerate(sorted((arguments.source / "PNGImages").glob("*.png"))):
        mask = np.asarray(Image.open(arguments.source / "PedMasks" / f"{path.stem}_mask.png"))
        (arguments.output / "images" / path.name).write_bytes(path.read_bytes())
        height, width = mask.shape
        images.append({"id": image_id, "file_name": f"images/{path.name}", "width": width, "height": height})
        for person_id in np.unique(mask[mask > 0]):
            box = cv2.boundingRect((mask == person_id).astype(np.uint8))
            annotations.append({"image_id": image_id, "category_id": 1, "bbox": box})
    labels = {"categories": [{"id": 1, "name": "person"}], "images": images, "annotations": annotations}
    (arguments.output / "annotations.json").write_text(json.dumps(labels))


if __name__ == "__main__":
    main()
