"""A report as one page that needs nothing else."""

from base64 import b64encode
from html import escape
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context

from tabaudit.arrays import Json
from tabaudit.reporting import plots, wording
from tabaudit.stats.utility import headline


def _image(name: str, summary: Json) -> str:
    svg = BytesIO()
    with rc_context({"svg.hashsalt": "tabaudit", "font.size": 10, "text.usetex": False}):
        plots.standalone(name, summary).savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()


def _with_code(text: str) -> Markup:
    parts = [
        Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in enumerate(text.split("`"))
    ]
    return Markup().join(parts)


def page(summary: Json) -> str:
    pages = Environment(
        loader=PackageLoader("tabaudit.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {"say": wording, "image": _image, "headline": headline}
    pages.filters |= {"number": wording.number, "with_code": _with_code}
    name = {"audit": "audit", "defend": "audit", "sweep": "sweep"}.get(summary["kind"], "probe")
    return pages.get_template(f"{name}.html").render(
        report=summary, audit=summary.get("after", summary)
    )


def framed(summary: Json) -> str:
    """In a frame, so that the page's style and the notebook's leave each other alone."""
    style = "width:100%;height:760px;border:1px solid #d5d9de;resize:vertical"
    source = escape(page(summary))
    return f'<iframe title="tabaudit report" sandbox style="{style}" srcdoc="{source}"></iframe>'
