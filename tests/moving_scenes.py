"""Synthetic scenes with continuous motion: walking people, cars, and disturbances that are not subjects."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from camtuner.scene.subjects.frames import TimedFrame, reduce_image

WIDTH_PX = 480
HEIGHT_PX = 270
BURST_TIMES_S = (0.0, 0.43, 0.68, 0.75, 0.82, 1.07, 1.5)
SUBPIXEL_BITS = 4
SUPERSAMPLING = 4


def create_texture(rng, height, width, sigma_px, amplitude):
    """Returns Gaussian noise, blurred by `sigma_px` and scaled to the standard deviation `amplitude`."""
    noise = cv2.GaussianBlur(rng.standard_normal((height, width), np.float32), (0, 0), sigma_px)
    return noise * (amplitude / noise.std())


def create_background(seed):
    """Returns a textured greyscale image with 30 random rectangles, as floating-point levels."""
    rng = np.random.default_rng([1, seed])
    background = 120 + create_texture(rng, HEIGHT_PX, WIDTH_PX, 8, 8)
    for _ in range(30):
        centre = (rng.uniform(0, WIDTH_PX), rng.uniform(0, HEIGHT_PX))
        corners = cv2.boxPoints((centre, rng.uniform(10, 110, 2), rng.choice([0, 0, rng.uniform(0, 90)])))
        cv2.fillConvexPoly(background, corners.astype(np.int32), rng.uniform(85, 165))
    return background + create_texture(rng, HEIGHT_PX, WIDTH_PX, 1.2, 4)


def draw_sprite(canvas, sprite, left, top):
    """Composites `sprite` onto `canvas` at a subpixel position. Its channels are the premultiplied level and alpha."""
    height, width = sprite.shape[:2]
    x = max(int(left), 0)
    y = max(int(top), 0)
    region = canvas[y : max(int(top) + height + 2, 0), x : max(int(left) + width + 2, 0)]
    if region.size:
        translation = np.float32([[1, 0, left - x], [0, 1, top - y]])
        shifted_sprite = cv2.warpAffine(sprite, translation, region.shape[::-1])
        region[:] = region * (1 - shifted_sprite[..., 1]) + shifted_sprite[..., 0]


@dataclass
class Mover:
    """A person or car that moves in a straight line from (`x`, `y`), and wraps around horizontally."""

    x: float
    y: float
    height_px: float
    speed: float
    """The speed in subject heights per second."""
    direction: float = 0.0
    """The heading in radians. Zero is to the right."""
    seed: int = 0
    is_car: bool = False

    def draw(self, canvas, time_s, shutter_s):
        """Draws the subject at its position at `time_s`, with the horizontal motion blur of `shutter_s`."""
        sprite = self._create_sprite(time_s)
        blur_px = round(self.speed * self.height_px * shutter_s)
        if blur_px > 1:
            padded = cv2.copyMakeBorder(sprite, 0, 0, blur_px, blur_px, cv2.BORDER_CONSTANT)
            sprite = cv2.blur(padded, (blur_px, 1))
        distance_px = self.speed * self.height_px * time_s
        x = (self.x + np.cos(self.direction) * distance_px + 40) % (WIDTH_PX + 80) - 40
        y = self.y + np.sin(self.direction) * distance_px
        draw_sprite(canvas, sprite, x - sprite.shape[1] / 2, y - sprite.shape[0] / 2)

    def _create_sprite(self, time_s):
        """Returns an image of this car, or of this person in the walking pose at `time_s`, with a premultiplied grey
        channel and an alpha channel.
        """
        rng = np.random.default_rng([2, self.seed])
        unit = round(self.height_px) * SUPERSAMPLING
        sprite = np.zeros((unit, unit * (3 if self.is_car else 1), 2), np.float32)

        def choose_dark_or_bright_level():
            """Returns a random grey level: with equal probability, from 20 to 90 or from 150 to 230."""
            return rng.choice([rng.uniform(20, 90), rng.uniform(150, 230)])

        top_level = choose_dark_or_bright_level()
        bottom_level = choose_dark_or_bright_level()

        def draw_line(start, end, thickness, level):
            """Draws an opaque line of grey `level` on the sprite. `start`, `end` and `thickness` are in subject
            heights.
            """
            points = [(round(x * unit), round(y * unit)) for x, y in (start, end)]
            cv2.line(sprite, *points, (level, 1), round(thickness * unit))

        if self.is_car:
            draw_line((1.1, 0.25), (1.9, 0.25), 0.5, top_level)
            draw_line((1.0, 0.22), (2.0, 0.22), 0.2, 30)
            draw_line((0.4, 0.6), (2.6, 0.6), 0.45, top_level)
            for wheel_x in (0.7, 2.3):
                draw_line((wheel_x, 0.82), (wheel_x, 0.82), 0.36, 15)
        else:
            stride = 0.18 * np.sin(2 * np.pi * min(self.speed, 1.5) * time_s + self.seed)
            for side in (-1, 1):
                draw_line((0.5 + 0.05 * side, 0.52), (0.5 + side * (0.05 + stride), 0.95), 0.1, bottom_level)
            draw_line((0.5, 0.27), (0.5, 0.45), 0.26, top_level)
            draw_line((0.52, 0.22), (0.52 + stride / 2, 0.5), 0.06, 0.7 * top_level)
            draw_line((0.5, 0.07), (0.5, 0.08), 0.13, rng.uniform(30, 80))
        return cv2.resize(sprite, None, fx=1 / SUPERSAMPLING, fy=1 / SUPERSAMPLING, interpolation=cv2.INTER_AREA)


def create_movers(count, speed, height_px=60, seed=0, *, is_car=False):
    """Returns `count` subjects with the same `speed`. Those nearer to the camera are lower in the frame and larger."""
    rng = np.random.default_rng([3, seed])
    movers = []
    for index, depth in enumerate(np.sort(rng.uniform(-1, 1, count))):
        y = HEIGHT_PX / 2 + depth * (HEIGHT_PX - 1.3 * height_px) / 2.4
        direction = rng.choice([0, np.pi]) + rng.uniform(-0.3, 0.3) * (speed < 0.2)
        size_px = height_px * (1 + 0.25 * depth)
        movers.append(Mover(rng.uniform(0, WIDTH_PX), y, size_px, speed, direction, 100 * seed + index, is_car))
    return movers


@dataclass
class MovingScene:
    """A static background with moving subjects, an optional disturbance, and sensor noise."""

    movers: list = field(default_factory=list)
    disturbance: object = None
    """A function `(canvas, time_s, rng)` that modifies the canvas in place, such as `draw_rain`."""
    noise_level: float = 2.0
    shutter_s: float = 0.0
    seed: int = 0

    def __post_init__(self):
        """Creates the scene's background image and its random generator from `seed`."""
        self.background = create_background(self.seed)
        self.rng = np.random.default_rng([4, self.seed])

    def render_image(self, time_s):
        """Returns the scene at `time_s`, as an 8-bit BGR image."""
        canvas = self.background.copy()
        for mover in self.movers:
            mover.draw(canvas, time_s, self.shutter_s)
        if self.disturbance:
            self.disturbance(canvas, time_s, self.rng)
        canvas += self.noise_level * self.rng.standard_normal(canvas.shape, np.float32)
        return cv2.cvtColor(np.clip(canvas, 0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)

    def capture_burst(self, start_s):
        """Returns a downscaled `TimedFrame` for each offset in `BURST_TIMES_S` from `start_s`."""
        return [TimedFrame(reduce_image(self.render_image(start_s + time_s)), time_s) for time_s in BURST_TIMES_S]


def draw_rain(canvas, _time_s, rng):
    """Draws 150 bright streaks at new random positions in each frame."""
    for x, y in rng.integers(0, (WIDTH_PX, HEIGHT_PX), (150, 2)).tolist():
        cv2.line(canvas, (x, y), (x + 4, y + 25), 200)


def draw_insects(canvas, time_s, _rng):
    """Draws four bright discs that follow fast, curved paths."""
    for index in range(4):
        x = 240 + 150 * np.sin((1.3 + index) * time_s + index) + 40 * np.sin(9 * time_s + index)
        y = 135 + 80 * np.cos((2.1 + index) * time_s) + 30 * np.sin(11 * time_s)
        cv2.circle(canvas, (round(x), round(y)), 3 + 3 * index, 250, cv2.FILLED)


def draw_foliage(canvas, time_s, _rng):
    """Fills the top left corner with a texture that oscillates like leaves in wind."""
    leaves = 90 + create_texture(np.random.default_rng(5), 160, 220, 2, 35)
    y, x = np.mgrid[:160, :220].astype(np.float32)
    sway = 3 * np.sin(1.9 * time_s + x / 70) + np.sin(5.3 * time_s + y / 25 + x / 30)
    canvas[:160, :220] = cv2.remap(leaves, x + sway, y + sway / 3, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def draw_headlight_beam(canvas, time_s, _rng):
    """Darkens the canvas, except for a bright ellipse that moves to the right."""
    y, x = np.ogrid[:HEIGHT_PX, :WIDTH_PX]
    distance = np.hypot((x - 70 * time_s % WIDTH_PX) / 60, (y - 180) / 30)
    canvas *= 0.5 + 0.8 * np.exp(-(distance**4))


def draw_flicker(canvas, time_s, _rng):
    """Modulates the brightness in horizontal bands that scroll, as mains flicker does with a rolling shutter."""
    canvas *= 1 + 0.2 * np.sin(np.arange(HEIGHT_PX)[:, None] / 9 + 3 * time_s)


def draw_light_change(canvas, time_s, _rng):
    """Varies the brightness sinusoidally over time, with a larger amplitude on the right."""
    canvas *= 1 + 0.5 * np.sin(time_s) * np.linspace(0.3, 1, WIDTH_PX)
