"""Joins the page's ES modules into one script, and its stylesheets into one, because a hundred
requests take most of a load.

Each module becomes an asynchronous function that runs on its first import. The page's modules
therefore use only named imports, `export` on declarations, and literal relative specifiers, and
have no import cycle.
"""

import posixpath
import re

from ppo_server.page_files import read_page_file

# Patterns that start with a literal scan faster than those that start with an anchor.
_STATIC_IMPORT = re.compile(r'\nimport (\{[^}]*\}) from "(\.[^"]+)";')
# A type's `import("./x.js").Name` in JSDoc is followed by a dot.
_DYNAMIC_IMPORT = re.compile(r'import\("(\.[^"]+)"\)(?!\.)')
_EXPORT = re.compile(r"\nexport ((?:(?:async )?function\*?|class|const) (\w+))")
_STYLESHEET_IMPORT = re.compile(r'@import "(\.[^"]+)";')

_LOADER = """
const instances = {};
function importModule(path) {
  const url = new URL(path, import.meta.url).href;
  instances[path] ??= definitions[path]({ url, resolve: (to) => new URL(to, url).href });
  return instances[path];
}
"""


def bundle_modules(entry_path: str) -> str:
    """Returns a module that runs `entry_path`, to be served from the page's root directory."""
    definitions: dict[str, str] = {}
    pending = [entry_path]
    while pending:
        if (path := pending.pop()) not in definitions:
            definitions[path], imported_paths = _convert_module(path)
            pending += imported_paths
    entries = "".join(f'"{path}": {definition},\n' for path, definition in definitions.items())
    return f'const definitions = {{\n{entries}}};{_LOADER}await importModule("{entry_path}");\n'


def bundle_stylesheets(entry_path: str) -> str:
    """Returns the stylesheets that `entry_path` imports, which must refer to no other file."""
    specifiers = _STYLESHEET_IMPORT.findall(read_page_file(entry_path))
    return "\n".join(read_page_file(_resolve_path(entry_path, item)) for item in specifiers)


def _resolve_path(importer_path: str, specifier: str) -> str:
    return posixpath.normpath(posixpath.join(importer_path, "..", specifier))


def _convert_module(path: str) -> tuple[str, list[str]]:
    """Returns the module as a function that returns its exports, and the paths that it imports."""
    imported_paths = []

    def format_import(specifier: str) -> str:
        imported_paths.append(_resolve_path(path, specifier))
        return f'importModule("{imported_paths[-1]}")'

    source = "\n" + read_page_file(path)
    exported_names = ", ".join(name for _, name in _EXPORT.findall(source))
    source = _EXPORT.sub(r"\n\1", source).replace("import.meta", "importMeta")
    source = _STATIC_IMPORT.sub(lambda m: f"\nconst {m[1]} = await {format_import(m[2])};", source)
    source = _DYNAMIC_IMPORT.sub(lambda m: format_import(m[1]), source)
    return f"async (importMeta) => {{{source}\nreturn {{ {exported_names} }};\n}}", imported_paths
