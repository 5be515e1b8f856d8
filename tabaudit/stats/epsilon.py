"""A lower bound on epsilon from one run (Steinke, Nasr and Jagielski 2023).

An independent coin for each pair decided which of its two units entered the context. Under
(epsilon, delta)-privacy, right guesses of the coins are dominated by a binomial with success
e^epsilon / (1 + e^epsilon), up to 2 * pairs * delta.
"""

import numpy as np
from scipy.special import logit
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression

from tabaudit.arrays import Array

RELATION = "one record, with its copies (one person, under --group), is replaced by another"
GUESSED_SHARES = (1, 0.5, 0.2, 0.1, 0.03, 0.01)
MOST_PRACTICE_PAIRS = 5000
# There are about as many signals as pairs, so the guesser is held tight, and outliers are capped.
INVERSE_PENALTY, MOST_SPREADS = 0.05, 4


def bound_from_guesses(right: int, guesses: int, alpha: float) -> float:
    if right == 0 or alpha <= 0:
        return 0.0
    return float(max(0, logit(beta.ppf(alpha, right, guesses - right + 1))))


def epsilon_lower_bound(
    differences: Array, rng: np.random.Generator, delta: float = 0.0, alpha: float = 0.05
) -> float:
    """`differences` has a line for each pair: the member's signals less the non-member's.

    The guesser practises on a third of the pairs, and also settles there how often to abstain.
    It has no intercept, so it can't profit from the member always being written first.
    """
    order = rng.permutation(len(differences))
    practice, test = np.split(order, [min(len(order) // 3, MOST_PRACTICE_PAIRS)])
    spread = np.sqrt(np.square(differences[practice]).mean(0)) + 1e-12
    scaled = np.clip(differences / spread, -MOST_SPREADS, MOST_SPREADS)
    guesser = LogisticRegression(C=INVERSE_PENALTY, fit_intercept=False, max_iter=200).fit(
        np.vstack([scaled[practice], -scaled[practice]]), np.repeat([1, 0], len(practice))
    )
    margins = scaled @ guesser.coef_[0]
    alpha -= 2 * len(test) * delta

    def bound(pairs: Array, share: float) -> float:
        boldest = margins[pairs][np.argsort(-np.abs(margins[pairs]), kind="stable")]
        guesses = boldest[: int(share * len(pairs))]
        return bound_from_guesses(int((guesses > 0).sum()), int((guesses != 0).sum()), alpha)

    return bound(test, max(GUESSED_SHARES, key=lambda share: bound(practice, share)))
