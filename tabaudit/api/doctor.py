"""`doctor`, for Python."""

from tabaudit.estimators import Estimator
from tabaudit.results.doctor import Diagnosis
from tabaudit.workflows.doctor import run_doctor


def doctor(model: Estimator) -> Diagnosis:
    """Tell whether an audit can be trusted on these weights and this device.

    Parameters
    ----------
    model : estimator
        TabPFN, TabICL or TabDPT, alone or inside a pipeline or a defense. Copies of it are fitted
        on made-up rows.

    Returns
    -------
    Diagnosis
        `trusted`, and each check in `checks`.

    Examples
    --------
    >>> import tabaudit
    >>> tabaudit.doctor(tabaudit.load_model("mini", estimators=1)).trusted
    True
    """
    return run_doctor(model)
