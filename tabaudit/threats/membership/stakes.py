"""What the rates of an attack mean in people."""

from tabaudit.results.figures import FALSE_ALARMS, Leak
from tabaudit.results.membership import Stakes


def stakes(leak: Leak, people: int, prior: float) -> Stakes | None:
    """`people` are those in one context. None if the rate could not be measured."""
    if leak.found is None:
        return None
    right, wrong = prior * leak.found.value, (1 - prior) * FALSE_ALARMS
    return Stakes(
        people=people,
        people_found=round(people * leak.found.value),
        prior=prior,
        precision=right / (right + wrong),
    )
