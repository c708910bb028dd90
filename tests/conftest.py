import logging

import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test sees the user's cache, or another test's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def quiet_log(monkeypatch):
    """A command that runs in this process turns its remarks on."""
    log = logging.getLogger("mcsynth")
    monkeypatch.setattr(log, "handlers", [])
    log.setLevel(logging.NOTSET)
