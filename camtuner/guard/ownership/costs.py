"""The cost of each event that can explain a reading. A rarer event costs more, as in a negative log-likelihood.

Only differences matter, relative to `PLAUSIBLE_COST_MARGIN` (5). They are chosen to give these results:

- One tuned control changes while others stay tuned: an edit.
- All tuned controls change at once: an edit or a profile switch, which is reported.
- One tuned value returns, with no other evidence: ambiguous, however often it does so.
- Several tuned values return together, or one returns with the infrared mode or the signature: a switch.
"""

from collections import Counter
from enum import Enum, auto


class Cause(Enum):
    """Why a control has the value that was read."""

    UNCHANGED = auto()
    WRITTEN = auto()
    """A pending write arrived, entirely or in part."""
    IGNORED = auto()
    """An acknowledged write has not arrived."""
    ROUNDED = auto()
    """The camera stored a value next to the written one."""
    CLAMPED = auto()
    """The camera stored a value between the old and the written one."""
    UNCLAMPED = auto()
    """The camera stored exactly a written value that it was previously thought to clamp."""
    LATE = auto()
    """A write arrived after its deadline."""
    RESET = auto()
    """The camera reset a control that a write omitted."""
    COUPLED = auto()
    """The camera changed the control as a side effect of a write of an exposure control, or of a reset."""
    ROLLED_BACK = auto()
    """The camera lost the latest write in a restart."""
    MISDIRECTED = auto()
    """A write arrived after a profile switch."""
    OVERWRITTEN = auto()
    """A misdirected write reset the control, or sent a whole settings document with the other profile's value."""
    SHARED = auto()
    """The control kept its value over a switch, because all profiles share it."""
    DISCOVERED = auto()
    """The control was read for the first time in this profile."""
    EDITED = auto()
    """Somebody else set the value."""


EXPECTED_CAUSES = {Cause.UNCHANGED, Cause.WRITTEN, Cause.DISCOVERED}
"""The causes that occur in normal operation, and so have no cost."""

EVENT_COSTS = {
    Cause.IGNORED: (3, 0),
    Cause.ROUNDED: (1, 0),
    Cause.CLAMPED: (3, 0),
    Cause.UNCLAMPED: (10, 0),
    Cause.LATE: (8, 4),
    Cause.RESET: (3, 0),
    Cause.COUPLED: (8, 4),
    Cause.ROLLED_BACK: (4, 0),
    Cause.MISDIRECTED: (4, 0),
    Cause.OVERWRITTEN: (2, 0),
    Cause.SHARED: (2, 0),
    Cause.EDITED: (6, 4),
}
"""For each cause, the cost of the first control that it explains in a reading, and of each further control."""

SWITCH_COST = 3
"""The cost of a switch to a known profile.

A switch between profiles that read alike has no cost, because the readings favour neither of them as the active one.
"""
NEW_PROFILE_COST = 10
"""The cost of a switch to a second profile that has never been read."""
EXTRA_PROFILE_COST = 4
"""The cost that is added to `NEW_PROFILE_COST` for a third or later profile."""
COINCIDENCE_COST = 4
"""The cost of assuming that somebody else chose a value that camtuner also wrote.

It is charged once for an edit, and once for each such control that is read for the first time in a profile.
"""
RETAINED_EDIT_COST = 3
"""The relative cost up to which isolated edits can raise a history, against one that assumes an additional profile."""
LIGHTING_MISMATCH_COST = 5
"""The cost of a switch to a profile that was last seen in the other infrared mode, charged once per profile."""
UNEXPLAINED_LIGHTING_COST = 15
"""The cost of assuming that the settings and the infrared mode changed together without a profile switch."""
UNWATCHED_LIGHTING_COST = 2
"""Replaces `UNEXPLAINED_LIGHTING_COST` after a gap in the frames, when the two changes may be hours apart."""
MISSING_SWITCH_COST = 7
"""The cost of assuming no switch when, soon after a write, the infrared mode became an inactive profile's."""
MISSING_RESET_COST = 10
"""The cost of a reading with no reset, from a camera that was thought to reset the controls that a write omits."""


def calculate_event_cost(cause_counts: Counter[Cause]) -> int:
    """Returns the total cost of one reading's causes. `cause_counts` gives the number of controls with each."""
    total_cost = 0
    for cause, control_count in cause_counts.items():
        if control_count and cause in EVENT_COSTS:
            first_cost, further_cost = EVENT_COSTS[cause]
            total_cost += first_cost + further_cost * (control_count - 1)
    return total_cost
