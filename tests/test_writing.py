import doctest
import errno
import os
from pathlib import Path

import pandas as pd
import pytest

from tabaudit import AuditError
from tabaudit.data import writing
from tabaudit.data.writing import all_or_nothing, whole_or_nothing, write_context

SUMMARY, ROWS, PAGE = (Path("out", name) for name in ("report.json", "rows.csv", "report.html"))
FULL = OSError(errno.ENOSPC, "No space left on device")


def write(paths, text, **options):
    with all_or_nothing(paths, **options) as drafts:
        for draft in drafts:
            draft.write_text(text)


def contents():
    return {path: path.is_file() and path.read_text() for path in Path("out").rglob("*")}


def test_earlier_files_are_set_aside_or_replaced():
    write([SUMMARY, ROWS], "old")
    write([SUMMARY, ROWS], "older")
    assert contents() == {SUMMARY: "older", ROWS: "older"}
    write([SUMMARY, PAGE], "new", public=[PAGE], set_aside=[SUMMARY, ROWS, PAGE])
    (shelf,) = Path("out").glob("earlier-*")
    kept = {shelf: False, shelf / SUMMARY.name: "older", shelf / ROWS.name: "older"}
    assert contents() == {SUMMARY: "new", PAGE: "new"} | kept
    assert [path.stat().st_mode & 0o777 for path in (SUMMARY, PAGE)] == [0o600, 0o644]


@pytest.mark.parametrize(
    ("owner", "step", "failing_call"),
    [(Path, "write_text", 2), (os, "fsync", 3), *((Path, "replace", call) for call in range(1, 6))],
)
def test_a_disk_that_fills_at_any_step_leaves_everything_as_it_was(
    owner, step, failing_call, monkeypatch
):
    write([SUMMARY, ROWS], "old")
    real, calls = getattr(owner, step), []

    def fills_up(*arguments):
        calls.append(arguments)
        if len(calls) == failing_call:
            raise FULL
        return real(*arguments)

    monkeypatch.setattr(owner, step, fills_up)
    with pytest.raises(AuditError, match="the disk is full"):
        write([SUMMARY, ROWS, PAGE], "new", set_aside=[SUMMARY])
    assert contents() == {SUMMARY: "old", ROWS: "old"}


def test_one_file_that_fails_is_an_error_of_both_kinds():
    with pytest.raises(OSError, match="the disk is full") as error, whole_or_nothing(ROWS):
        raise FULL
    assert isinstance(error.value, AuditError)
    assert contents() == {}


def test_the_examples_in_the_docstrings():
    results = doctest.testmod(writing)
    assert results.attempted and not results.failed


def test_whole_numbers_with_gaps_are_written_without_a_point():
    frame = pd.DataFrame({"stage": [1, None, 3], "dose": [0.5, None, 2], "cost": [1.0, 2.0, 3.0]})
    write_context(frame, Path("safe.csv"))
    assert Path("safe.csv").read_text().split()[1:] == ["1,0.5,1.0", ",,2.0", "3,2.0,3.0"]
