"""The settings of one camera, as the control loop passes them."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from camtuner.core.controls.ids import IMAGE_CONTROLS
from camtuner.core.controls.values import Value, Values


class Settings(Mapping[str, Value]):
    """A frozen mapping from control id to legal value, for image and exposure controls alike.

    Ids have no profile prefix, and values are in the camera's own units.
    """

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Value]) -> None:
        self._values = dict(values)

    def __getitem__(self, name: str) -> Value:
        """Returns the value of the control `name`. Raises `KeyError` if these settings lack it."""
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        """Returns an iterator over the control ids."""
        return iter(self._values)

    def __len__(self) -> int:
        """Returns the number of controls."""
        return len(self._values)

    def __hash__(self) -> int:
        """Returns a hash of the control ids and their values, whatever their order."""
        return hash(frozenset(self._values.items()))

    def __or__(self, changes: Mapping[str, Value]) -> "Settings":
        """Returns new `Settings` with these values, overridden by those in `changes`."""
        return Settings({**self._values, **changes})

    def __repr__(self) -> str:
        """Returns text such as `Settings({'brightness': 50})`."""
        return f"Settings({self._values})"

    @property
    def image_values(self) -> Values:
        """The values of the image controls."""
        return {name: value for name, value in self._values.items() if name in IMAGE_CONTROLS}

    @property
    def exposure_values(self) -> Values:
        """The values of the exposure controls: all except brightness, contrast, colour and sharpness."""
        return {name: value for name, value in self._values.items() if name not in IMAGE_CONTROLS}

    def get_changes(self, base: Mapping[str, Value]) -> Values:
        """Returns the values that differ from those in `base`."""
        return {name: value for name, value in self._values.items() if value != base.get(name)}

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Returns the Pydantic schema that validates `Settings` from a dictionary, and serialises them as one."""
        serialization = core_schema.plain_serializer_function_ser_schema(dict)
        return core_schema.no_info_after_validator_function(
            cls, handler.generate_schema(Values), serialization=serialization
        )
