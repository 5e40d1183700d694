"""The training loop, and each network's objective against its formula."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from samples import cloud, discs, quick
from scipy.spatial.distance import mahalanobis
from torch import nn

import offbeat
from offbeat.detectors import VAE, VAESVDD, AnoGAN, AutoEncoder, Context, DeepSVDD, SparseAutoEncoder, create
from offbeat.detectors.neural import loop, networks
from offbeat.detectors.neural.vae import negative_elbo

ROWS, NEW = cloud(400, 6).to_numpy(), cloud(50, 6, seed=1).to_numpy()


def test_the_published_layers():
    encoder, decoder = networks.published(channels=1, outputs=10)

    def trace(network, x):
        seen = []
        for layer in network:
            x = layer(x)
            if hasattr(layer, "weight"):
                assert layer.weight.shape[2:] in ((), (3, 3))
                seen.append(tuple(x.shape[1:]))
            else:
                assert isinstance(layer, nn.ReLU | nn.Flatten | nn.Unflatten)
        return seen

    assert trace(encoder, torch.zeros(1, 1, 28, 28)) == [
        (64, 28, 28), (64, 14, 14), (128, 14, 14), (128, 7, 7), (256, 7, 7), (256, 3, 3), (2304,), (10 + 10,),
    ]  # fmt: skip
    assert trace(decoder, torch.zeros(1, 10)) == [(10,), (2304,), (128, 7, 7), (64, 14, 14), (1, 28, 28)]


def test_the_paper_preset_keeps_its_centre_and_draws_pictures_in(tmp_path):
    pictures = discs(8, side=20)
    before, after = (VAESVDD(preset="paper", epochs=1, sphere_epochs=n).fit(pictures) for n in (0, 6))
    assert (after.chosen["learning_rate"], after.chosen["batch_size"], after.centre.shape) == (1e-4, 100, (10,))
    assert np.array_equal(before.centre, after.centre)
    codes = before._each(lambda network, x: network["encoder"](x)[:, :10], pictures.reshape(8, -1).astype(np.float32))
    assert before.centre == pytest.approx(codes.mean(axis=0), abs=1e-4)
    assert before.score(pictures) == pytest.approx(((codes - codes.mean(axis=0)) ** 2).sum(axis=1), rel=1e-3)
    assert not np.allclose(after.score(pictures), before.score(pictures))


def test_shrinking_the_sphere_lowers_the_distances():
    loose, tight = (VAESVDD(preset="paper", sphere_epochs=n).fit(ROWS).score(ROWS).mean() for n in (0, 60))
    assert tight < loose / 2


def test_the_default_sphere_is_the_mahalanobis_distance_of_the_hidden_layers():
    detector = VAESVDD(epochs=0, width=8, weight_decay=1e-9).fit(ROWS)
    train, new = (detector._each(lambda network, x: network["encoder"](x), x) for x in (ROWS, NEW))
    inverse = np.linalg.inv(np.cov(train.T, bias=True))
    expected = [mahalanobis(h, train.mean(axis=0), inverse) ** 2 for h in new]
    assert detector.score(NEW) == pytest.approx(expected, rel=1e-3)


def test_the_elbo_against_torch_distributions():
    code = torch.tensor(NEW)
    q = torch.distributions.Normal(code[:, :3], (code[:, 3:] / 2).exp())
    expected = torch.distributions.kl_divergence(q, torch.distributions.Normal(0, 1)).sum(1) + code[:, 0]
    assert negative_elbo(code, lambda z: z[:, 0], None).tolist() == pytest.approx(expected.tolist())


def test_an_autoencoders_score_is_its_squared_error():
    detector = AutoEncoder(epochs=3).fit(ROWS * 7 + 3)
    error = ((detector.reconstruct(NEW) - NEW) ** 2).sum(axis=1)
    assert detector.score(NEW) == pytest.approx(error / (ROWS * 7).var(axis=0).mean())


@pytest.mark.parametrize("rho", [0.05, 0.4])
def test_a_sparse_code_is_as_active_as_asked(rho):
    detector = SparseAutoEncoder(rho=rho).fit(ROWS)
    active = detector._each(lambda network, x: network["encoder"](x).sigmoid(), ROWS).mean(axis=0)
    assert active == pytest.approx(rho, abs=0.03)


def test_deep_svdd_has_no_way_to_collapse():
    detector = DeepSVDD(epochs=1, sphere_epochs=1).fit(discs(40))
    assert not [name for name in detector.weights if name.startswith("phi") and name.endswith("bias")]
    assert np.abs(detector.centre).min() >= 0.1


def test_the_soft_boundary_leaves_the_inner_items_alone():
    def spread(objective):
        scores = DeepSVDD(objective=objective, nu=0.05).fit(ROWS).score(ROWS)
        return np.quantile(scores, 0.95) / np.median(scores)

    assert spread("soft-boundary") < spread("one-class")


def test_anogans_search_closes_the_gap():
    early, late = (AnoGAN(epochs=20, search_steps=steps).fit(ROWS).score(NEW) for steps in (1, 100))
    assert late.mean() < 0.9 * early.mean()


def test_early_stopping_ends_the_run_and_keeps_the_best_weights():
    steps = []
    trainer = loop.Trainer(torch.zeros(300, 1), Context(progress=lambda *at: steps.append(at[1])), 10, 0.01, "cpu")
    layer = nn.Linear(1, 1)
    trainer.initialise(layer)
    trainer.run("", [(layer, lambda x: (layer(x) - (9 if layer.training else 0.6)).square().mean())], 300, anneal=False)
    assert layer.bias.item() == pytest.approx(0.6, abs=0.05)
    assert steps[-2:] == [20 * (3 + loop.PATIENCE) - 1, 300]


@pytest.mark.parametrize("name", ["autoencoder", "vae", "deep-svdd", "vae-svdd", "anogan"])
def test_a_diverged_loss_is_an_error(name):
    with pytest.raises(offbeat.OffbeatError, match="Lower the setting learning_rate"):
        offbeat.fit(ROWS, name, settings=quick(name) | {"learning_rate": 1e6})


@pytest.mark.parametrize("detector", [DeepSVDD(), VAESVDD(preset="paper", learning_rate=0.01, sphere_epochs=100)])
def test_a_collapsed_sphere_is_an_error(detector):
    with pytest.raises(offbeat.OffbeatError, match=r"collapsed.*weight_decay"):
        offbeat.fit(ROWS, detector, settings={"weight_decay": 1e6, "learning_rate": 0.01})


def test_global_state_is_neither_used_nor_changed():
    torch.manual_seed(1)
    state, once = torch.get_rng_state(), VAE(epochs=2).fit(ROWS).score(NEW)
    assert torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(2)
    with torch.inference_mode():
        assert np.array_equal(VAE(epochs=2).fit(ROWS).score(NEW), once)
    assert not np.allclose(VAE(epochs=2).fit(ROWS, Context(seed=1)).score(NEW), once)


def test_a_gpu_is_preferred(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert loop.best_device() == "cuda"
    assert np.isfinite(create("vae", {"device": "cpu", "epochs": 0}).fit(ROWS).score(NEW)).all()


def test_without_pytorch(tmp_path):
    offbeat.fit(ROWS, VAE(epochs=1)).save(tmp_path / "m")
    np.save(tmp_path / "x.npy", discs(30))

    def run(line):
        program = "import sys; sys.modules['torch'] = None; from offbeat.cli import main; main()"
        return subprocess.run([sys.executable, "-c", program, *line.split()], cwd=tmp_path, capture_output=True)

    assert run("info m").returncode == run("fit x.npy -o auto").returncode == 0
    refused = run("fit x.npy -o deep --detector vae-svdd")
    assert refused.returncode == 2
    assert b"pip install" in refused.stderr
    assert b"[deep]" in refused.stderr


@pytest.mark.parametrize("name", ["autoencoder", "sparse-autoencoder", "vae", "deep-svdd", "vae-svdd", "anogan"])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_a_narrow_tables_far_rows_are_flagged(name, columns):
    far = np.vstack([np.eye(columns), -np.eye(columns)]) * 8
    assert offbeat.fit(cloud(500, columns).to_numpy(), name).detect(far)["is_anomaly"].all()
