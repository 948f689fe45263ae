"""Rewords messages for the page and for Home Assistant, which have controls in place of some terminal commands."""

import re

BUTTON_COMMAND = r"`camtuner (resume|restore|pause|unlock|keep)(?: [A-Za-z]+)?`"
"""A command that has a button on the page. With an option, such as `restore --at`, it has none, and does not match."""


def replace_commands_with_buttons(message: str) -> str:
    """Returns `message` with each command that has a button on the page replaced by that button's name."""
    message = re.sub(rf"\buntil {BUTTON_COMMAND}", r"until you \1", message)
    message = re.sub(rf"\bRun (?={BUTTON_COMMAND})", "Press ", message)
    message = re.sub(rf"\brun (?={BUTTON_COMMAND})", "press ", message)
    message = message.replace("`camtuner keep`", "Keep (under More)")
    return re.sub(BUTTON_COMMAND, lambda match: match[1].capitalize(), message)


def replace_resume_with_switch(message: str) -> str:
    """Returns a paused camera's `message` with `camtuner resume` replaced by Home Assistant's Pause switch.

    Home Assistant has no entity for `keep` or `unlock`, so those remain commands.
    """
    message = message.replace("until `camtuner resume`", "until you turn Pause off")
    message = message.replace("Run `camtuner resume`", "Turn Pause off")
    message = message.replace("run `camtuner resume`", "turn Pause off")
    return message.replace("`camtuner resume`", "Turning Pause off")
