"""What a smaller file of taught rows costs, for a model that gets no lessons."""

from sklearn.base import is_regressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks import tables
from benchmarks.defense import scores, split
from tabaudit.data.encoding import Encoding
from tabaudit.defenses import KAnonymousContext

# The rows that go in, and the size of the file that `defend` makes of them for a large model.
SIZES, USUAL_SIZE, TEACH, TEST_ROWS = {250: 400, 800: 600}, 1000, 0.75, 700


def forest_like(model, X):
    """A learner that gains much from more rows."""
    kind = ExtraTreesRegressor if is_regressor(model) else ExtraTreesClassifier
    forest = kind(min_samples_leaf=2, max_features=0.5, random_state=0)
    return make_pipeline(FunctionTransformer(Encoding.of(X).encode), forest)


def measure(model, X, y, seed):
    """The change in ROC-AUC or R² from the usual size to the smaller one."""
    record, figure = {}, "r2" if is_regressor(model) else "roc_auc"
    for rows, size in SIZES.items():
        given, test = split(X, rows, seed)
        real = X.iloc[given].reset_index(drop=True), y.iloc[given].to_numpy(), None
        unseen = X.iloc[test[:TEST_ROWS]], y.iloc[test[:TEST_ROWS]]
        files = [
            KAnonymousContext(model, teach=TEACH, max_rows=most, random_state=seed).release(*real)
            for most in (size, USUAL_SIZE)
        ]
        for name, learner in (("model", model), ("forest", forest_like(model, X))):
            smaller, usual = (scores(learner, *file, *unseen)[figure] for file in files)
            record[f"{name}, {rows} rows"] = smaller - usual
    return record


if __name__ == "__main__":
    narrow = ["adult", "dropout", "credit", "bank", "churn", "hpc", "concrete", "insurance"]
    tables.run(tables.parser(__doc__, tables=narrow).parse_args(), measure)
