"""A worker that dies or hangs loses one job, on local processes and on a Dask cluster."""

import multiprocessing
import os
import time
from concurrent.futures import Future

import pytest

from mcsynth.budget import Budget
from mcsynth.errors import InputError
from mcsynth.files import printable
from mcsynth.machine import find_isa
from mcsynth.opt.rules.cache import open_cache
from mcsynth.parallel import Lost, open_executor
from mcsynth.program.windows import Window
from mcsynth.rewrite.improve import improve
from mcsynth.search import Settings


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        yield cluster


def test_local_workers_lose_one_job_each_and_end_with_the_executor():
    before = set(multiprocessing.active_children())
    with open_executor(2) as executor:
        assert list(executor.map(os._exit, [1])) == [Lost()]
        assert list(executor.map(time.sleep, [0, 600, 0], patience=1)) == [None, Lost(), None]
        assert list(executor.map(abs, range(-5, 0))) == [5, 4, 3, 2, 1]
    assert set(multiprocessing.active_children()) <= before


def test_a_cluster_loses_one_job_and_improves_windows(cluster):
    isa = find_isa("ia32")
    window = Window("ia32", isa.codec.encode(isa.codec.parse("inc eax", "test").program), ())
    with open_executor(scheduler=cluster.scheduler_address) as executor:
        assert list(executor.map(time.sleep, [600], patience=0.5)) == [Lost()]
        options = {"in_place": False, "cache": open_cache(no_cache=True), "executor": executor}
        [(_, [change])] = improve([window], Settings(cost="size"), **options)
    assert change.code.data == b""


@pytest.mark.parametrize("jobs_end", [True, False])
def test_a_lost_scheduler_costs_one_line_and_no_result_so_far(caplog, monkeypatch, jobs_end):
    monkeypatch.setattr("mcsynth.parallel.cluster._SECONDS_TO_CONNECT", 3)
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, protocol="tcp", **options
        ) as own,
        open_executor(scheduler=own.scheduler_address) as executor,
    ):
        results = executor.map(abs, range(-1000, 0))
        assert next(results) == 1000
        if not jobs_end:  # as when they are submitted just after the connection broke
            monkeypatch.setattr(executor, "_submit", lambda _: Future())
        own.close()
        assert len(list(results)) < 999 and executor.disconnected
        assert not list(executor.map(abs, [1]))
    [said] = (each.message for each in caplog.records if each.name == "mcsynth")
    assert "lost the Dask scheduler" in said


def test_a_bad_address_is_bad_input():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="no Dask scheduler"), open_executor(scheduler="no://way"):
        pass


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_job_that_outlasts_the_budget_gives_no_result(jobs):
    with open_executor(jobs, budget=Budget(seconds=0)) as executor:
        assert list(executor.map(printable, ["\n" * 20_000_000])) == []
