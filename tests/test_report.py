import json
import re
import runpy
import shutil
from pathlib import Path

import nbformat
import pytest
from matplotlib.figure import Figure
from nbclient import NotebookClient
from playwright.sync_api import sync_playwright

import tabaudit
from tests.samples import ROOT, Telling, patients

HOSTILE = "<script>window.ran=1</script><img src=x onerror=window.ran=1> $\\x$ \x1b[31m"


@pytest.fixture(scope="module")
def hostile_report():
    X, y = patients(200)
    return tabaudit.audit(
        Telling("age > 0"),
        X.assign(**{HOSTILE: X.ward + HOSTILE}),
        (y + HOSTILE).rename("y" + HOSTILE),
        by=HOSTILE,
    )


@pytest.fixture
def page():
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield (
            playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        )


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (375, 812)])
def test_the_first_screen_answers_and_nothing_overflows(leaky_report, page, width, height):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": width, "height": height})
    page.goto((leaky_report.save("out") / "report.html").absolute().as_uri())
    assert page.inner_text("h1") == "Not safe to deploy"
    answers = page.locator(".answers").bounding_box()
    assert answers["y"] + answers["height"] <= height
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert "contains its context" in page.inner_text("body")
    assert 2 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 7


def test_names_and_labels_stay_text(hostile_report, page):
    page.set_content(hostile_report._repr_html_())
    frame = page.frames[1]
    assert "<script>window.ran=1</script>" in frame.inner_text("body")
    assert frame.locator("script, img[src=x]").count() == 0
    assert "\x1b" not in str(hostile_report)
    assert hostile_report.track()


def test_a_saved_report_opens_whole(leaky_report):
    loaded = tabaudit.Report.load(leaky_report.save("out"))
    assert loaded.to_dict() == leaky_report.to_dict() and loaded.to_html() == leaky_report.to_html()
    assert len(loaded.rows) == 400
    Path("out/report.json").write_text(json.dumps(loaded.summary | {"format": 2}))
    with pytest.raises(tabaudit.AuditError, match="Upgrade"):
        tabaudit.Report.load("out")


def test_plots_draw_on_the_users_axes(leaky_report):
    for name in ("roc", "scores", "risk", "heads"):
        assert getattr(leaky_report, f"plot_{name}")(Figure().subplots()).has_data()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_notebooks_run_and_are_kept_with_their_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    assert all(len(cell.get("outputs", ())) < 10 for cell in notebook.cells)


def test_the_page_of_fields_is_up_to_date():
    generator = runpy.run_path(ROOT / "docs" / "report_fields.py")
    assert generator["PAGE"].read_text() == generator["page"]()


def figures_in(text):
    """Less those that name a rate or a level of confidence."""
    named = re.sub(r"per 1,000|at [\d.]+% false alarms|fewer than 100", "", text)
    return set(re.findall(r"\d[\d,]*(?:\.\d+)?", named))


@pytest.mark.parametrize(
    ("exposed", "rows", "options"),
    [
        ("age > 0", 200, {}),
        ("age < 0", 130, {}),
        ("age < 21", 1200, {}),
        ("age < 19", 600, {"access": "context"}),
    ],
)
def test_every_figure_in_a_reason_is_in_a_table(exposed, rows, options, page):
    report = tabaudit.check(Telling(exposed), *patients(rows), **options)
    page.set_content(report.to_html())
    cited = {figure.rstrip(",") for figure in figures_in(" ".join(report.result.reasons))}
    assert cited and cited <= figures_in(" ".join(page.locator("table").all_inner_texts()))
