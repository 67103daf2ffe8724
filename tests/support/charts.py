"""Reading what the page's charts were given to draw."""

import numpy as np

# A streaming or large figure is painted on a canvas. A busy chart still waits for Plotly.
PLOT = """label => {
    const element = document.querySelector(`.plot[aria-label='${label}']`);
    if (element?.ariaBusy) return null;
    return element?.paintedFigure ?? element?.querySelector(".js-plotly-plot");
}"""


def wait_for_chart(page, label, condition="true"):
    """A chart's traces and layout, once the JavaScript condition on `data` and `layout` holds."""
    drawn = f"""label => {{
        const {{ data, layout }} = ({PLOT})(label) ?? {{}};
        return data && ({condition}) && {{ data, layout }};
    }}"""
    return page.wait_for_function(drawn, arg=label).json_value()


def wait_for_chart_at(page, label, update):
    return wait_for_chart(page, label, f"layout.meta.update === {update}")


def find_by_name(items, name):
    return next((item for item in items if item.get("name") == name), None)


def get_bars(trace):
    """The left edges, right edges and heights of a histogram's bars, from their outline."""
    x, y = (np.array(trace[axis], float) for axis in "xy")
    tops = (x[1:] > x[:-1]) & (y[1:] == y[:-1])
    return x[:-1][tops], x[1:][tops], y[:-1][tops]


def get_area(trace):
    left, right, height = get_bars(trace)
    return np.dot(right - left, height)


def get_ratio_at(format_return, position):
    """The ratio at a place on the ratio histogram's stretched axis, checked against its ticks."""
    axis = format_return["layout"]["xaxis"]
    scale = 1 / np.sinh(axis["range"][1])
    labels = [float(text.lstrip("≥")) for text in axis["ticktext"]]
    np.testing.assert_allclose(1 + scale * np.sinh(axis["tickvals"]), labels, atol=1e-9)
    return 1 + scale * np.sinh(position)
