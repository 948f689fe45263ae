"""Every threshold of the control loop, with its unit and its reason. None of them is a configuration key.

Numbers that define a measurement, a model or a stored format stay beside that definition. A "distance" is the result of
`FrameStatistics.get_distance`; traffic on a busy street seldom changes it by more than 1. "Points" are AP50 points. The
docstring of `camtuner.control` defines the other terms.
"""

from dataclasses import dataclass

from camtuner.core.times import WEEK_S


@dataclass(frozen=True)
class TuningConfig:
    """The thresholds of the control loop. `TUNING` is the instance in use."""

    # Frames and timeouts
    frame_count: int = 3
    """Number of frames on each side of a comparison. The median of three is robust to one frame with a headlight."""
    search_frame_count: int = 2
    """Number of frames that a search previews. Its proposal is then checked on all `frame_count` frames."""
    steady_timeout_polls: int = 3
    """Number of polls to wait for steady frames. After that, any frames of one lighting condition are used."""
    activity_timeout_polls: int = 30
    """Number of consecutive polls with an object tracked by Frigate after which writes stop waiting for it."""
    motion_timeout_polls: int = 10
    """Number of consecutive polls with motion in the frames after which a WDR switch stops waiting for it.

    Only WDR waits for motion, but other trials are queued behind it.
    """
    subject_timeout_polls: int = 20
    """Number of polls for which a lighting condition's first trial waits for the subjects' speed to be measured."""
    review_interval_s: float = 3600.0
    """Time after which a controller in `Holding` plans again, since the subjects and the background change."""

    # Change detection
    steady_distance: float = 2.0
    """Distance below which frames count as steady. A larger drift makes a controller in `Holding` plan again."""
    match_distance: float = 2.5
    """Distance within which frames match a stored lighting condition."""
    change_distance: float = 3.5
    """Distance beyond which the lighting condition has ended. The gap to `match_distance` is hysteresis."""
    mismatch_distance: float = 5.0
    """Distance beyond which frames that should match, or an image and its prediction, show different lighting."""
    abrupt_distance: float = 7.0
    """Distance beyond which two consecutive frames are an abrupt change. A single frame may show a headlight."""
    gradual_change_polls: int = 5
    """Number of consecutive polls beyond `change_distance` that are a gradual change. A lorry may cause fewer."""
    noise_change_ratio: float = 1.8
    """Ratio of temporal noise, under the same settings, that indicates a different lighting condition."""
    same_view_similarity: float = 0.45
    """Similarity that frames of the same static view exceed. Below half of this value, the view has changed."""

    # Lighting conditions. Levels are grey levels, from 0 to 255.
    dark_level: float = 60.0
    """Mean level below which an image is dark. Auto-exposure allows that only when it has reached its limits."""
    well_lit_level: float = 100.0
    """Mean level of the baseline image below which `caps.darkest_level` is scaled down in proportion."""
    well_exposed_level: float = 85.0
    """Minimum mean level of a well exposed image."""
    well_exposed_black_level: float = 45.0
    """Maximum black level of a well exposed image. Fog and glare raise the black level."""
    night_noise_level: float = 2.4
    """Temporal noise above which auto-exposure is using high gain. Daylight footage has up to 2."""
    min_colourfulness: float = 5.0
    """Colourfulness below which an image counts as monochrome, so that the colour cap does not apply."""
    preset_offset_percent: int = 20
    """Offset of brightness or contrast from 50% beyond which that setting may itself cause a poor image."""
    heavy_clipping_fraction: float = 0.1
    """Clipped fraction of the image at which previews can no longer predict what other settings would reveal."""

    # Settling
    max_write_latency_s: float = 30.0
    """Time beyond `settle_s` after which a write that is not visible in the frames counts as having no effect."""
    exposure_timeout_multiple: float = 10.0
    """Timeout of an exposure write, as a multiple of `settle_s`. It is shorter, since many have no visible effect."""
    min_observation_multiple: float = 3.0
    """Minimum time for which a write of unknown latency is observed, as a multiple of `settle_s`.

    A shorter time would miss the reaction of a slow auto-exposure.
    """
    effect_noise_multiple: float = 2.5
    """Minimum change of the image for a write to count as visible, as a multiple of the variation before it."""
    min_effect_fraction: float = 0.2
    """Fraction of the predicted change that a visible write must also reach. Cameras differ by up to five times."""

    # Acceptance
    further_write_cost_fraction: float = 1 / 3
    """Cost of each write after the first, as a fraction of `least_gain_points`.

    The first write costs more, because it also implies a later restore and alters the recording.
    """
    well_exposed_cost_multiple: float = 2.0
    """Multiplier of the first write's cost if the image is already well exposed.

    The best of many previews is overestimated, so a good image is changed only for a larger gain.
    """
    noisy_cost_multiple: float = 2.0
    """Multiplier of the cost of any image adjustment on top of a shorter shutter, whose noise it amplifies."""
    preview_error_points: float = 1.5
    """Standard error of a previewed gain."""
    scene_drift_points: float = 1.0
    """Standard deviation of the score of an unchanged camera over the duration of a trial."""
    size_cost_points: float = 3.0
    """Cost of each doubling of the video size, which halves the retention time of recordings."""
    size_margin_exponent: float = 0.85
    """Exponent applied to `caps.video_size_ratio`, so that the cap holds despite the prediction error."""
    preview_size_exponent: float = 1.3
    """Exponent applied to a previewed size ratio.

    Previews underestimate it, because compression has removed noise that the camera's own controls would amplify.
    """
    preview_size_tolerance: float = 1.3
    """Maximum factor by which the size ratio measured in an image trial may correct the previewed ratio."""

    # The shutter
    max_slow_loss_points: float = 3.0
    """Maximum loss that a kept shutter limit may cause if the subjects move at the slowest plausible speed."""
    min_effect_probability: float = 0.6
    """Probability above which a shutter limit counts as constraining auto-exposure. Below it, no gain is reported."""
    missed_effect_probability: float = 0.2
    """Minimum fraction of the measured loss that is attributed to an anticipatory shutter limit.

    It allows for the model wrongly inferring that the limit has no effect.
    """
    speed_change_stops: float = 0.5
    """Change in the subjects' speed at which trials are rescored. A smaller one does not change the best limit."""
    shutter_cost_exponent: float = 1.5
    """Power of the shutter reduction, in stops, with which lost detail and added size grow: the first is cheapest."""
    min_extrapolation_stops: float = 0.5
    """Minimum change of the shutter time that an extrapolation is based on. A smaller change is too noisy."""

    # Plates and faces
    min_plate_level: float = 25.0
    """Minimum grey level of a plate's ground on a camera that may go dark. Compression erases the text below it."""
    luminance_change_stops: float = 0.5
    """Change in the plates' luminance at which trials are rescored. Shutter times are about a stop apart."""
    gain_range_stops: float = 6.0
    """Assumed gain at a gain limit of 100%. Cameras have about 4 to 8 stops."""
    daylight_exposure_s: float = 1 / 250
    """Assumed shutter time that a dull day needs without gain. A dark camera's limits must together allow as much."""
    max_amplified_plate_stops: float = -2.0
    """Level of the plates, in stops from clipping, above which the gain limit is not raised."""
    min_attenuated_plate_stops: float = -1.0
    """The same, below which the gain limit is not lowered. The brighter plates are about a stop above the median."""
    max_step_ratio: float = 2.6
    """Maximum reduction of an already short shutter limit in one trial, under the caps. It spans 1/100 to 1/250 s."""
    assumed_size_exponent: float = 0.5
    """Power of the shutter reduction with which the video is assumed to grow, until a trial has measured it."""
    max_occluded_fraction: float = 0.3
    """Fraction of the view that a subject may cover. Beyond it, too few static tiles remain over several frames."""
    occlusion_timeout_polls: int = 20
    """Number of consecutive occluded frames after which they are used anyway. A slow vehicle takes that many polls."""
    occlusion_poll_s: float = 1.0
    """Delay after an occluded frame while a decision is due. Gaps between vehicles last about that long."""
    min_forecast_scale: float = 0.5
    """Lower bound of the learnt scale of a forecast. At 0, no trial would follow that could correct it."""
    min_conflict_points: float = 10.0
    """Forecast gain for plates above which `status` says that the limits for other analytics forgo it."""

    # Claims (reported gains)
    face_retention_exponent: float = 3.0
    """The power of a person detector's retained fraction that gives the fraction of faces that are still recognised.

    Recognition fails sooner than detection. The value is chosen on the first 12 cameras of the face bench.
    """
    detector_error_fraction: float = 0.4
    """Standard error of a predicted gain, as a fraction of that gain. It covers varying detectors and scenes."""
    adjustment_error_points: float = 3.5
    """Additional standard error of the image controls' gain in one scene, fitted to the bench's results for people."""

    # Constraints
    violation_window_s: float = 120.0
    """Time within which a second violating frame confirms a violation. It allows for flashing lights."""
    constraint_margin: float = 1.25
    """Factor by which applied settings may exceed a cap. Without it, settings at a cap would be written and undone."""
    trust_fraction: float = 0.9
    """Fraction of the still plausible response models under which an untested step must be safe."""
    trust_margin_percent: float = 7.0
    """Percentage of the image by which an untested step may exceed the clipping caps until real frames are checked."""
    brightening_margin: float = 1.05
    """Target level for an image that a shorter shutter has darkened, as a multiple of the minimum level."""
    max_brightening_excess: float = 1.2
    """Factor by which a brightening may exceed its target before it is reduced. Less does not justify a write."""
    min_banding_fraction: float = 0.006
    """Minimum modulation of the brightness that counts as flicker banding. Weaker bands are noise."""
    min_anticipatory_shutter_s: float = 1 / 60
    """Shortest shutter limit that is set before it has an effect.

    It is moderate, since it enters the night untested.
    """
    min_anticipatory_size_ratio: float = 2.0
    """Minimum `caps.video_size_ratio` that allows an anticipatory shutter limit.

    Under such a limit, the video can grow by this ratio before dusk is detected.
    """

    # Write limits, for one lighting condition in 24 hours. Settings are stored in the camera's flash.
    max_write_count: int = 10
    """Maximum number of writes for all trials, including their undos."""
    max_group_write_count: int = 6
    """Maximum number of writes for the trials of one group of controls."""
    max_recall_count: int = 3
    """Maximum number of recalls of stored settings. A floodlight would otherwise exhaust the write budget."""

    # Memory
    max_failure_count: int = 3
    """Number of failed trials that ends the image trials in a lighting condition, or disables an ineffective control.
    """
    result_lifetime_s: float = WEEK_S
    """Time within which a completed search or a failed trial is not repeated."""
    schedule_lead_s: float = 900.0
    """Time by which a record is due before the time of day of its earlier visit.

    A night that only the time of day reveals is tried this much earlier each day, so that it follows the season.
    """
    max_lighting_count: int = 48
    """Maximum number of stored lighting conditions. A day has about ten."""
    max_sample_count: int = 16
    """Maximum number of samples of a lighting condition: one per trial, and some for the settings it started under."""

    # SARSA
    discount: float = 0.3
    """Discount factor.

    Any action can still be taken later, so a higher one would rate useless actions near the best.
    """
    epsilon: float = 0.05
    """Probability of a random action on previews and in pre-training. Real writes are never random."""
    step_cost_points: float = 0.1
    """Cost of one step of an image control. Among equal candidates, the one nearest the baseline therefore wins."""
    violation_cost_points: float = 0.5
    """Amount by which a preview that violates a constraint scores below the baseline."""
    max_preview_count: int = 150
    """Maximum number of previews in one search, which bounds its duration to a few seconds."""
    write_cost_points: float = 1.5
    """Cost of one write in the reward of an exposure trial."""
    exposure_step_size: float = 0.3
    """Learning rate for real trials, whose rewards are noisy. Previews are deterministic, and use 1."""
    min_action_value_points: float = 1.0
    """Value above which an exposure action is tried. The highest of a dozen uncertain values is overestimated."""
    exploration_bonus_fraction: float = 0.25
    """Exploration bonus of a night's first shutter trial, as a fraction of its possible gain from less blur.

    The trial's measurement also benefits every later night.
    """
    optimistic_value_points: float = 5.0
    """Initial value of every exposure action without pre-training, so that each is tried."""

    @property
    def failed_trial_cost_points(self) -> float:
        """The cost of a failed exposure trial: its write and its undo."""
        return 2 * self.write_cost_points


TUNING = TuningConfig()
