"""The command line and Python are two doors to one request."""

import inspect
from dataclasses import FrozenInstanceError

import click
import pydantic
import pytest

import tabaudit
from tabaudit.cli import main, options
from tabaudit.defenses.registry import every_option
from tests.samples import Telling, linear, patients

# A program passes objects where the command line names files, and writes only when asked.
OF_THE_COMMAND_LINE = {
    *(option.name for option in (*options.READING, *options.model(True))),
    *("data", "target", "task", "out", "json", "no_track"),
}
FUNCTIONS = {
    "score": tabaudit.audit,
    "check": tabaudit.check,
    "defend": tabaudit.defend,
    "sweep": tabaudit.sweep,
} | {name: getattr(tabaudit, f"probe_{name}") for name in main.probe.commands}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_have_the_same_options(name):
    command = (main.tabaudit.commands | main.probe.commands)[name]
    flags = {
        option.name for option in command.get_params(click.Context(command)) if option.expose_value
    }
    flags = {flag.replace("context_sizes", "context_size") for flag in flags}
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    keywords = {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
    assert flags - OF_THE_COMMAND_LINE - set(every_option()) == keywords


def test_check_gives_the_same_report_by_either_door(cli, write_patients):
    write_patients(200)
    printed = cli(
        "check --data data.csv --target outcome --model tests.samples:telling --json --no-track"
    )
    called = tabaudit.check(Telling("age > 0"), *patients(200)).to_dict()
    assert printed.json() | {"sources": None} == called | {"sources": None}
    assert called["access"] == "probabilities"


def test_a_sweep_with_nothing_to_attack_says_so():
    with pytest.raises(tabaudit.AuditError, match="None of these settings"):
        tabaudit.sweep(linear(), *patients(100), defenses=["rounding"], access="attention")


def test_a_classifier_is_told_of_a_continuous_target(mini):
    X, _ = patients(100)
    with pytest.raises(tabaudit.AuditError, match='task="regression"'):
        tabaudit.audit(mini, X.drop(columns="marker"), X.marker)


def test_results_are_frozen(leaky_report):
    with pytest.raises(pydantic.ValidationError):
        leaky_report.result.leak.auc = 0.5
    with pytest.raises(FrozenInstanceError):
        leaky_report.result = None
    leaky_report.to_dict()["verdict"] = "pass"
    assert leaky_report.to_dict()["verdict"] == "fail"
