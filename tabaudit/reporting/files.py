"""A report as a folder of files."""

import tempfile
from pathlib import Path

from filelock import FileLock

from tabaudit.data.writing import escaped, whole_or_nothing
from tabaudit.workflows.report import Report

NAMES = ("report.json", "report.html", "rows.csv")


def save(report: Report, folder: Path) -> Path:
    """Files of an earlier report in the folder move to a subfolder, `earlier-*`."""
    rows = (
        None
        if report.rows is None
        else escaped(report.rows).to_csv(index=False, float_format="%.6g")
    )
    texts = dict(zip(NAMES, (report.to_json(), report.to_html(), rows), strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if earlier := [folder / name for name in NAMES if (folder / name).exists()]:
            shelf = Path(tempfile.mkdtemp(prefix="earlier-", dir=folder))
            for path in earlier:
                path.rename(shelf / path.name)
        for name, text in texts.items():
            if text is not None:
                with whole_or_nothing(folder / name, private=name == "rows.csv") as path:
                    path.write_text(text, encoding="utf-8", newline="")
    return folder
