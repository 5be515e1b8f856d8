"""From a defended file to predictions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from tabpfn import TabPFNClassifier

import tabaudit
from tabaudit.api.inputs import inputs_from
from tabaudit.data.writing import write_context
from tabaudit.defenses import KAnonymousContext
from tabaudit.models import nesting
from tabaudit.models.identity import describe
from tabaudit.models.registry import MINI
from tabaudit.workflows import context_file
from tabaudit.workflows.requests import Inputs
from tests.samples import ROOT, patients


def visits(rows, seed):
    X, y = patients(rows, seed)
    rng = np.random.default_rng(seed)
    days = pd.to_timedelta(rng.integers(0, 900, rows), "D")
    return X.assign(
        seen=pd.Timestamp("2020-01-01") + days,
        insured=rng.random(rows) < 0.5,
        area=rng.choice(["07030", "10001", None], rows),
    ), y


@pytest.fixture
def context(tmp_path):
    table = inputs_from(DummyClassifier(), *visits(300, 0)).table
    defense = KAnonymousContext(DummyClassifier(), max_rows=200, random_state=0)
    defense.fit(table.X, table.y)
    made = context_file.with_manifest(defense, Inputs(table, defense), table, describe(defense))
    for name in ("safe.csv", "safe.parquet"):
        context_file.write(made, tmp_path / name)
    return defense.context_


@pytest.mark.parametrize("name", ["safe.csv", "safe.parquet"])
def test_raw_rows_get_the_predictions_that_were_audited(mini, context, name):
    new = visits(40, 1)[0]
    new.loc[:3, "ward"] = "a new ward"
    audited = nesting.fit(mini, *context)
    expected = audited.predict_proba(nesting.model_input(audited, new))
    served = tabaudit.load_context(name, mini)
    as_text = new.astype(str).assign(number=range(40)).iloc[:, ::-1]
    for rows in (new, as_text, new.to_numpy()):
        np.testing.assert_allclose(served.predict_proba(rows), expected, atol=0.02)
    np.testing.assert_allclose(served.predict_proba(as_text[7:8]), expected[7:8], atol=0.02)
    assert list(served.classes_) == ["ill", "well"] and not hasattr(mini, "classes_")
    with pytest.raises(tabaudit.AuditError, match=r"lack the columns.*seen"):
        served.predict(new.drop(columns="seen"))


def test_a_regressor_that_was_audited_on_an_array(tmp_path):
    X = np.random.default_rng(0).normal(size=(50, 2))
    write_context(pd.DataFrame(X).assign(target=X[:, 0] * 3), tmp_path / "safe.csv")
    served = tabaudit.load_context("safe.csv", Ridge(1e-6))
    assert served.predict([[2.0, 0.5]]) == pytest.approx([6.0], abs=1e-3)
    assert not hasattr(served, "predict_proba")


def test_the_docs_lines_for_stock_tabpfn_predict_the_same(context):
    page = (ROOT / "docs" / "defenses.md").read_text()
    lines = next(code for code in re.findall(r"(?s)```python\n(.*?)```", page) if "tabpfn" in code)
    new = visits(40, 1)[0]
    Path("safe.csv.manifest.json").unlink()
    new.to_csv("new.csv", index=False)
    names = {"WEIGHTS": MINI["classification"]}
    exec(lines, names)
    served = tabaudit.load_context("safe.csv", TabPFNClassifier(model_path=names["WEIGHTS"]))
    np.testing.assert_allclose(names["chances"], served.predict_proba(new), atol=1e-6)
