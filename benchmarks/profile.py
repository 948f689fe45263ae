"""Times `camtuner vc profile` on 96 frames of 720p, one per quarter-hour, and estimates the time without cropping."""

import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

from camtuner.core.imaging.images import resize_image
from camtuner.core.imaging.measurements import measure_image
from camtuner.core.times import format_time_of_day
from camtuner.tools.demo import load_street_footage
from virtual_camera.day.profile import SLOT_COUNT, SLOT_S
from virtual_camera.day.tables import TRANSFORMATIONS
from virtual_camera.imaging.enhancement import EnhancementFactors


def main() -> None:
    """Prints how long `camtuner vc profile` takes on a synthetic day of 720p frames, and an extrapolated time for the
    same work on uncropped frames.
    """
    with tempfile.TemporaryDirectory() as directory:
        for slot_index, frame in zip(range(SLOT_COUNT), itertools.cycle(load_street_footage().iter_frames())):
            brightness = 1.1 - abs(2 * slot_index / SLOT_COUNT - 1)  # It peaks at noon.
            image = EnhancementFactors(brightness=brightness).apply(resize_image(frame, 1280, 720))
            cv2.imwrite(f"{directory}/2026-03-31 {format_time_of_day(slot_index * SLOT_S)}.jpg", image)
        arguments = ["vc", "profile", "--footage", directory, "--output", str(Path(directory, "day.profile"))]
        start_time_s = time.perf_counter()
        subprocess.run([sys.executable, "-m", "camtuner", *arguments], check=True)
        print(f"The profile took {time.perf_counter() - start_time_s:.0f} s")

    sampled_transformations = TRANSFORMATIONS[::30]
    sample_count = len(sampled_transformations)
    start_time_s = time.perf_counter()
    for factors in sampled_transformations:
        measure_image(EnhancementFactors(*factors).apply(image))
    transformation_time_s = (time.perf_counter() - start_time_s) / sample_count
    total_hours = transformation_time_s * len(TRANSFORMATIONS) * SLOT_COUNT / 3600
    print(f"Whole frames would take {total_hours:.1f} h, extrapolated from {sample_count} transformations of one frame")


if __name__ == "__main__":
    main()
