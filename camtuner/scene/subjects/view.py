"""Detects that a camera has been moved, over any length of time and any change of lighting.

`change_detection.has_view_changed` compares adjacent polls, and a false alarm there costs one search. Here it would
discard days of evidence, so a view counts as new only if it differs from a reference taken in similar lighting.
"""

import math
from enum import Enum, auto
from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from camtuner.scene.subjects.frames import GAIN_OFFSET_LEVEL, Levels

GRID_SIZE = (32, 18)
CELL_SIZE_PX = 4
ORIENTATION_COUNT = 2 * GRID_SIZE[0] * GRID_SIZE[1]
SAME_VIEW_SIMILARITY = 0.3
"""The minimum similarity of two images of the same view.

Unrelated views correlate at about 0, and one view with a crowd in it at over 0.4.
"""
STABLE_VIEW_SIMILARITY = 0.5
"""The similarity that a candidate view must keep from poll to poll.

Noise, a panning camera and a passing lorry do not reach it for long.
"""
CONFIRMATION_S = 30.0
CONFIRMATION_POLL_COUNT = 5
MAX_LIGHTING_RATIO = 1.6
"""The maximum ratio of the mean level, and of the edge strength, between two images in similar lighting."""
MAX_REFERENCE_COUNT = 8
UPDATE_RATE = 0.1
"""The weight of a matching view in its reference, so that references adapt to parked cars, shadows and snow."""


class ViewDescriptor(BaseModel):
    """Identifies a view by the direction of the edges in each grid cell, whatever their contrast or polarity."""

    model_config = ConfigDict(allow_inf_nan=False)

    orientations: Annotated[
        list[Annotated[int, Field(ge=-1000, le=1000)]],
        Field(min_length=ORIENTATION_COUNT, max_length=ORIENTATION_COUNT),
    ]
    level: float = Field(gt=0)
    edge_strength: float = Field(gt=0)
    is_monochrome: bool | None
    is_verified: bool = True
    """False if it was stored in new lighting without matching any reference, so the camera may have moved before."""

    @classmethod
    def measure(cls, levels: Levels, is_monochrome: bool | None) -> "ViewDescriptor":
        """Returns the `ViewDescriptor` of the reduced grey frame `levels`: the edge orientation in each grid cell, the
        mean level and the edge strength.
        """
        size = (GRID_SIZE[0] * CELL_SIZE_PX, GRID_SIZE[1] * CELL_SIZE_PX)
        small = cv2.resize(levels, size, interpolation=cv2.INTER_AREA).astype(np.float32) + GAIN_OFFSET_LEVEL
        dy, dx = np.gradient(np.log(small))
        tensors = np.dstack([dx**2 - dy**2, 2 * dx * dy, dx**2 + dy**2])
        cells = cv2.resize(tensors, GRID_SIZE, interpolation=cv2.INTER_AREA)
        energies = cells[..., 2:]
        orientations = cells[..., :2] / (energies + np.median(energies) + 1e-6)
        # A row's mean is removed because a pan leaves the horizon, and most kerbs, where they were.
        orientations -= orientations.mean(1, keepdims=True)
        return cls(
            orientations=np.round(100 * orientations).astype(int).ravel().tolist(),
            level=float(small.mean()),
            edge_strength=float(np.sqrt(energies).mean()) + 1e-4,
            is_monochrome=is_monochrome,
        )

    def measure_similarity(self, other: "ViewDescriptor") -> float:
        """Returns the cosine similarity of the two views' edge orientations, from -1 to 1."""
        first = np.array(self.orientations, np.float32)
        second = np.array(other.orientations, np.float32)
        return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))

    def has_similar_lighting(self, other: "ViewDescriptor") -> bool:
        """Returns whether the two views' mean levels and edge strengths are each within `MAX_LIGHTING_RATIO`, and their
        `is_monochrome` is equal.
        """
        ratios = (self.level / other.level, self.edge_strength / other.edge_strength)
        is_near = all(abs(math.log(ratio)) < math.log(MAX_LIGHTING_RATIO) for ratio in ratios)
        return is_near and self.is_monochrome == other.is_monochrome


class ViewState(Enum):
    """The result of comparing a view with the stored references."""

    SAME = auto()
    REFERENCE_ADDED = auto()
    SUSPECTED_MOVE = auto()
    MOVED = auto()


class ViewMonitor:
    """Detects a movement of the camera, by comparing each view with references from several lighting conditions."""

    def __init__(self, references: list[ViewDescriptor]) -> None:
        """Keeps `references`, and updates that list in place. The most recently matched reference is last."""
        self._references = references
        self._candidate: ViewDescriptor | None = None
        self._candidate_since_s = 0.0
        self._candidate_poll_count = 0

    def add_view(self, view: ViewDescriptor, time_s: float) -> ViewState:
        """Compares `view` with the stored reference views, updates them, and returns a `ViewState`: the same view, a
        new reference added, a suspected camera movement, or a confirmed one.

        A confirmed movement replaces all references with `view`.
        """
        comparable = [reference for reference in self._references if view.has_similar_lighting(reference)]
        matches = [
            reference
            for reference in self._references
            if (reference.is_verified or view.has_similar_lighting(reference))
            and view.measure_similarity(reference) >= SAME_VIEW_SIMILARITY
        ]
        if comparable_matches := [reference for reference in matches if view.has_similar_lighting(reference)]:
            self._candidate = None
            self._update_reference(comparable_matches[-1], view)
            return ViewState.SAME

        self._track_candidate(view, time_s)
        if comparable and not matches:
            is_lasting = time_s - self._candidate_since_s >= CONFIRMATION_S
            if not (is_lasting and self._candidate_poll_count >= CONFIRMATION_POLL_COUNT):
                return ViewState.SUSPECTED_MOVE
            self._references[:] = [view]
            return ViewState.MOVED
        if self._candidate_poll_count < 2:
            return ViewState.SAME
        is_verified = not self._references or any(reference.is_verified for reference in matches)
        self._references.append(view.model_copy(update={"is_verified": is_verified}))
        del self._references[:-MAX_REFERENCE_COUNT]
        return ViewState.REFERENCE_ADDED

    def _track_candidate(self, view: ViewDescriptor, time_s: float) -> None:
        """Counts the consecutive polls that show the same unmatched view, and restarts the count if `view` differs."""
        if self._candidate is None or view.measure_similarity(self._candidate) < STABLE_VIEW_SIMILARITY:
            self._candidate = view
            self._candidate_since_s = time_s
            self._candidate_poll_count = 0
        self._candidate_poll_count += 1

    def _update_reference(self, reference: ViewDescriptor, view: ViewDescriptor) -> None:
        """Blends `view` into `reference`, and moves that reference to the end of the list."""
        blend = (1 - UPDATE_RATE) * np.array(reference.orientations) + UPDATE_RATE * np.array(view.orientations)
        reference.orientations = np.round(blend).astype(int).tolist()
        self._references.sort(key=lambda entry: entry is reference)
