"""The kernel cache: damaged, stale, unwritable, and under a Numba whose private API has changed."""

import importlib.util
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching, dispatcher, runtime, serialize

import offbeat
from offbeat.kernels import cache_files

SOURCE = """
from offbeat.kernels import kernel

@kernel
def scaled(x):
    return x * FACTOR
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the kernel afresh, as a new process would, and return its result and whether it was compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "own.py").write_text(SOURCE)

    def run(factor=3, x=7):
        (tmp_path / "constants.py").write_text(f"FACTOR = {factor}")
        cache_files._folder_digest.cache_clear()
        cache_files._module_digest.cache_clear()
        spec = importlib.util.spec_from_file_location("own", tmp_path / "own.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "own", module)
        module.FACTOR = factor
        spec.loader.exec_module(module)
        return module.scaled(x), bool(module.scaled.stats.cache_misses)

    return run


def flip(path):
    content = bytearray(path.read_bytes())
    content[random.Random(0).randrange(len(content))] ^= 1
    path.write_bytes(content)


def put_folder(path):
    path.unlink()
    (path / "inner").mkdir(parents=True)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "garbage": lambda path: path.write_bytes(random.Random(0).randbytes(path.stat().st_size)),
    "flipped": flip,
    "removed": Path.unlink,
    "folder": put_folder,
}


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_healed(run, tmp_path, pattern, damage):
    assert run() == (21, True)
    [path] = tmp_path.rglob(pattern)
    DAMAGE[damage](path)
    assert run() == (21, True)
    assert run() == (21, False)


def test_an_entry_in_the_place_of_another_is_not_run(run, tmp_path):
    run(x=7)
    run(x=0.5)
    for pattern in ("*.nbi", "*.nbc"):
        first, second = sorted(tmp_path.rglob(pattern))
        contents = first.read_bytes(), second.read_bytes()
        second.write_bytes(contents[0])
        first.write_bytes(contents[1])
    assert [run(x=7), run(x=0.5)] == [(21, True), (1.5, True)]


def test_a_change_in_another_module_is_noticed(run):
    assert [run(3), run(3), run(4), run(4)] == [(21, True), (21, False), (28, True), (28, False)]


def test_a_change_in_simd_is_noticed(tmp_path):
    package = shutil.copytree(
        Path(offbeat.__file__).parent, tmp_path / "offbeat", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "own").mkdir()
    (tmp_path / "own/lanes.py").write_text(
        "from offbeat.kernels import kernel, simd\nprint(kernel(lambda: simd.LANES)())\n"
    )

    def lanes():
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return int(subprocess.check_output([sys.executable, tmp_path / "own/lanes.py"], env=environment))

    assert lanes() == 32
    assert list(tmp_path.rglob("*.nbc"))
    with (package / "kernels/simd.py").open("a") as file:
        file.write("LANES = 16\n")
    assert lanes() == 16


def test_a_full_disk_leaves_neither_a_part_nor_stale_code(run, tmp_path):
    resource = pytest.importorskip("resource")
    run(3)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        results = [run(4), run(4)]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert results == [(28, True), (28, True)]
    assert not list(tmp_path.rglob("*.nb*"))


def test_no_folder_can_be_written_to(run, tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    assert [run(), run()] == [(21, True), (21, True)]


def renamed(monkeypatch, kind, old):
    """Make Numba's own code use another name for an attribute of the instances of `kind`."""

    def translated(code):
        return code.replace(co_names=tuple("_renamed" if name == old else name for name in code.co_names))

    for owner in kind.__mro__[:-1]:
        for name, method in list(vars(owner).items()):
            function = getattr(method, "fget", method)
            if hasattr(function, "__code__"):
                monkeypatch.setattr(function, "__code__", translated(function.__code__))
            if name == old:
                monkeypatch.setattr(owner, "_renamed", method, raising=False)
                monkeypatch.delattr(owner, old)


def with_another_parameter(monkeypatch):
    save = caching.IndexDataCacheFile.save

    def save_overload(self, signature, result):
        self._cache_file.save(self._index_key(signature, result.codegen), self._impl.reduce(result), "more")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", lambda self, key, data, more: save(self, key, data))
    monkeypatch.setattr(caching.Cache, "_save_overload", save_overload)


CHANGES = {
    "no dumps": lambda patch: patch.delattr(serialize, "dumps"),
    "no _load_overload": lambda patch: renamed(patch, caching.FunctionCache, "_load_overload"),
    "no _cache_file": lambda patch: renamed(patch, caching.FunctionCache, "_cache_file"),
    "no _cache": lambda patch: renamed(patch, dispatcher.Dispatcher, "_cache"),
    "no rtsys": lambda patch: patch.delattr(runtime, "rtsys"),
    "another parameter": with_another_parameter,
}


@pytest.mark.parametrize("change", CHANGES)
def test_kernels_are_cached_when_the_private_api_changes(run, monkeypatch, change):
    run(2)  # Numba imports the rest of itself before anything is taken away
    CHANGES[change](monkeypatch)
    assert [run(3), run(3), run(4)] == [(21, True), (21, False), (28, True)]


def test_the_public_cache_heals_too(run, tmp_path, monkeypatch):
    with_another_parameter(monkeypatch)
    run()
    [index] = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert [run(), run()] == [(21, True), (21, False)]
