"""Pydantic's errors as problems in plain words. A number's problem states its field's range."""

import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ppo_core.errors import Problem, SettingsError

_PROBLEM_CODES = {
    "missing": "missing",
    "extra_forbidden": "unknown_field",
    "too_long": "limit_exceeded",
    "string_too_long": "limit_exceeded",
    **dict.fromkeys(("greater_than_equal", "less_than", "less_than_equal"), "out_of_range"),
}
"""By pydantic's error type."""
_NUMBER_NOUNS = {"integer": "a whole number", "number": "a number"}
_BOUND_PHRASES = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}

Schema = dict[str, Any]


def convert_errors(
    details: Iterable[dict[str, Any]], operation: Schema, openapi: Schema
) -> list[Problem]:
    """Returns one problem for each invalid field.

    Args:
        details: From `RequestValidationError.errors`.
        operation: The route's entry in `openapi`, which declares its fields' ranges.
        openapi: The whole document, for resolving references.
    """
    problems: list[Problem] = []
    for detail in details:
        cause = detail.get("ctx", {}).get("error")
        if isinstance(cause, SettingsError):
            problems += cause.problems
            continue
        location, *path = detail["loc"]
        message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        is_about_value = detail["type"] not in ("missing", "value_error", "json_invalid")
        root = _get_root_schema(operation, location)
        if is_about_value and (number := _describe_number(root, path, openapi)):
            path, description = number
            value = "nothing" if detail["input"] in (None, "") else reprlib.repr(detail["input"])
            message = f"must be {description}; got {value}."
        field = ".".join(map(str, path)) if path and detail["type"] != "json_invalid" else location
        problem = Problem(field[:200], message, _PROBLEM_CODES.get(detail["type"], "invalid"))
        # A union reports one error for each of its members.
        if not problems or (problems[-1].field, problems[-1].message) != (problem.field, message):
            problems.append(problem)
    return problems


def _get_root_schema(operation: Schema, location: str) -> Schema:
    if location == "body" and "requestBody" in operation:
        return dict(operation["requestBody"]["content"]["application/json"]["schema"])
    return {
        "properties": {item["name"]: item["schema"] for item in operation.get("parameters", ())}
    }


def _iterate_alternatives(schema: Schema, openapi: Schema) -> Iterator[Schema]:
    if reference := schema.get("$ref"):
        schema = openapi["components"]["schemas"][reference.rpartition("/")[2]]
    if "anyOf" not in schema:
        yield schema
    for member in schema.get("anyOf", ()):
        yield from _iterate_alternatives(member, openapi)


def _describe_number(
    schema: Schema, path: Sequence[str | int], openapi: Schema, depth: int = 0
) -> tuple[Sequence[str | int], str] | None:
    """Returns the path of the numeric field that `path` leads to, and its allowed values."""
    alternatives = list(_iterate_alternatives(schema, openapi))
    numbers = [item for item in alternatives if item.get("type") in _NUMBER_NOUNS]
    if numbers and all(item in numbers or _is_keyword(item) for item in alternatives):
        keywords = [item["const"] for item in alternatives if "const" in item]
        return path[:depth], ", or ".join([_describe_range(numbers[0]), *keywords])
    for item in alternatives if depth < len(path) else ():
        key = path[depth]
        child = item.get("items") if isinstance(key, int) else item.get("properties", {}).get(key)
        if child:
            return _describe_number(child, path, openapi, depth + 1)
    return None


def _is_keyword(schema: Schema) -> bool:
    return "const" in schema or schema.get("type") == "null"


def _describe_range(schema: Schema) -> str:
    noun = _NUMBER_NOUNS[schema["type"]]
    bounds = {key: f"{schema[key]:.15g}" for key in _BOUND_PHRASES if key in schema}
    if bounds.keys() == {"minimum", "maximum"}:
        return f"{noun} from {bounds['minimum']} to {bounds['maximum']}"
    limits = " and ".join(f"{_BOUND_PHRASES[key]} {bound}" for key, bound in bounds.items())
    return f"{noun} that is {limits}" if limits else noun
