"""The lesson's HTML, with the LaTeX between dollar signs converted to MathML."""

import re
from functools import cache
from importlib.resources import files

from latex2mathml.converter import convert

_FORMULA = re.compile(r"(\$\$?)(.+?)\1", re.DOTALL)


@cache
def render_lesson() -> str:
    html = files("ppo_web").joinpath("learn", "lesson.html").read_text(encoding="utf-8")
    return _FORMULA.sub(lambda match: _convert_to_mathml(match[2], block=match[1] == "$$"), html)


def _convert_to_mathml(latex: str, block: bool) -> str:
    if not block:
        return convert(latex)
    # MathML never breaks a line, so whatever may wrap becomes a separate element.
    formulas = (
        "".join(convert(part, display="block") for part in formula.split(r"\allowbreak"))
        for formula in latex.split(r"\qquad")
    )
    return f'<div class="lesson-formulas"><div>{"</div><div>".join(formulas)}</div></div>'
