import os
from pathlib import Path

import pytest
from hypothesis import settings
from samples import payments

import offbeat
from offbeat.detectors import taking

HUB_CACHE = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def model():
    return offbeat.fit(payments(1200))


@pytest.fixture(scope="session")
def fresh():
    return payments(400, seed=1, first=1200)


@pytest.fixture(params=list(taking("tables")))
def detector(request):
    return request.param


@pytest.fixture(params=list(taking("pictures")))
def picture_detector(request):
    return request.param


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("HF_HOME", HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
