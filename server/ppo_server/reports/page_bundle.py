"""Packs the report's page into one HTML file: its modules, styles, plotly.js and data."""

import re
from base64 import b64encode
from string import Template

import orjson
from pydantic import JsonValue

from ppo_server.page_files import find_plotly_bundle, read_page_file
from ppo_server.page_modules import bundle_modules, bundle_stylesheets

_ENTRY_MODULE = "report/main.js"
_ENTRY_STYLESHEET = "report/main.css"


def bundle_report(report: JsonValue) -> bytes:
    """Returns the HTML file that shows `report`."""
    resources = (
        f"<style>{bundle_stylesheets(_ENTRY_STYLESHEET)}</style>",
        f'<script type="application/json" id="report">{_encode_script_json(report)}</script>',
        f"<script>{_escape_script(find_plotly_bundle().read_text('utf-8'))}</script>",
        f'<script type="module">{_escape_script(bundle_modules(_ENTRY_MODULE))}</script>',
    )
    icon = _encode_data_url("image/svg+xml", read_page_file("icon.svg"))
    template = Template(read_page_file("report/template.html"))
    return template.substitute(icon=icon, resources="\n".join(resources)).encode()


def _escape_script(source: str) -> str:
    """These sequences would end the element early, or hide its end from the HTML parser."""
    return re.sub(r"(?i)<(?=/script|!--)", r"\\x3c", source)


def _encode_data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(text.encode()).decode()}"


def _encode_script_json(value: object) -> str:
    return orjson.dumps(value).decode().replace("<", r"\u003c")
