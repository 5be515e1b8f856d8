"""A report as a folder of files."""

from pathlib import Path

import pandas as pd
from filelock import FileLock

from tabaudit.data.writing import all_or_nothing, escaped
from tabaudit.reporting.people import by_person
from tabaudit.results.files import REPORT_FILE

PAGE_FILE, ROWS_FILE, PEOPLE_FILE = "report.html", "rows.csv", "people.csv"
NAMES = (REPORT_FILE, PAGE_FILE, ROWS_FILE, PEOPLE_FILE)


def save_texts(folder: Path, json: str, html: str, rows: pd.DataFrame | None) -> Path:
    """Files of an earlier report in the folder move to a subfolder, `earlier-*`."""
    texts = {folder / REPORT_FILE: json, folder / PAGE_FILE: html}
    public = list(texts)
    for name, frame in ((ROWS_FILE, rows), (PEOPLE_FILE, by_person(rows))):
        if frame is not None:
            texts[folder / name] = escaped(frame).to_csv(index=False, float_format="%.6g")
    earlier = [folder / name for name in NAMES]
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), all_or_nothing(list(texts), public, earlier) as drafts:
        for draft, text in zip(drafts, texts.values(), strict=True):
            draft.write_text(text, encoding="utf-8", newline="")
    return folder
