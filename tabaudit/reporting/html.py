"""A report as one page that needs nothing else."""

from base64 import b64encode
from html import escape
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import rc_context

from tabaudit.reporting import defend_text, exposure_text, plots, wording
from tabaudit.results.files import AnyResult, audit_in
from tabaudit.results.probes import ProbeResult


def page(result: AnyResult) -> str:
    pages = Environment(
        loader=PackageLoader("tabaudit.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {
        "say": wording,
        "defend": defend_text,
        "exposed": exposure_text,
        "image": _image,
    }
    pages.filters |= {"number": wording.number, "with_code": _with_code}
    name = "probe" if isinstance(result, ProbeResult) else result.kind
    return pages.get_template(f"{name}.html").render(report=result, audit=audit_in(result))


def framed(result: AnyResult) -> str:
    """In a frame, so that the page's style and the notebook's leave each other alone."""
    style = "width:100%;height:760px;border:1px solid #d5d9de;resize:vertical"
    source = escape(page(result))
    return f'<iframe title="tabaudit report" sandbox style="{style}" srcdoc="{source}"></iframe>'


def _image(name: str, result: AnyResult) -> str:
    svg = BytesIO()
    with rc_context({"svg.hashsalt": "tabaudit", "font.size": 10, "text.usetex": False}):
        plots.standalone(name, result).savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()


def _with_code(text: str) -> Markup:
    """What stands between backticks becomes code."""
    parts: list[str] = text.split("`")
    parts[1::2] = [Markup("<code>{}</code>").format(part) for part in parts[1::2]]
    return Markup().join(parts)
