"""A simulated sensor camera that vehicles pass, for tests of the plate analytic with the shipped models."""

import numpy as np

from camtuner.core.imaging.images import to_grey
from camtuner.core.imaging.jpeg import decode_jpeg, encode_jpeg
from camtuner.core.plates import PLATE_ASPECT_RATIO
from estimators.analytics.plate_reader import PlateReader
from estimators.quality.blend import blend_estimates
from tests.sensors import SensorCamera
from tests.support import Simulation, load_shipped_estimator
from virtual_camera.camera import DEFAULT_RESPONSE
from virtual_camera.traffic.speeds import SpeedDistribution
from virtual_camera.traffic.stream import Traffic
from virtual_camera.traffic.street import draw_street
from virtual_camera.traffic.vehicles import VehicleSource

VIEW_SIZE_PX = (576, 384)
PLATE_WIDTH_PX = 110
SCORED_PLATE_COUNT = 20


class TrafficCamera(SensorCamera):
    """A `SensorCamera` on a street, where vehicles pass at `widths_per_s` plate widths per second."""

    def __init__(self, clock, widths_per_s, retroreflection=50, **camera_options):
        street_image = draw_street(*VIEW_SIZE_PX, np.random.default_rng(1))
        super().__init__(street_image, clock, **camera_options)
        self.scene = street_image
        speeds = SpeedDistribution(widths_per_s * PLATE_ASPECT_RATIO, 0.3)
        self.traffic = Traffic(VehicleSource(None, retroreflection), VIEW_SIZE_PX, PLATE_WIDTH_PX, speeds)

    def capture_frame(self):
        """Returns the current BGR frame."""
        return self.render_frame(self.clock.monotonic())

    def render_frame(self, traffic_time_s):
        """Returns a BGR frame under the current settings, with the vehicles where they are at `traffic_time_s`."""
        sensor = self.auto_exposure.sensor
        exposure, metering = self.auto_exposure.get_exposure_state(self.clock.now(), self.scene, self.weather)
        blur_time_s = sensor.get_blur_time_s(exposure, metering)
        scene = self.traffic.render_scene(self.scene, traffic_time_s, blur_time_s, self.weather)
        radiance = self.weather.apply_to_radiance(scene, metering.compute_exposure_stops(self.weather))
        sensor_image = sensor.capture_radiance(radiance, self.weather, exposure, metering, self.rng)
        return decode_jpeg(encode_jpeg(DEFAULT_RESPONSE.render(sensor_image, self.settings)))

    def measure_scene_level(self):
        """Returns the median grey level of the current frame."""
        return float(np.median(to_grey(self.capture_frame())))

    def measure_read_percent(self):
        """Returns the percentage of the first vehicles' plates that is read exactly under the current settings."""
        crops = []
        expected_texts = []
        for crossing in map(self.traffic.get_crossing, range(SCORED_PLATE_COUNT)):
            left, top, width, height = map(round, self.traffic.get_subject_box(crossing, crossing.centre_time_s))
            crops.append(self.render_frame(crossing.centre_time_s)[top : top + height, left : left + width])
            expected_texts.append(self.traffic.get_carrier(crossing).label)
        return 100 * float(np.mean(np.equal(PlateReader().read_texts(crops), expected_texts)))


def start_analytics(camera, store, analytics, **options):
    """Returns a `Simulation` of `camera` with the shipped models of `analytics`. `options` are configuration keys."""
    estimators = [load_shipped_estimator(analytic) for analytic in analytics]

    def estimate_blend(batch):
        """Returns the equally weighted estimate of each image in `batch`."""
        rows = zip(*(estimate(batch) for estimate in estimators), strict=True)
        return [blend_estimates([estimate[:2] for estimate in row], dict.fromkeys(analytics, 1)) for row in rows]

    estimate_exposure = load_shipped_estimator("exposure")
    return Simulation(camera, store, camera.clock, estimate_blend, estimate_exposure, analytics=analytics, **options)
