"""Type checks for stored documents, so that damage is found when they are loaded."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

ValueT = TypeVar("ValueT")


def validate_as(value_type: type[ValueT], value: object) -> ValueT:
    """Returns `value` as a `value_type`; a dataclass is built from a dict. Raises ValueError."""
    result: ValueT = _get_adapter(value_type).validate_python(value)  # type: ignore[arg-type]
    return result


@cache
def _get_adapter(value_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(value_type)
