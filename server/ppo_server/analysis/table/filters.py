"""The filter of the runs table: conditions such as `success_rate > 0.8`, and search words."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

from ppo_core.errors import Problem, SettingsError, format_suggestion
from ppo_core.spec.journal import ENV_KWARGS_PREFIX
from ppo_core.spec.metrics import METRICS
from ppo_server.analysis.metric_catalog import describe_metric
from ppo_server.analysis.table.columns import Column
from ppo_server.analysis.table.rows import RunRow
from ppo_server.runs.naming import format_value
from ppo_server.schemas.run_table import CellValue
from ppo_server.schemas.runs import Status

_QUOTED = r""""[^"]*"|'[^']*'|“[^”]*”"""
_OPERATOR = r"!=|!~|<=|>=|==|[=<>~≠≤≥]"
_VALUE = rf"""{_QUOTED}|\[[^\]]*\]|(?:[^\s,|"“=<>]|,(?=[^\s,|"“=<>~!]++(?!\s*[=<>~!])))+"""
_TERM = re.compile(
    rf"""[\s,]*(?P<key>{_QUOTED}|[^\s,"“=<>~!≠≤≥]+)"""
    rf"(?:\s*(?P<operator>{_OPERATOR})\s*(?P<values>(?:{_VALUE})(?:\s*\|\s*(?:{_VALUE}))*)?)?[\s,]*"
)
_OPERATOR_ALIASES = {"==": "=", "≠": "!=", "≤": "<=", "≥": ">="}
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_STATUSES = get_args(Status)
_NULL_SPELLINGS = {"none", "null", "off"}
_EXAMPLE = "Write conditions such as success_rate > 0.8 or status = failed|stopped."


@dataclass(frozen=True)
class Operand:
    text: str
    """In lower case."""
    number: float | None


@dataclass(frozen=True)
class Condition:
    column: Column
    operator: str
    operands: list[Operand]
    """Alternatives. An ordering has exactly one."""

    def matches_row(self, row: RunRow) -> bool:
        return self.matches_value(self.column.get_value(row), self.column.get_text(row))

    def matches_value(self, value: CellValue, text: str | None = None) -> bool:
        """A list matches if an item does. `text` is another spelling of `value`."""
        items: list[CellValue] = [*value] if isinstance(value, list) else [value]
        items = items or [None]
        if text is not None:
            items.append(text)
        is_match = any(self._compare(item, operand) for item in items for operand in self.operands)
        return is_match != self.operator.startswith("!")

    def _compare(self, value: CellValue, operand: Operand) -> bool:
        compare: Callable[[Any, Any], bool] = _ORDERINGS.get(self.operator, operator.eq)
        if self.operator.endswith("~"):
            return value is not None and operand.text in format_value(value).casefold()
        if self.column.key == "created":
            return compare(str(value)[: len(operand.text)], operand.text)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return operand.number is not None and compare(value, operand.number)
        if self.operator in _ORDERINGS:
            return False
        if value is None:
            return operand.text in _NULL_SPELLINGS
        text = format_value(value).casefold()
        if text.startswith("["):
            return text.replace(" ", "") == operand.text.replace(" ", "")
        return text == operand.text


@dataclass(frozen=True)
class RunFilter:
    conditions: list[Condition]
    words: list[str]
    """Each must occur in the name, the environment, the notes or a tag."""

    def matches_words(self, row: RunRow) -> bool:
        run = row.run
        text = " ".join([run.name, run.env or "", run.notes, *run.tags]).casefold()
        return all(word in text for word in self.words)


def parse_filter(text: str, columns: Mapping[str, Column]) -> RunFilter:
    """Parses terms that are separated by spaces, commas or `and`.

    Args:
        text: As typed.
        columns: Those that a condition may name, by key.

    Raises:
        SettingsError: A term is malformed, or names no column.
    """
    conditions, words, position = [], [], 0
    text = text.strip(" ,\t\r\n\xa0")
    while position < len(text):
        if not (term := _TERM.match(text, position)):
            raise _create_error(f"cannot be read from {text[position:][:40]!r}. {_EXAMPLE}")
        position, key = term.end(), _unquote(term["key"])
        if term["operator"]:
            comparison = _OPERATOR_ALIASES.get(term["operator"], term["operator"])
            conditions.append(
                _parse_condition(_find_column(key, columns), comparison, term["values"])
            )
        elif term["key"].lower() in ("or", "not", "||"):
            raise _create_error(f"has no {key!r}. Use | between values, and != to exclude them.")
        elif term["key"].lower() not in ("and", "&&"):
            words.append(key.casefold())
    return RunFilter(conditions, words)


def _find_column(key: str, columns: Mapping[str, Column]) -> Column:
    for candidate in (
        key,
        key.lower(),
        ENV_KWARGS_PREFIX + key,
        key.lower().removesuffix("s"),
        f"episode_{key.lower()}",
    ):
        if candidate in columns:
            return columns[candidate]
    suggestion = format_suggestion(key, columns)
    raise _create_error(f"names {key[:100]!r}, which is not a column of these runs.{suggestion}")


def _parse_condition(column: Column, comparison: str, values: str | None) -> Condition:
    start = f"{column.key} {comparison}"
    if not values:
        raise _create_error(f"needs a value after {start!r}.")
    texts = re.findall(_VALUE, values)
    if any("," in text and text[0] != "[" and text == _unquote(text) for text in texts):
        raise _create_error(
            f"cannot read the comma in {values[:40]!r}. Use | between values. Write decimals"
            " with a point, and thousands without a separator."
        )
    operands = [Operand(_unquote(text).casefold(), _parse_number(text)) for text in texts]
    if comparison in _ORDERINGS and len(operands) > 1:
        raise _create_error(f"takes one value after {start!r}; got {values[:40]!r}.")
    if column.key == "created":
        try:
            operands = [
                Operand(date.fromisoformat(item.text).isoformat(), None) for item in operands
            ]
        except ValueError:
            raise _create_error(f"needs a date as YYYY-MM-DD after {start!r}.") from None
    elif comparison in _ORDERINGS and operands[0].number is None:
        raise _create_error(f"needs a number after {start!r}; got {values[:40]!r}.")
    if not comparison.endswith("~"):
        for operand in operands:
            _check_operand(column, operand)
    return Condition(column, comparison, operands)


def _check_operand(column: Column, operand: Operand) -> None:
    """Rejects a value that the column cannot hold, which would silently match nothing."""
    if column.key == "status" and operand.text not in _STATUSES:
        raise _create_error(
            f"has the unknown status {operand.text[:40]!r}. Use one of {', '.join(_STATUSES)}."
        )
    is_rate = (
        column.kind == "metric" and column.name in METRICS and describe_metric(column.name).is_rate
    )
    if is_rate and (operand.number or 0) > 1:
        raise _create_error(
            f"needs a fraction for {column.key}, such as 0.8 or 80%; got {operand.text[:40]!r}."
        )


def _parse_number(text: str) -> float | None:
    """Accepts `80%`, `50k` and `1M`, as the table shows them."""
    digits, exponent = text[:-1], {"%": "e-2", "k": "e3", "M": "e6"}.get(text[-1])
    try:
        number = float((digits + exponent if exponent else text).replace("\u2212", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _unquote(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _create_error(message: str) -> SettingsError:
    return SettingsError(Problem("filter", message))
