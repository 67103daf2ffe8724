"""Copies the docstrings of models' fields into the OpenAPI document.

pydantic's `use_attribute_docstrings` would read every model's source at import, which is a fifth of
the server's start-up time. This runs only when the document is requested. A model of query
parameters is no component of the document, so its fields have a `description` instead.
"""

import ast
import inspect
import sys
from collections import defaultdict
from dataclasses import is_dataclass
from functools import cache
from itertools import pairwise
from types import ModuleType
from typing import Any

from pydantic import BaseModel

_PACKAGES = ("ppo_server", "ppo_core", "pposcope")


def add_field_descriptions(document: dict[str, Any]) -> None:
    """Gives each property of the document's component schemas its field's docstring, if any."""
    models_by_name = defaultdict(list)
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] in _PACKAGES:
            for model in vars(module).values():
                is_model = isinstance(model, type) and (
                    is_dataclass(model) or BaseModel in model.__mro__
                )
                if is_model and model.__module__ == module_name:
                    models_by_name[model.__name__].append(model)
    for schema in document["components"]["schemas"].values():
        properties = schema.get("properties", {})
        for model in models_by_name[schema.get("title")]:
            docstrings = _collect_field_docstrings(model)
            if not properties.keys() <= docstrings.keys():  # Another class with the same name.
                continue
            for name, field_schema in properties.items():
                if docstrings[name]:
                    field_schema.setdefault("description", docstrings[name])


def _collect_field_docstrings(model: type) -> dict[str, str]:
    """Returns the docstring of each field, inherited ones too; empty for a field without one."""
    docstrings = {}
    for base in reversed(model.__mro__):
        if base.__module__.partition(".")[0] not in _PACKAGES:
            continue
        statements = _parse_classes(sys.modules[base.__module__]).get(base.__name__, [])
        for pair in pairwise([*statements, None]):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = inspect.cleandoc(text)
                case ((ast.AnnAssign(ast.Name(name)) | ast.FunctionDef(name)), _):
                    docstrings[name] = ""
    return docstrings


@cache
def _parse_classes(module: ModuleType) -> dict[str, list[ast.stmt]]:
    """Returns the body of each top-level class, by name."""
    statements = ast.parse(inspect.getsource(module)).body
    return {node.name: node.body for node in statements if isinstance(node, ast.ClassDef)}
