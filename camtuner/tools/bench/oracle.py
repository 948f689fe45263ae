"""Searches camera settings on the exact image that each would produce, without a write. No real search can do that."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from camtuner.core.controls.ids import NEUTRAL_ADJUSTMENT, ImageAdjustment
from camtuner.core.controls.shutter import FLICKER_FREE_S
from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.jpeg import decode_jpeg
from camtuner.tools.bench.cache import ResultCache, create_cache_key, hash_bytes
from camtuner.tools.bench.results import CameraSettings
from camtuner.tools.bench.schedule import PHASE_DURATION_S, PHASES
from camtuner.tools.bench.scoring import ImageSample, Scorer
from camtuner.tools.bench.site import Capture, Site
from estimators.training.brisque import Brisque
from virtual_camera.imaging.sensor import Exposure

TONE_GRID = [ImageAdjustment(*pair) for pair in product((50, 10, 30, 75, 100), (50, 30, 75, 100))]
"""The pairs of brightness and contrast to search. The neutral pair is first, so that it wins a tie."""
REFINEMENT_VALUES = {"sharpness": (15, 85), "colour": (25, 80)}
"""The percentages of sharpness and of colour to try after the search of `TONE_GRID`."""
MAX_ADDED_CLIPPED_FRACTION = 0.5
"""The maximum fraction of the pixels that an adjustment may turn pure black or white. A search skips one above it."""
REDUCED_GAINS_PERCENT = (60, 30)
"""The gain limits to try for a retroreflective plate that is overexposed even at the shortest shutter time."""
CONFIDENCE_FRAME_COUNT = 3
BRISQUE_CROP = np.s_[80:368, 128:512]
"""The region that BRISQUE scores. BRISQUE takes a second for a whole frame, and uses only local statistics."""


class SearchResult(NamedTuple):
    """The best adjustment that a search found, and the number of images that it scored."""

    adjustment: ImageAdjustment
    call_count: int


class Oracle:
    """Searches the settings of `site` by rendering each candidate directly, without writing it to a camera."""

    def __init__(self, site: Site, scorer: Scorer, result_cache: ResultCache) -> None:
        self._site = site
        self._scorer = scorer
        self._result_cache = result_cache
        self._factory_exposure = site.factory_settings.exposure
        self._get_clipped_fraction = cache(self._measure_clipped_fraction)
        self._get_brisque_score = cache(self._measure_brisque_score)

    def find_best_exposure(self, phases: Sequence[str]) -> Exposure:
        """Returns the preset of shutter limit and WDR that scores best on the labels over the lighting `phases`."""
        return max(
            self._list_exposure_presets(),
            key=lambda exposure: self._get_mean_score(phases, CameraSettings(NEUTRAL_ADJUSTMENT, exposure)),
        )

    def find_best_adjustment(self, phases: Sequence[str], exposure: Exposure) -> ImageAdjustment:
        """Returns the image adjustment that scores best on the labels over the lighting `phases`, at `exposure`."""
        captures = [self._create_capture((PHASES.index(phase) + 0.5) * PHASE_DURATION_S, exposure) for phase in phases]
        result = self._search_grid(
            captures, lambda adjustment: self._get_mean_score(phases, CameraSettings(adjustment, exposure))
        )
        return result.adjustment

    def find_best_settings(self, phases: Sequence[str]) -> CameraSettings:
        """Returns the image and exposure settings that score best against the labels over the lighting `phases`.

        It searches the adjustments both at factory exposure and at the best exposure preset, so that the result is at
        least as good as tuning either group of controls alone.
        """
        exposures = dict.fromkeys([self._factory_exposure, self.find_best_exposure(phases)])
        candidates = [CameraSettings(self.find_best_adjustment(phases, exposure), exposure) for exposure in exposures]
        return max(candidates, key=partial(self._get_mean_score, phases))

    def search_confidence(self, time_s: float) -> SearchResult:
        """Returns the image adjustment that maximizes the detector's summed confidence in the lighting at `time_s`,
        with the number of images scored.
        """
        frames = self._site.scenario.selection_frames[:CONFIDENCE_FRAME_COUNT]
        captures = [self._site.create_capture(frame, time_s, self._factory_exposure) for frame in frames]

        def sum_confidences(adjustment: ImageAdjustment) -> float:
            """Returns the sum of the confidences of all detections in the captured frames at `adjustment`."""
            return sum(
                self._scorer.get_findings(ImageSample(capture, adjustment)).confidences.sum() for capture in captures
            )

        result = self._search_grid([self._create_capture(time_s, self._factory_exposure)], sum_confidences)
        return SearchResult(result.adjustment, result.call_count * len(captures))

    def search_brisque(self, time_s: float) -> SearchResult:
        """Returns the image adjustment that has the best BRISQUE image quality score in the lighting at `time_s`, with
        the number of images scored.
        """
        capture = self._create_capture(time_s, self._factory_exposure)
        return self._search_grid([capture], partial(self._get_brisque_score, capture))

    def _list_exposure_presets(self) -> list[Exposure]:
        """Returns the factory exposure, and each candidate shutter limit at full gain with WDR off and on.

        The candidates are the factory limit and the shorter flicker-free times. A scenario's extra limits are added,
        and the shortest of them also at `REDUCED_GAINS_PERCENT`.
        """
        factory_limit_s = self._factory_exposure.shutter_s
        extra_limits_s = self._site.scenario.extra_shutter_limits_s
        limits_s = (*FLICKER_FREE_S[self._site.mains_hz], *extra_limits_s)
        shorter_limits_s = [time_s for time_s in limits_s if time_s < factory_limit_s]
        presets = [self._factory_exposure]
        for is_wdr_on, limit_s in product((False, True), (factory_limit_s, *shorter_limits_s)):
            presets.append(self._factory_exposure._replace(shutter_s=limit_s, gain=100, wdr=is_wdr_on))
        for limit_s, gain in product(extra_limits_s[-1:], REDUCED_GAINS_PERCENT):
            presets.append(self._factory_exposure._replace(shutter_s=limit_s, gain=gain))
        return presets

    def _search_grid(self, captures: Sequence[Capture], objective: Callable[[ImageAdjustment], float]) -> SearchResult:
        """Returns the image adjustment that maximizes `objective`, with the number of adjustments scored.

        It searches brightness and contrast together, skipping pairs that clip too much of any of `captures`. It then
        searches sharpness and then colour, each from the best result so far.
        """
        tones = [
            tone for tone in TONE_GRID if not any(self._is_clipping_excessive(capture, tone) for capture in captures)
        ]
        scores = {tone: objective(tone) for tone in tones}
        for control, values in REFINEMENT_VALUES.items():
            best_adjustment = max(scores, key=scores.__getitem__)
            for value in values:
                adjustment = best_adjustment._replace(**{control: value})
                scores[adjustment] = objective(adjustment)
        return SearchResult(max(scores, key=scores.__getitem__), len(scores))

    def _create_capture(self, time_s: float, exposure: Exposure) -> Capture:
        """Returns the capture of the first frame with subjects, at `exposure` and in the lighting at `time_s`."""
        return self._site.create_capture(self._site.scenario.busy_frames[0], time_s, exposure)

    def _get_mean_score(self, phases: Sequence[str], settings: CameraSettings) -> float:
        """Returns the detector's accuracy on the selection frames at `settings`, averaged over lighting `phases`."""
        return fmean(self._scorer.calculate_selection_score(phase, settings) for phase in phases)

    def _is_clipping_excessive(self, capture: Capture, adjustment: ImageAdjustment) -> bool:
        """Returns whether `adjustment` clips over `MAX_ADDED_CLIPPED_FRACTION` more of `capture` than neutral does."""
        adjusted_fraction = self._get_clipped_fraction(capture, adjustment)
        neutral_fraction = self._get_clipped_fraction(capture, NEUTRAL_ADJUSTMENT)
        return adjusted_fraction - neutral_fraction > MAX_ADDED_CLIPPED_FRACTION

    def _measure_clipped_fraction(self, capture: Capture, adjustment: ImageAdjustment) -> float:
        """Returns the fraction of the pixels of `capture` that are pure black or white at `adjustment`."""
        levels = to_grey(self._site.render_uncompressed(capture, adjustment))
        return float(np.mean((levels == 0) | (levels == 255)))

    def _measure_brisque_score(self, capture: Capture, adjustment: ImageAdjustment) -> float:
        """Returns the BRISQUE image quality of `capture` at `adjustment`, on a scale where higher is better."""
        jpeg = self._site.render_jpeg(capture, adjustment)
        image = decode_jpeg(jpeg)
        crop = image[BRISQUE_CROP] if min(image.shape[:2]) >= BRISQUE_CROP[0].stop else image
        key = create_cache_key("brisque", hash_bytes(jpeg))
        return float(self._result_cache.get_or_compute(key, lambda: _load_brisque().measure_quality(crop)))


@cache
def _load_brisque() -> Brisque:
    """Returns a `Brisque` object, the no-reference image quality scorer. It is created on the first call and then
    cached.
    """
    return Brisque(url=False)
