"""Creates the frames of a site whose subjects are simulated traffic: vehicles with plates, or people with faces."""

from dataclasses import dataclass, field, replace

import numpy as np

from camtuner.core.controls.shutter import PLATE_TIMES_S
from camtuner.core.imaging.images import BgrImage, resize_image
from camtuner.core.sampling import sample_log_uniform
from camtuner.tools.bench.cache import create_cache_key, hash_bytes
from camtuner.tools.bench.scenario import EMPTY_FRAME_COUNT, NO_SUBJECTS, BaseScenario, LabelledFrame
from estimators.labels.ground_truth import GroundTruth
from virtual_camera.imaging.plates import PLATE_FORMATS, RETROREFLECTION_RANGE
from virtual_camera.traffic.people import PersonSource
from virtual_camera.traffic.speeds import SpeedDistribution
from virtual_camera.traffic.stream import Traffic
from virtual_camera.traffic.street import draw_street
from virtual_camera.traffic.vehicles import VehicleSource

VIEW_SIZES_PX = {"plate": (640, 360), "face": (544, 432)}
SUBJECT_SIZE_RANGES_PX = {"plate": (75, 140), "face": (30, 46)}
"""The range of the sites' median plate width and face height. The whole vehicle or person is then nearly in view."""
MAX_OFFSET_FRACTION = 0.33
"""The maximum distance of a frame's subject from the middle of the view, as a fraction of the view's width."""
FRAMES_PER_GAP = 2
"""The number of snapshots with a subject after which a busy camera shows one of the empty view."""


@dataclass(frozen=True, eq=False)
class TrafficFrame(LabelledFrame):
    """A time in `traffic` at which a subject is in view. `image` is the empty view, on which the sensor meters."""

    traffic: Traffic = field(kw_only=True)
    time_s: float = field(kw_only=True)
    label: str = field(kw_only=True)
    """The plate's text, or the face's identity."""


@dataclass(frozen=True, eq=False)
class TrafficSource:
    """The kind of traffic of a bench run, and the view behind it."""

    carriers: VehicleSource | PersonSource
    background: BgrImage | None = None
    """An image from the user's footage. If it is None, each site has its own drawn street."""

    def compute_fingerprint(self) -> str:
        """Returns a hash of the carriers' options, the background and any photographs of faces."""
        photographs = self.carriers.photographs if isinstance(self.carriers, PersonSource) else ()
        file_digests = [hash_bytes(photograph.path.read_bytes()) for photograph in photographs]
        background_digest = None if self.background is None else hash_bytes(self.background.tobytes())
        return create_cache_key(self.carriers, file_digests, background_digest)


class TrafficScenario(BaseScenario):
    """One camera's frames of simulated traffic. Each selection frame and each scored frame has its own carrier."""

    # A plate's level under infrared light cannot be measured in any other lighting.
    empty_phases = ("deep night",)
    extra_shutter_limits_s = PLATE_TIMES_S
    has_continuous_motion = True

    def __init__(
        self, source: TrafficSource, camera_index: int, heights_per_s: float, selection_count: int, scored_count: int
    ) -> None:
        """Draws the site's subject size and retroreflection, seeded by `camera_index`, and takes the frames.

        `heights_per_s` is the subjects' median speed. Unless `source` has a region, the sites take each in turn.
        """
        self.camera_index = camera_index
        self._rng = np.random.default_rng([13, camera_index])
        carriers = source.carriers
        view_size_px = VIEW_SIZES_PX[carriers.subject]
        size_px = sample_log_uniform(*SUBJECT_SIZE_RANGES_PX[carriers.subject], self._rng)
        if isinstance(carriers, VehicleSource):
            region = carriers.region or list(PLATE_FORMATS)[camera_index % len(PLATE_FORMATS)]
            retroreflection = sample_log_uniform(*RETROREFLECTION_RANGE, self._rng)
            carriers = replace(carriers, region=region, retroreflection=retroreflection)
        speeds = SpeedDistribution.create(heights_per_s, camera_index)
        self._traffic = Traffic(carriers, view_size_px, size_px, speeds, seed=camera_index)
        if source.background is None:
            self._background = draw_street(*view_size_px, self._rng)
        else:
            self._background = resize_image(source.background, *view_size_px)
        self.selection_frames = [self._create_frame(number) for number in range(selection_count)]
        self.scored_frames = [self._create_frame(selection_count + index) for index in range(scored_count)]
        self.empty_frames = [LabelledFrame(self._background, NO_SUBJECTS, seed) for seed in range(EMPTY_FRAME_COUNT)]
        self.busy_frames = []
        for number, frame in enumerate(self.selection_frames, start=1):
            self.busy_frames.append(frame)
            if number % FRAMES_PER_GAP == 0:
                self.busy_frames.append(self.empty_frames[number // FRAMES_PER_GAP % EMPTY_FRAME_COUNT])

    def _create_frame(self, crossing_number: int) -> LabelledFrame:
        """Returns a frame of that crossing, with its subject at a random position that is wholly in view."""
        traffic = self._traffic
        crossing = traffic.get_crossing(crossing_number)
        offset_px = self._background.shape[1] * self._rng.uniform(-MAX_OFFSET_FRACTION, MAX_OFFSET_FRACTION)
        time_s = crossing.centre_time_s + offset_px / crossing.velocity_px_per_s
        labels = GroundTruth(np.array([traffic.get_subject_box(crossing, time_s)]), np.zeros(1, bool))
        noise_seed = int(self._rng.integers(2**32))
        label = traffic.get_carrier(crossing).label
        return TrafficFrame(self._background, labels, noise_seed, traffic=traffic, time_s=time_s, label=label)
