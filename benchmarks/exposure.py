"""`exposure` against 64 further reference contexts for every row, and the figures on removal."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr
from scipy.stats import spearmanr

import tabaudit
from benchmarks import tables
from tabaudit.api.inputs import inputs_from
from tabaudit.execution.runner import Runner
from tabaudit.game.play import Game
from tabaudit.game.splits import rotating_blocks
from tabaudit.game.subject import Subject
from tabaudit.threats.exposure.finding import find_exposure
from tabaudit.threats.exposure.pairs import Pairs
from tabaudit.threats.exposure.remedies import measure_remedies
from tabaudit.threats.exposure.separation import THRESHOLD
from tabaudit.threats.membership.blank_cell import Blanks
from tabaudit.threats.membership.labels import Labels
from tabaudit.threats.membership.loss import CONFIDENCE, Outputs
from tabaudit.threats.membership.row_hash import Nudge
from tabaudit.workflows.planning import plan_blocks

ROWS, TRUTH_TOSSES, TRUTH_SEED = 2000, 32, 1000


def load(options, name):
    task = tables.MANIFEST[name].get("task", "classification")
    model = tabaudit.load_model(options.model, task, estimators=options.estimators)
    X, y = tables.load(options.folder, name, with_person=True)
    sample = np.sort(np.random.default_rng(0).permutation(len(X))[:ROWS])
    group = tables.PERSON if tables.PERSON in X else None
    table = inputs_from(model, X.iloc[sample], y.iloc[sample], {"group": group}).table
    return Subject.of(model), table


def context_size(table):
    """A quarter of the rows, so that `score` has references for only half of them."""
    return -(-len(table) // 4)


def score(subject, table, seed, sensors):
    """The game of `score`, without its attacks."""
    game = Game(subject, table, context_size(table), seed, sensors, access="attention")
    return game.play(plan_blocks(table, game.size, False, seed), Runner(), "")


def games(options, name):
    """The evidence of two seeds, and that of the truth."""
    kept = options.keep and options.keep / f"{name}.pkl"
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    subject, table = load(options, name)
    seeds = [score(subject, table, seed, [Outputs, Nudge, Blanks]).evidence for seed in (0, 1)]
    size, rng = context_size(table), np.random.default_rng(TRUTH_SEED)
    blocks = rotating_blocks(table, size, len(table), rng, TRUTH_TOSSES)
    truth = Game(subject, table, size, TRUTH_SEED, [Outputs]).play(blocks, Runner(), "").evidence
    if kept:
        kept.write_bytes(pickle.dumps((seeds, truth)))
    return seeds, truth


def rank_correlation(one, other):
    return spearmanr(one, other).statistic


def best_possible(truth):
    """What a perfect estimate would reach against so noisy a truth, from its two halves."""
    halves = [Pairs(truth.rows, truth.inside[at::2], truth.outside[at::2]) for at in (0, 1)]
    agreement = rank_correlation(*(half.separation for half in halves))
    return np.sqrt(2 * agreement / (1 + agreement))


def accuracy(options, name):
    seeds, evidence = games(options, name)
    truth = Pairs.of_references(evidence, CONFIDENCE)
    true, records = truth.separation, []
    estimates = [find_exposure(one, None).chance for one in seeds]
    for one, estimate in zip(seeds, estimates, strict=True):
        referenced = np.isin(truth.rows, one.lines.blocks[0].pool)
        decile = estimate.argsort().argsort() * 10 // len(estimate)
        gaps = pd.Series(estimate - ndtr(true - THRESHOLD)).groupby(decile).mean().abs()
        records.append(
            {
                "with references": rank_correlation(estimate[referenced], true[referenced]),
                "without": rank_correlation(estimate[~referenced], true[~referenced]),
                "best possible": best_possible(truth),
                "between seeds": rank_correlation(*estimates),
                "mean gap by decile": gaps.mean(),
                "largest gap": gaps.max(),
            }
        )
    return pd.DataFrame(records).mean()


def removal(options, name):
    """The report's figures, beside those of a new game on the table without those people."""
    subject, table = load(options, name)
    played = score(subject, table, 0, [Outputs, Labels])
    exposure = find_exposure(played.evidence, None)
    worst = pd.Series(exposure.chance).groupby(table.unit).max()
    record = {"as it is": exposure.result.mean}
    for left in measure_remedies(played, exposure, Runner())[0]:
        if left.remedy == "remove" and left.share >= 0.05 and left.exposure is not None:
            gone = worst.nlargest(round(left.share * len(worst))).index
            rest = table.take(np.flatnonzero(~np.isin(table.unit, gone)))
            again = find_exposure(score(subject, rest, 1, [Outputs]).evidence, None)
            record |= {
                f"{left.share:.0%} unchanged": left.if_nothing_else_changed,
                f"{left.share:.0%} reported": left.exposure,
                f"{left.share:.0%} new game": again.result.mean * len(rest) / len(table),
            }
    return pd.Series(record)


if __name__ == "__main__":
    parser = tables.parser(__doc__, tables=tables.MANIFEST)
    parser.add_argument("--keep", type=Path, help="a folder for the games; it holds the tables")
    parser.add_argument("--removal", action="store_true", help="test the figures on removal")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    measure = removal if options.removal else accuracy
    figures = pd.DataFrame({name: measure(options, name) for name in options.tables}).T
    figures.loc["mean"] = figures.mean()
    print(figures.round(3).to_string())
