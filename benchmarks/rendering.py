"""Times the four image controls on a 720p frame against Pillow's enhancers, on one core, and compares the images."""

import statistics
import time
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from camtuner.core.controls.ids import ImageAdjustment
from camtuner.tools.demo import load_street_footage
from virtual_camera.camera import DEFAULT_RESPONSE
from virtual_camera.imaging.enhancement import EnhancementFactors

SAMPLE_COUNT = 200
PILLOW_ENHANCERS = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color, ImageEnhance.Sharpness)


def render_with_pillow(image: Image.Image, settings: ImageAdjustment) -> Image.Image:
    """Applies `settings` to `image` with Pillow's four enhancers, which are the reference implementation."""
    for enhancer, factor in zip(PILLOW_ENHANCERS, EnhancementFactors().with_settings(settings), strict=True):
        image = enhancer(image).enhance(factor)
    return image


def main() -> None:
    """Prints the median time that Pillow and camtuner's two renderers take to apply random settings to a 720p frame,
    and the pixel difference between Pillow's result and that of `EnhancementFactors`.
    """
    cv2.setNumThreads(1)
    frame = np.asarray(cv2.resize(next(load_street_footage().iter_frames()), (1280, 720)), np.uint8)
    pillow_image = Image.fromarray(frame[..., ::-1])
    # The neutral value 50 is excluded, because a control at that value skips its pass.
    settings_percents = np.random.default_rng(0).choice([*range(0, 50, 10), *range(60, 101, 10)], (SAMPLE_COUNT, 4))
    renderers: dict[str, Callable[[ImageAdjustment], object]] = {
        "Pillow's ImageEnhance chain": lambda settings: render_with_pillow(pillow_image, settings),
        "The published factors": lambda settings: EnhancementFactors().with_settings(settings).apply(frame),
        "A response, as in previews": lambda settings: DEFAULT_RESPONSE.render(frame, settings),
    }
    durations_ms: dict[str, list[float]] = {name: [] for name in renderers}
    errors = []
    for settings in (ImageAdjustment(*row) for row in settings_percents.tolist()):
        rendered_images = []
        for name, render in renderers.items():
            start_time_s = time.perf_counter()
            rendered_images.append(render(settings))
            durations_ms[name].append(1000 * (time.perf_counter() - start_time_s))
        pillow_pixels = np.asarray(rendered_images[0], int)[..., ::-1]
        factor_pixels = np.asarray(rendered_images[1])
        errors.append(np.abs(pillow_pixels - factor_pixels).mean())
    medians_ms = {name: statistics.median(samples_ms) for name, samples_ms in durations_ms.items()}
    pillow_median_ms = next(iter(medians_ms.values()))
    for name, median_ms in medians_ms.items():
        print(f"{name}: {median_ms:.1f} ms, {pillow_median_ms / median_ms:.1f} times as fast")
    print(f"The factors differ from Pillow by {np.mean(errors):.2f} levels of 255; at worst {max(errors):.2f}")


if __name__ == "__main__":
    main()
