"""How much more often something works on members than on others."""

import numpy as np
from scipy.special import ndtri

from tabaudit.arrays import Array
from tabaudit.results.figures import Estimate


def advantage(success: Array, member: Array, person: Array, alpha: float = 0.05) -> Estimate:
    """The difference of the two mean successes, with people as clusters.

    Where one person is tried on both sides, what is true of them either way cancels. As in Agresti
    and Caffo (2000), made-up results of each kind keep the interval open when nothing varies.
    """
    sides = member.sum(), (~member).sum()
    means = success[member].mean(), success[~member].mean()
    influence = np.where(member, (success - means[0]) / sides[0], (means[1] - success) / sides[1])
    variance = np.square(np.bincount(person, influence)).sum()
    variance += sum(1 / count**2 for count in sides)
    value, half = means[0] - means[1], ndtri(1 - alpha / 2) * np.sqrt(variance)
    return Estimate(float(value), float(max(value - half, -1)), float(min(value + half, 1)))
