"""The classes of lighting that configuration, status and metrics name."""

from typing import Literal

Condition = Literal["night", "fog", "glare", "backlight", "normal"]


def format_condition(condition: Condition) -> str:
    """Returns the name of `condition` for use in a sentence."""
    return "normal light" if condition == "normal" else condition


def format_condition_phrase(condition: Condition) -> str:
    """Returns `condition` with its preposition, such as "at night" or "in fog"."""
    preposition = "at" if condition == "night" else "in"
    return f"{preposition} {format_condition(condition)}"
