import gzip
import hashlib
import json
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from samples import discs, idx
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import offbeat
from offbeat.evaluation import datasets


def part(n, seed):
    classes = np.arange(n) % 3
    return np.array([np.roll(x, shift, axis=0) for x, shift in zip(discs(n, seed), classes, strict=True)]), classes


ARRAYS = (*part(90, 0), *part(60, 1))


@pytest.fixture
def folder(tmp_path):
    for name, array in zip(datasets.FILES, ARRAYS, strict=True):
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(idx(array)))
    return tmp_path


@pytest.fixture
def mirror(folder, monkeypatch):
    """A local server of `folder`, whose files count as the originals, and the paths that it is asked for."""
    monkeypatch.setitem(datasets.CHECKSUMS, "mnist", tuple(hashlib.sha256(idx(x)).hexdigest() for x in ARRAYS))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    asked = []
    handler = type("Handler", (SimpleHTTPRequestHandler,), {"log_message": lambda self, *_: asked.append(self.path)})
    with HTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_the_protocol_against_scikit_learn(folder):
    line = f"reproduce mnist --data {folder} --detector knn --set n_neighbors=2 --normal-class 1 --json"
    done = subprocess.run([sys.executable, "-m", "offbeat", *line.split()], capture_output=True, text=True)
    x, y, test, test_y = ARRAYS
    distances = NearestNeighbors(n_neighbors=2).fit(x[y == 1].reshape(30, -1)).kneighbors(test.reshape(60, -1))[0]
    assert json.loads(done.stdout) == {"knn": {"1": pytest.approx(roc_auc_score(test_y != 1, distances.mean(axis=1)))}}
    assert "not the original" in done.stderr


def test_downloads_once_and_shows_published_means(mirror):
    url, asked = mirror
    first, second = (offbeat.reproduce("mnist", url=url, detectors="isolation-forest") for _ in range(2))
    assert len(asked) == 4
    assert (first.auroc, second.notices) == (second.auroc, [])
    heading, line = first.rows()
    assert heading[:6] == ["detector", "0", "1", "2", "mean", "published"]
    assert float(line[4]) == pytest.approx(np.mean([float(cell) for cell in line[1:4]]), abs=1e-3)
    assert line[5] == "0.923"


def test_a_damaged_cache_is_mended_and_a_wrong_download_refused(mirror, folder):
    url, asked = mirror
    load = partial(datasets.load, "mnist", None, url, lambda *_: None)
    load()
    cached = datasets.cache_folder("mnist") / datasets.FILES[1]
    cached.write_bytes(b"damaged")
    assert np.array_equal(load().train_classes, ARRAYS[1])
    assert len(asked) == 5
    cached.unlink()
    (folder / f"{cached.name}.gz").write_bytes(gzip.compress(idx(ARRAYS[1][::-1])))
    with pytest.raises(offbeat.OffbeatError, match="checksum differs"):
        load()
    assert not cached.exists()
    (folder / f"{cached.name}.gz").unlink()
    with pytest.raises(offbeat.OffbeatError, match=r"Cannot download.*--data"):
        load()


def test_an_interrupted_run_resumes(folder):
    def interrupt(task, done, total):
        if "class 2" in task:
            raise KeyboardInterrupt

    run, tasks = partial(offbeat.reproduce, "mnist", data=folder, detectors="knn"), []
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt)
    assert not any("Resumed" in notice for notice in run(settings={"n_neighbors": 1}).notices)
    resumed = run(progress=lambda task, *_: tasks.append(task))
    assert [task for task in tasks if "class" in task] == ["3/3 knn, class 2. Fitting"]
    assert resumed.auroc == run().auroc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normal_classes": [7]}, "no class 7"),
        ({"settings": {"nu": 1}}, 'setting "nu"'),
        ({"data": "."}, "has no file"),
    ],
)
def test_bad_options(folder, options, message):
    with pytest.raises(offbeat.OffbeatError, match=message):
        offbeat.reproduce("mnist", **{"data": folder} | options)
