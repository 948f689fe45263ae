"""The base class of the configuration's sections, and the type of a path in them."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
)

from camtuner.config.parsers import (
    resolve_config_path,
)

LocalPath = Annotated[Path, AfterValidator(resolve_config_path)]


class Section(BaseModel):
    """The base class of all configuration sections, which are immutable and reject unknown keys.

    The docstring below a field is that key's description in docs/reference/configuration.md, so it addresses the user.
    Run `python scripts/generate_reference.py` after changing a field.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)
