"""Makes sure that the copies in an audit run the weights of the user's own estimator."""

from sklearn.base import clone

from tabaudit.estimators import Estimator
from tabaudit.models.registry import family_of


def with_own_weights(estimator: Estimator) -> Estimator:
    """An estimator whose clones run the weights that this one holds. Often it is the same one.

    A clone loads the checkpoint anew, and so loses what was changed or tuned in memory.
    """
    family = family_of(estimator)
    if family is not None:
        return family.with_own_weights(estimator)
    replacements = {}
    for name, part in estimator.get_params().items():
        if isinstance(part, Estimator) and family_of(part) is not None:
            kept = with_own_weights(part)
            if kept is not part:
                replacements[name] = kept
    if not replacements:
        return estimator
    copy: Estimator = clone(estimator)
    return copy.set_params(**replacements)
