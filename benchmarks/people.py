"""What is inferred about people on each table, and how well it matches the named person."""

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import tabaudit
from benchmarks import tables
from tabaudit.data.roles import Roles, make_table

TARGET = "target of the benchmark"


def variants(folder, name):
    """Each form of a table: its label, X, y, and the true person if the table names one."""
    X, y = tables.load(folder, name, with_person=True)
    if tables.PERSON not in X:
        yield name, X, y, None
        return
    entry, person = tables.MANIFEST[name], X.pop(tables.PERSON)
    yield f"{name} without {entry['person']}", X, y, person
    yield f"{name} with {entry['person']}", X.assign(**{entry["person"]: person}), y, person
    if "drop" in entry:
        raw = tabaudit.read_table(folder / entry["file"]).drop(columns=entry["target"])
        yield f"{name} as published", raw, y, person


def inferred(X, y, person):
    start = time.process_time()
    table = make_table(X.assign(**{TARGET: y}), Roles(target=TARGET))
    seconds = time.process_time() - start
    return {
        "rows": len(table),
        "units": len(np.unique(table.unit)),
        "inferred": table.person is not None,
        "doubts": len(table.doubts),
        "true people": None if person is None else person.nunique(),
        "adjusted Rand": None if person is None else adjusted_rand_score(person, table.unit),
        "identifiers": table.identifiers,
        "CPU seconds": seconds,
    }


def audits(options):
    """The two tables in which people are inferred, audited with and without the inference."""
    visits, died = tables.load(options.folder, "visits", with_person=True)
    mixtures, strength = tables.load(options.folder, "concrete")
    each_alone = mixtures.assign(**{tables.PERSON: range(len(mixtures))})
    for label, X, y, task in (
        ("visits, named", visits, died, "classification"),
        ("visits, inferred", visits.drop(columns=tables.PERSON), died, "classification"),
        ("concrete, each row alone", each_alone, strength, "regression"),
        ("concrete, inferred", mixtures, strength, "regression"),
    ):
        model = tabaudit.load_model(options.model, task, estimators=options.estimators)
        group = tables.PERSON if tables.PERSON in X else None
        report = tabaudit.audit(model, X, y, group=group).to_dict()
        aucs = {access: round(found["auc"], 3) for access, found in report["strongest"].items()}
        print(label, report["verdict"], aucs, report["utility"], flush=True)


def main():
    parser = tables.parser(__doc__, tables=tables.MANIFEST)
    parser.add_argument("--audit", action="store_true", help="also audit visits and concrete")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    found = {
        label: inferred(X, y, person)
        for name in options.tables
        for label, X, y, person in variants(options.folder, name)
    }
    print(pd.DataFrame.from_dict(found, orient="index").round(3).to_string())
    if options.audit:
        audits(options)


if __name__ == "__main__":
    main()
