"""Loads the tables of tables.toml, and the arguments that all benchmarks share."""

import argparse
import json
import tomllib
import warnings
from pathlib import Path

import pandas as pd

import tabaudit

MANIFEST = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
FIRST_SIX = list(MANIFEST)[:6]
PERSON = "person"


def load(folder, name, with_person=False):
    """X and y. Where the table names its people and they are asked for, X has a PERSON column."""
    entry = MANIFEST[name]
    frame = tabaudit.read_table(Path(folder) / entry["file"]).drop(columns=entry.get("drop", []))
    y = frame.pop(entry.get("target", frame.columns[-1]))
    if "person" in entry:
        person = frame.pop(entry["person"])
        if with_person:
            frame[PERSON] = person
    keep = y.map(y.value_counts()) >= entry.get("min_class_rows", 1)
    if "keep_classes" in entry:
        keep &= y.isin(entry["keep_classes"])
    return frame[keep].reset_index(drop=True), y[keep].reset_index(drop=True)


def parser(description, seeds=5, tables=FIRST_SIX):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("folder", type=Path, help="holds the files named in tables.toml")
    result.add_argument("--tables", nargs="+", default=list(tables), choices=MANIFEST)
    result.add_argument("--model", default="mini")
    result.add_argument("--estimators", type=int)
    result.add_argument("--seeds", type=int, default=seeds)
    result.add_argument("--resume", type=Path, help="a file that keeps finished results")
    return result


def run(options, measure, only=None, beside=None, with_person=False):
    """Prints measure(model, X, y, seed), averaged over seeds, for each table and over tables."""
    warnings.simplefilter("ignore")
    done, records = _finished(options.resume), []
    for seed in range(options.seeds):
        for name in [only] if only else options.tables:
            record = done.get((name, seed))
            if record is None:
                task = MANIFEST[name].get("task", "classification")
                model = tabaudit.load_model(options.model, task, estimators=options.estimators)
                X, y = load(options.folder, name, with_person)
                record = {"table": name, "seed": seed} | measure(model, X, y, seed)
                if options.resume:
                    with options.resume.open("a") as file:
                        print(json.dumps(record), file=file)
            records.append(record | (beside or {}).get(name, {}))
    means = pd.DataFrame(records).drop(columns="seed").groupby("table", sort=False).mean()
    means.loc["mean"] = means.mean()
    print(f"{options.model}, {options.seeds} seeds\n{means.round(3).to_string()}")


def _finished(path):
    lines = path.read_text().splitlines() if path and path.exists() else []
    return {(record["table"], record["seed"]): record for record in map(json.loads, lines)}
