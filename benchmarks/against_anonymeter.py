"""Singling out and linkability beside Anonymeter, on real, half real and defended files.

Anonymeter pins old libraries, so `--python` names the interpreter of an environment that has it.
Both try 500 members and 500 others. Its risk is the advantage as a share of the most that there
could be, so ours is put on that scale.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from benchmarks import tables
from tabaudit.arrays import Rows
from tabaudit.defenses import KAnonymousContext
from tabaudit.game.swap import is_member_first
from tabaudit.game.trial import Trial
from tabaudit.threats import linkability, singling_out
from tabaudit.threats.cells import compare_with_held

MEMBERS = 1000
COMPARED = {"singling_out": (singling_out, None), "linkability": (linkability, "nearest row")}


def releases(members, strangers, seed):
    half = slice(0, None, 2)
    mixed = [members.take(half), strangers.take(half)]
    defense = KAnonymousContext(DummyClassifier(), k=10, redraw=50, random_state=seed)
    return {
        "real": members,
        "half real": Rows(pd.concat([r.X for r in mixed]), np.concatenate([r.y for r in mixed])),
        "defended": Rows(*defense.fit(*members).context_),
    }


def our_risk(threat, variant, trial):
    started = time.process_time()
    found = threat.attempt(trial)
    seconds = time.process_time() - started
    is_member = is_member_first(len(trial.targets.y))
    risks = {}
    for name, success in found.items():
        members, others = np.nanmean(success[is_member]), np.nanmean(success[~is_member])
        risks[name] = max(0.0, (members - others) / (1 - others))
    return risks[variant] if variant else max(risks.values()), seconds


def their_risks(python, trial, members, others):
    held, _ = compare_with_held(trial)
    names = [*trial.targets.X.columns, None]
    varying = np.array([name or "target" for name in names if held.is_column(name).any()])
    halves = [varying[half].tolist() for half in linkability.halves(held.known)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for role, rows in {"ori": members, "control": others, "syn": trial.held}.items():
            rows.X.assign(target=rows.y).to_parquet(folder / f"{role}.parquet", index=False)
        (folder / "halves.json").write_text(json.dumps(halves))
        script = Path(__file__).with_name("anonymeter_side.py")
        done = subprocess.run([python, "-I", script, folder], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def compare(options, table):
    X, y = tables.load(options.folder, table)
    X.columns = [f"column{index}" for index in range(X.shape[1])]
    rows = Rows(X, y.to_numpy()).take(np.random.default_rng(0).permutation(len(X)))
    targets, strangers = rows.take(slice(2 * MEMBERS)), rows.take(slice(2 * MEMBERS, 3 * MEMBERS))
    members, others = targets.take(slice(0, None, 2)), targets.take(slice(1, None, 2))
    for file, held in releases(members, strangers, seed=0).items():
        public = rows.take(slice(3 * MEMBERS, None))
        trial = Trial(None, "context", np.unique(rows.y), targets, public, held, (), "target", 5, 0)
        theirs = their_risks(options.python, trial, members, others)
        for name, (threat, variant) in COMPARED.items():
            risk, seconds = our_risk(threat, variant, trial)
            low, high = theirs[name]["interval"]
            yield {
                "threat": name,
                "table": table,
                "file": file,
                "ours": risk,
                "theirs": theirs[name]["risk"],
                "low": low,
                "high": high,
                "within": low <= risk <= high + 1e-9,
                "our seconds": seconds,
                "their seconds": theirs[name]["seconds"],
            }


if __name__ == "__main__":
    parser = tables.parser(__doc__, tables=["adult", "bank", "churn", "hpc"])
    parser.add_argument("--python", required=True)
    options = parser.parse_args()
    found = pd.DataFrame([line for table in options.tables for line in compare(options, table)])
    print(found.sort_values("threat", kind="stable").round(3).to_string(index=False))
    print(found.groupby("threat")[["within", "our seconds", "their seconds"]].mean().round(3))
