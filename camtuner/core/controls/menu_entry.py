"""Where a camera's own web page has a control, and how it shows the value."""

from dataclasses import dataclass, field
from typing import Literal

MenuUnit = Literal[
    "level", "thousandths", "upper_limit", "fraction", "microseconds", "millisecond_range", "whole_millisecond_range"
]
"""How a page shows a value. With `thousandths` it shows a level of 250 as 0.25, and with `fraction` a time as 1/50.

An `upper_limit` is a level that is the upper end of a range.
"""


@dataclass(frozen=True)
class MenuEntry:
    """The location and the notation of one control on the camera's web page. Its fields are keys of a camera record."""

    path: str
    """The menus that lead to the field, such as `Video > Image > Exposure`."""
    field_name: str
    unit: MenuUnit = "level"
    value_labels: dict[str, str] = field(default_factory=dict)
    """The page's label for each value of a switch, if that is not Off, On or Auto."""
    requirement: str = ""
    """Sentences that say what else to select for the value to apply. A switch that is off needs nothing else."""
    mode_field_name: str = ""
    """The field that selects the exposure mode, if shutter values can name a mode."""
    has_profiles: bool = False
    """Whether the page has this field once for each profile."""
