"""Copies of the members are found wherever a fitted object keeps them, and only then."""

import functools
import gzip
import hashlib
import io
import pickle
import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import BallTree, KDTree, KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC

from tabaudit.arrays import Rows
from tabaudit.defenses import KAnonymousContext
from tabaudit.models import walking
from tabaudit.models.contents import held_estimators, inspect
from tabaudit.models.registry import family_of
from tests.samples import ROOT, patients

COUNT = 400


def split(X, y):
    rows = Rows(X, np.asarray(y))
    return rows.take(slice(COUNT)), rows.take(slice(COUNT, None))


def tables():
    rng = np.random.default_rng(0)
    X, y = patients(600)
    numbers = X.drop(columns="ward").assign(weight=rng.normal(70, 10, 600).round(3))
    codes = pd.DataFrame(rng.poisson(1, (600, 6)), columns=list("abcdef"))
    named = X.assign(contact=[f"Person{i}@example.org" for i in range(600)])
    return (split(table, y) for table in (numbers, codes, X, named))


NUMBERS, CODES, MIXED, NAMED = tables()
SHUFFLED = np.random.default_rng(1).permutation(COUNT)


class Holder(BaseEstimator):
    def __init__(self, kept):
        self.kept = kept


@dataclass(slots=True)
class Record:
    age: float
    pressure: float
    marker: float


def closure(X):
    return lambda: X


def cached(X):
    remember = functools.cache(lambda row: 0)
    for row in X.itertuples(index=False, name=None):
        remember(row)
    return remember


def scaled(X):
    return ((X - X.mean()) / X.std()).to_numpy()


WHOLE = {
    "frame": lambda X: X,
    "scaled, shuffled, single precision": lambda X: scaled(X)[SHUFFLED].astype("float32"),
    "ranks of shuffled rows and columns": lambda X: X.rank().to_numpy()[SHUFFLED, ::-1],
    "roots of some columns, transposed": lambda X: np.sqrt(X.to_numpy()[SHUFFLED, :3]).T,
    "principal components": lambda X: PCA().fit_transform(X),
    "flat": lambda X: scaled(X).ravel(),
    "half-precision tensor": lambda X: torch.tensor(scaled(X))[None].half(),
    "sparse": lambda X: sparse.csr_array(X.to_numpy()),
    "arrow": pa.table,
    "tuples": lambda X: list(X.itertuples()),
    "records": lambda X: X.to_dict("records"),
    "columns": lambda X: X.to_dict("list"),
    "objects": lambda X: [Record(*row[:3]) for row in X.to_numpy().tolist()],
    "closure": closure,
    "partial": lambda X: functools.partial(np.add, X.to_numpy()),
    "method": lambda X: X.copy().head,
    "k-d tree": KDTree,
    "ball tree": lambda X: BallTree(scaled(X)),
    "csv": lambda X: io.StringIO(X.to_csv()),
    "json": lambda X: X.to_json(orient="values"),
    "compressed": lambda X: gzip.compress(X.to_csv(index=False).encode()),
}


@pytest.mark.parametrize("table", [NUMBERS, CODES], ids=["numbers", "codes"])
@pytest.mark.parametrize("form", WHOLE)
def test_every_form_of_the_rows_is_found(form, table):
    contents = inspect(Holder(WHOLE[form](table[0].X)), *table)
    assert contents.stored_rows == COUNT
    assert all(path.startswith("Holder.kept") for path in contents.stored_in)


@pytest.mark.parametrize(
    "keep",
    [
        pickle.dumps,
        lambda X: pickle.dumps(X.to_numpy().tolist()),
        cached,
        lambda X: dict.fromkeys(X.pressure),
        lambda X: X.to_numpy().copy()[:1],
    ],
)
def test_values_are_found_in_bytes_caches_keys_and_behind_slices(keep):
    assert inspect(Holder(keep(NUMBERS[0].X)), *NUMBERS).stored_rows >= 0.95 * COUNT


@pytest.mark.parametrize(
    ("keep", "count"),
    [
        (lambda X: X.iloc[5].tolist(), 1),
        (lambda X: scaled(X)[SHUFFLED[:10]].astype("float32"), 10),
        (lambda X: np.log(X.to_numpy()[SHUFFLED[:20]][:, [3, 1, 2]]).T.copy(), 20),
    ],
)
def test_a_few_rows_are_counted(keep, count):
    assert inspect(Holder(keep(NUMBERS[0].X)), *NUMBERS).stored_rows == count


def encoder(*columns):
    return make_column_transformer((OneHotEncoder(), list(columns)), remainder=StandardScaler())


@pytest.mark.parametrize(
    ("steps", "table", "attribute"),
    [
        ([KNNImputer(), LogisticRegression()], NUMBERS, "_fit_X"),
        ([PowerTransformer(), PCA(), SVC()], NUMBERS, "support_vectors_"),
        ([encoder("ward"), SVC()], MIXED, "support_vectors_"),
        ([StandardScaler(), SVC()], CODES, "support_vectors_"),
        ([encoder("ward"), KNeighborsClassifier()], MIXED, "_fit_X"),
        ([RobustScaler(), Nystroem(n_components=20), GaussianNB()], NUMBERS, "components_"),
        ([QuantileTransformer(n_quantiles=COUNT), GaussianNB()], NUMBERS, "quantiles_"),
        ([encoder("ward", "contact"), DummyClassifier()], NAMED, "categories_"),
        (
            [make_column_transformer((CountVectorizer(), "contact")), DummyClassifier()],
            NAMED,
            "vocabulary_",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_pipelines_that_keep_rows(steps, table, attribute):
    contents = inspect(make_pipeline(*steps).fit(*table[0]), *table)
    assert contents.stored_rows >= 20
    assert any(attribute in path for path in contents.stored_in)
    assert "person" not in str([contents.stored_in, contents.unexplained]).lower()


@pytest.mark.parametrize(
    ("steps", "table"),
    [
        ([SimpleImputer(strategy="median"), MinMaxScaler(), PCA(), LogisticRegression()], NUMBERS),
        ([KBinsDiscretizer(quantile_method="inverted_cdf"), LogisticRegression()], NUMBERS),
        ([encoder("ward"), LogisticRegression()], MIXED),
        ([OneHotEncoder(), LogisticRegression()], CODES),
        ([RandomForestClassifier(20, min_samples_leaf=5, random_state=0)], NUMBERS),
        ([KAnonymousContext(KNeighborsClassifier(), k=10, redraw=50, random_state=0)], CODES),
    ],
)
def test_summaries_are_clean(steps, table):
    contents = inspect(make_pipeline(*steps).fit(*table[0]), *table)
    assert (contents.stored_rows, contents.stored_in, contents.unexplained) == (0, (), ())


def test_a_defense_is_clean_unless_real_rows_lie_in_or_before_it(mini):
    defense = KAnonymousContext(mini, k=10, redraw=250, random_state=0)
    contents = inspect(defense.fit(*MIXED[0]), *MIXED)
    assert (contents.stored_rows, contents.unexplained) == (0, ())
    assert [model for _, model in contents.estimators] == [defense.estimator_]

    defense.estimator_.spare_ = MIXED[0].X.iloc[:7].copy()
    assert inspect(defense, *MIXED).stored_rows == 7

    pipeline = make_pipeline(KNNImputer().set_output(transform="pandas"), defense)
    contents = inspect(pipeline.fit(*NUMBERS[0]), *NUMBERS)
    assert contents.stored_in == ("Pipeline.steps > KNNImputer._fit_X",)


@pytest.mark.parametrize(
    "keep",
    [
        lambda X: {hashlib.sha256(row.tobytes()).hexdigest() for row in X.to_numpy()},
        lambda X: b"".join(hashlib.sha256(row.tobytes()).digest() for row in X.to_numpy()),
        lambda X: pd.util.hash_pandas_object(X).to_numpy(),
        lambda X: np.sin(X.to_numpy() @ np.random.default_rng(0).normal(size=(4, 8))),
    ],
)
def test_hashes_and_embeddings_are_unexplained(keep):
    contents = inspect(Holder(keep(NUMBERS[0].X)), *NUMBERS)
    assert (contents.stored_rows, contents.unexplained) == (0, ("Holder.kept",))


def test_a_cache_on_the_class_is_searched():
    class Caching(LogisticRegression):
        seen: ClassVar = []

        def fit(self, X, y):
            self.seen.append(X.copy())
            return super().fit(X, y)

    assert inspect(Caching().fit(*CODES[0]), *CODES).stored_in == ("Caching.seen[]",)


def test_made_up_rows_of_many_binary_columns_are_no_shuffled_copy():
    rng = np.random.default_rng(0)
    table = split(pd.DataFrame(1 * (rng.random((600, 120)) < 0.1)), rng.integers(2, size=600))
    real = table[0].X.to_numpy()
    assert inspect(Holder(rng.permuted(real, axis=0)), *table).stored_rows == 0
    assert inspect(Holder(3 * real[SHUFFLED, ::-1]), *table).stored_rows == COUNT


def test_positions_and_equal_weights_say_nothing_even_of_sorted_members():
    table = [
        Rows(rows.X.assign(id=rows.X.index + at), rows.y)
        for rows, at in zip(NUMBERS, [0, COUNT], strict=True)
    ]
    contents = inspect(Holder([np.arange(COUNT), np.ones(COUNT)]), *table)
    assert (contents.stored_rows, contents.unexplained) == (0, ())


def test_a_walk_ends_and_says_when_it_was_cut_short(monkeypatch):
    loop = []
    loop.append(loop)
    assert inspect(Holder(loop), *NUMBERS).unexplained == ()
    monkeypatch.setattr(walking, "MOST_OBJECTS", 20)
    (path,) = inspect(Holder([[] for _ in range(50)]), *NUMBERS).unexplained
    assert path == "Holder.kept (could not be searched in full)"


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: Holder({"key": [model]}),
        lambda model: Holder(closure(model)),
        lambda model: Holder(model.predict),
        lambda model: GridSearchCV(model, {}),
        lambda model: StackingClassifier([("inner", model)]),
        lambda model: make_pipeline(BaggingClassifier(model), GaussianNB()),
        CalibratedClassifierCV,
    ],
)
def test_in_context_models_are_found_in_any_wrapper(mini, wrap):
    assert [model for _, model in held_estimators(wrap(mini)) if family_of(model)] == [mini]


def test_one_tree_stands_for_a_forest():
    forest = RandomForestClassifier(30, max_depth=2).fit(*NUMBERS[0])
    found = inspect(Holder(forest), *NUMBERS).estimators
    assert [model for _, model in found] == [forest, forest.estimators_[0]]


def test_importing_needs_no_torch():
    code = "import sys, tabaudit.models.contents; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
