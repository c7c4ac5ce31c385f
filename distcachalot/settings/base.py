"""The base class of all settings: validation, overrides, serialization and documentation."""

import inspect
import json
import textwrap
from collections.abc import Iterable
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from distcachalot.errors import InputError

PositiveCount = Annotated[int, Field(ge=1)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0)]

_DESCRIPTION_WIDTH_CHARACTERS = 92  # characters, so that an indented docstring fits the line length


class Settings(BaseModel):
    """Immutable settings that raise `InputError` for an unknown name or an invalid value."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        ser_json_inf_nan="strings",
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            details = error.errors()
            unknown_name_messages = [
                self.describe_unknown_name(str(detail["loc"][0]))
                for detail in details
                if detail["type"] == "extra_forbidden"
            ]
            raise InputError(" ".join(unknown_name_messages) or _format_error(details[0])) from None

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        parameters = cls.format_parameters(cls.model_fields)
        cls.__doc__ = (
            f"{inspect.cleandoc(cls.__doc__ or '')}\n\nParameters\n----------\n{parameters}"
        )

    @classmethod
    def format_parameters(cls, names: Iterable[str]) -> str:
        """Return the numpydoc entries of the settings `names`."""
        lines = []
        for name in names:
            field = cls.model_fields[name]
            heading = f"{name} : {format_type(field.annotation)}, default {field.default!r}"
            if len(heading) > _DESCRIPTION_WIDTH_CHARACTERS:
                heading = f"{name} : {format_type(field.annotation)}"
            lines.append(heading)
            description = textwrap.fill(field.description or "", _DESCRIPTION_WIDTH_CHARACTERS)
            lines.append(textwrap.indent(description, "    "))
        return "\n".join(lines)

    @classmethod
    def describe_unknown_name(cls, name: str) -> str:
        matches = get_close_matches(name, cls.model_fields, 1)
        suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
        return f"Unknown setting {name!r}.{suggestion}"

    @classmethod
    def from_overrides(cls, settings: Self | None, **overrides: Any) -> Self:
        """Return `settings`, or else the defaults, with the values in `overrides`."""
        return (settings or cls()).with_overrides(**overrides)

    def with_overrides(self, **overrides: Any) -> Self:
        return type(self)(**self.model_dump(exclude_unset=True) | overrides)

    def to_json(self, group: type["Settings"] | None = None) -> dict[str, Any]:
        """Return the settings that the base class `group` declares, or all, as JSON values."""
        names = set((group or type(self)).model_fields)
        return json.loads(self.model_dump_json(include=names))


def format_type(annotation: Any) -> str:
    """Return the numpydoc description of a setting's type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return format_type(arguments[0])
    if origin in (Union, UnionType):
        return " or ".join(map(format_type, arguments))
    if origin is Literal:
        return "{" + ", ".join(map(repr, arguments)) + "}"
    if origin is tuple:
        return f"sequence of {format_type(arguments[0])}"
    return "None" if annotation is NoneType else annotation.__name__


def _format_error(detail: ErrorDetails) -> str:
    reason = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "value_error":  # the validators write complete messages
        return reason
    name, value = detail["loc"][0], detail["input"]
    return (
        f"`{name}` must{reason.partition(' should')[2] or f' be valid: {reason}'}; got {value!r}."
    )
