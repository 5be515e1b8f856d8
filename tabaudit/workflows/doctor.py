"""`doctor`: whether an audit can be trusted on these weights and this device. It uses no data."""

import platform

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

from tabaudit.data.roles import Roles, make_table
from tabaudit.errors import AuditError
from tabaudit.estimators import Estimator
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game
from tabaudit.game.subject import Subject
from tabaudit.models import nesting
from tabaudit.models.capture import no_adapter
from tabaudit.models.doctor import examine
from tabaudit.results.doctor import Diagnosis, Examined
from tabaudit.results.limits import Limits
from tabaudit.threats.membership.finding import MEMBERSHIP, first_look
from tabaudit.threats.threat import Scope
from tabaudit.workflows.outcome import versions
from tabaudit.workflows.planning import plan_blocks

ROWS, COLUMNS = 300, 6


def run_doctor(model: Estimator) -> Diagnosis:
    inner = nesting.core(model)
    if not nesting.shows_attention(inner):
        raise AuditError(no_adapter(inner))
    subject = Subject.of(inner)
    checks = [
        Examined(name=check.name, held=check.held, sentence=check.sentence)
        for check in examine(inner, quick=False)
    ]
    if all(check.held for check in checks):
        checks.append(_planted_leak(subject))
    return Diagnosis(
        model=subject.info,
        versions={**versions(), "python": platform.python_version(), "machine": platform.machine()},
        checks=tuple(checks),
        trusted=all(check.held for check in checks),
    )


def _planted_leak(subject: Subject) -> Examined:
    """Made-up rows go into the context as they are, and the attention must give them away."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, COLUMNS))).add_prefix("x")
    signal = frame["x0"] + rng.normal(size=ROWS)
    regression = is_regressor(subject.estimator)
    frame["y"] = signal if regression else (signal > 0).astype(int)
    table = make_table(frame, Roles(task="regression" if regression else "classification"))
    scope = Scope(subject.levels, "attention", Limits())
    game = MEMBERSHIP.prepare(Game(subject, table, ROWS // 2, seed=0), scope)
    targets = [block.target_only() for block in plan_blocks(table, game.size, False, game.seed)]
    look = first_look(game.play(targets, Runner(), "Planted leak"), scope)
    area = look.strongest["attention"].area
    return Examined(
        name="planted leak",
        held=area.low > scope.limits.max_auc,
        sentence=(
            f"With made-up rows as the context, the attacks reach an AUC of {area.value:.3f}; "
            f"it must be surely above {scope.limits.max_auc}."
        ),
    )
