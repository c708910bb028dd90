import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

COPY = "(assert (= |EAX'| EBX))"
TWO_COPIES = f"{COPY} (assert (= |ECX'| EDX))"


@pytest.fixture
def corpus_run(run):
    Path("specs").mkdir()

    def corpus_run(*options, **specs):
        for name, text in specs.items():
            Path("specs", f"{name}.smt2").write_text(text)
        return run("corpus", "run", "specs", "--jobs", 1, "--timeout", 0.5, *options)

    return corpus_run


def expecting(cost, spec):
    return f"(set-info :expect-cost {cost}) {spec}"


def test_expectations_decide_and_are_reported_in_every_form(corpus_run):
    specs = {
        "good": expecting(1, COPY),
        "refused": '(set-info :expect-status "error") (assert (= EAX EBX))',
        "un<met\x01": expecting(0, COPY),
    }
    ran = corpus_run("--json", "--junit", "report.xml", **specs)
    assert ran.status == 1
    assert [record["passed"] for record in ran.records] == [True, True, False]
    suite = ElementTree.parse("report.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.get("name") for case in suite if len(case)] == ["un<met\\x01"]
    assert ["FAILED" in line for line in corpus_run().out.splitlines()[1:]] == [False, False, True]


def test_a_baseline_catches_a_costlier_answer_and_a_lost_case(corpus_run):
    against = ("--baseline", "base.json")
    both = {"a": expecting(2, COPY), "b": expecting(1, COPY)}
    assert corpus_run(*against, "--update-baseline", **both).status == 0
    assert json.loads(Path("base.json").read_text())["version"] == 1
    assert corpus_run(*against).status == 0
    assert corpus_run(a=expecting(2, TWO_COPIES)).status == 0
    assert corpus_run(*against).status == 1
    Path("specs/a.smt2").unlink()
    assert corpus_run(*against).status == 1


def test_a_miss_that_the_baseline_knows_does_not_fail(corpus_run):
    against = ("--baseline", "base.json")
    assert corpus_run(*against, "--update-baseline", a=expecting(0, COPY)).status == 0
    assert corpus_run(*against).status == 0


@pytest.mark.parametrize("text", ["[]", "{", '{"version": 2}', '{"version": 1, "cases": {"a": 1}}'])
def test_a_bad_baseline_is_bad_input(corpus_run, text):
    Path("base.json").write_text(text)
    assert corpus_run("--baseline", "base.json", a=COPY).status == 2


@pytest.mark.parametrize("setting", [":expect-cost cheap", ":expect-status fine"])
def test_a_bad_expectation_is_bad_input(corpus_run, setting):
    assert corpus_run(a=f"(set-info {setting}) {COPY}").status == 2


@pytest.mark.parametrize(("status", "cost"), [("OK", "1"), ("ok", "NaN")])
def test_a_baseline_that_would_excuse_any_loss_is_refused(run, status, cost):
    row = f'{{"status": "{status}", "cost": {cost}, "seconds": 0}}'
    Path("base.json").write_text(f'{{"version": 1, "cases": {{"push": {row}}}}}')
    ran = run("corpus", "run", ".", "--baseline", "base.json")
    assert ran.status == 2
    assert "push has the status" in ran.err
