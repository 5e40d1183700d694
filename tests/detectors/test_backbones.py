"""The pretrained networks of `patches`: which kinds work, and how a model knows its own again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from samples import TINY_WEIGHTS, discs

import offbeat
from offbeat import storage
from offbeat.detectors import Patches, patches
from offbeat.detectors.neural import feature_maps, pretrained, provenance
from offbeat.detectors.neural.preprocessing import read_normalisation

SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = SMALL | {"image_size": 48, "patch_size": 16}
TOWERS = {"vision_config": VIT, "text_config": SMALL | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}}
STAGES = {"hidden_sizes": [16, 16, 32, 32], "depths": [1, 1, 1, 1]}
SWIN = {"embed_dim": 8, "depths": [2, 2, 2, 1], "num_heads": [1, 1, 2, 2]}
#: The class that is saved, and its configuration.
NETWORKS = {
    "ConvNextModel": STAGES,
    "ConvNextForImageClassification": STAGES,
    "ConvNextV2Model": STAGES,
    "SwinModel": SWIN,
    "SwinForImageClassification": SWIN,
    "Swinv2Model": SWIN,
    "FocalNetModel": {"embed_dim": 8, "depths": [1, 1, 1, 1]},
    "CLIPModel": TOWERS,
    "CLIPForImageClassification": TOWERS,
    "CLIPVisionModel": VIT,
    "CLIPVisionModelWithProjection": VIT,
    "SiglipModel": TOWERS,
    "SiglipVisionModel": VIT,
    "BeitModel": VIT | {"use_absolute_position_embeddings": True},
    "BeitForImageClassification": VIT | {"use_relative_position_bias": True},
    "DeiTForImageClassificationWithTeacher": VIT,
    "ViTForImageClassification": VIT,
    "ViTModel": VIT | {"num_channels": 1},
    "ViTMAEForPreTraining": VIT | {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1},
    "ViTMSNModel": VIT,
    "Dinov2WithRegistersModel": VIT,
    "DINOv3ViTModel": VIT | {"num_register_tokens": 4},
    "YolosModel": VIT | {"image_size": [48, 48], "num_detection_tokens": 5},
    "ResNetForImageClassification": STAGES | {"embedding_size": 8, "layer_type": "basic"},
    "RegNetModel": STAGES | {"embedding_size": 8, "groups_width": 8},
    "EfficientNetModel": {"width_coefficient": 0.25, "depth_coefficient": 0.2, "hidden_dim": 320},
    "MobileNetV1Model": {"depth_multiplier": 0.1},
    "MobileNetV2Model": {"depth_multiplier": 0.2},
}
NORMAL, NEW = discs(8, side=20, tint=[1, 0.6, 0.2]), discs(3, 1, side=20, tint=[1, 0.6, 0.2])


def save_random(folder, name, options):
    cls = getattr(transformers, name)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = cls(cls.config_class(**options))
        for layer in network.modules():  # some defaults are so small that no signal reaches the last layers
            if isinstance(layer, torch.nn.Conv2d):
                torch.nn.init.kaiming_normal_(layer.weight)
                if layer.groups == layer.in_channels > 1:  # like trained ones, these should mostly keep to their place
                    layer.weight.data *= 0.3
                    layer.weight.data[..., layer.kernel_size[0] // 2, layer.kernel_size[1] // 2] = 1
            elif isinstance(layer, torch.nn.BatchNorm2d):
                layer.reset_parameters()
    network.save_pretrained(folder)
    return str(folder)


def edit(path, **values):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))


def fitted_on(weights):
    return Patches(weights=weights, side=56).fit(NORMAL / 255)


def reloaded(detector):
    return storage.from_bytes(storage.to_bytes(detector), Patches)


def as_format_1(detector):
    detector = reloaded(detector)
    detector.provenance = detector.preset_values = None
    return reloaded(detector)


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TINY_WEIGHTS, tmp_path / "weights")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_defect_lands_at_its_place(name, tmp_path):
    weights = save_random(tmp_path, name, NETWORKS[name])
    for height, width, row, column in [(208, 368, 2, 16), (368, 208, 16, 2)]:
        normal = np.random.default_rng(0).normal(0.5, 0.002, (3, height, width, 3))
        odd = normal[:1].copy()
        odd[:, 16 * row : 16 * row + 32, 16 * column : 16 * column + 32] = [1, 0, 0.3]
        detector = Patches(weights=weights, side=277, n_neighbors=1).fit(normal[1:])
        heat = detector.assess(odd)[1]["map"][0]
        assert heat.shape == (height // 16, width // 16)
        hot = np.argwhere(heat > 0.6 * heat.max())
        blur = 0.5 if "num_hidden_layers" in str(NETWORKS[name]) else 3 if "MobileNet" in name else 2  # in patches
        assert hot.mean(axis=0) == pytest.approx([row + 0.5, column + 0.5], abs=blur)
        assert len(hot) < heat.size / 2
        assert np.array_equal(reloaded(detector).assess(odd)[1]["map"][0], heat)


@pytest.mark.parametrize("name", ["SwinModel", "Swinv2Model", "ConvNextModel", "EfficientNetModel"])
def test_a_thin_strip_is_taken_and_leaves_the_network_as_it_was(name, tmp_path):
    backbone = pretrained.backbone(save_random(tmp_path, name, NETWORKS[name]))
    picture = NEW[:1].astype(np.float32) / 255
    before = backbone.features(picture, 168, [1])
    assert backbone.features(picture[:, :2], 56, [1]).shape[2] == 10
    assert np.array_equal(backbone.features(picture, 168, [1]), before)


def test_swins_features_are_those_of_its_third_stage(tmp_path):
    backbone = pretrained.backbone(save_random(tmp_path, "SwinForImageClassification", SWIN))
    network, stages = backbone.checkpoint.network, []
    hook = network.encoder.layers[2].downsample.register_forward_pre_hook(lambda _, inputs: stages.append(inputs[0]))
    picture = np.random.default_rng(0).random((1, 224, 448, 3), np.float32)
    pixels = (picture - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    with torch.no_grad():
        network(torch.tensor(pixels).movedim(-1, 1))
    hook.remove()
    features = backbone.features(picture, 317, [1])
    np.testing.assert_allclose(features[:, :, :, 0], stages[0].view(1, 14, 28, -1), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("BertModel", SMALL | {"vocab_size": 8}, 'a "bert" takes no pictures'),
        ("LevitModel", {"hidden_sizes": [16] * 3, "depths": [1] * 3}, "must take pictures of any size"),
    ],
)
def test_other_networks_are_refused(name, options, message, tmp_path):
    with pytest.raises(offbeat.OffbeatError, match=message):
        fitted_on(save_random(tmp_path, name, options))


def test_a_network_whose_patches_lie_elsewhere_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_maps.Layout, "of", feature_maps.Layout.of_format_1)  # blind to trailing tokens
    with pytest.raises(offbeat.OffbeatError, match="do not follow the picture's patches"):
        fitted_on(save_random(tmp_path, "YolosModel", NETWORKS["YolosModel"]))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ViT", {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.6, 0.7]}),
        ("ViT", {"image_mean": 0.5, "image_std": 0.25}),
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_normalize": False, "do_rescale": False}),
        ("ViT", {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]}),
        ("EfficientNet", {"rescale_factor": 1 / 127.5, "rescale_offset": True, "include_top": True}),
    ],
)
def test_the_normalisation_against_transformers_image_processors(name, settings, tmp_path):
    cls = getattr(transformers, f"{name}ImageProcessorPil", None) or getattr(transformers, f"{name}ImageProcessor")
    processor = cls(do_resize=False, **settings)
    processor.save_pretrained(tmp_path)
    normalisation = read_normalisation(tmp_path)
    expected = np.moveaxis(processor(NEW[0])["pixel_values"][0], 0, -1)
    np.testing.assert_allclose((NEW[0] / 255 - normalisation.mean) / normalisation.deviation, expected, atol=1e-5)


def test_the_normalisation_may_be_in_the_file_of_a_whole_processor(tmp_path):
    edit(tmp_path / "processor_config.json", image_processor={"image_mean": [0.1, 0.2, 0.3]})
    assert read_normalisation(tmp_path).mean == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"image_std": 0}', '{"image_mean": [1, 2]}', '{"image_mean": "a"}', '{"rescale_factor": 0}']
)
def test_unusable_preprocessing_is_refused(text, folder):
    (folder / "preprocessor_config.json").write_text(text)
    with pytest.raises(offbeat.OffbeatError, match="image_mean and image_std hold one number or three"):
        fitted_on(folder)


@pytest.mark.parametrize("change", [{"image_mean": 0}, {"image_std": 3}, {"do_normalize": False}, None])
def test_a_model_keeps_the_preprocessing_that_it_was_fitted_with(change, folder):
    path = folder / "preprocessor_config.json"
    edit(path, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    detector = fitted_on(folder)
    expected = detector.score(NEW / 255)
    edit(path, **change) if change else path.unlink()
    assert np.array_equal(reloaded(detector).score(NEW / 255), expected)
    assert not np.allclose(fitted_on(folder).score(NEW / 255), expected)


@pytest.mark.parametrize("change", [{"hidden_act": "relu"}, {"layer_norm_eps": 0.01}, {"num_attention_heads": 4}])
def test_another_configuration_is_refused(change, folder):
    detector = fitted_on(folder)
    edit(folder / "config.json", **change)
    with pytest.raises(offbeat.OffbeatError, match=r"config\.json has other values"):
        reloaded(detector).score(NEW / 255)


def test_a_configuration_of_other_sizes_is_refused(folder):
    edit(folder / "config.json", image_size=224)
    with pytest.raises(offbeat.OffbeatError, match=r"gives embeddings\.position_embeddings another shape"):
        fitted_on(folder)


def test_saving_the_network_again_is_harmless(tmp_path, monkeypatch):
    weights = save_random(tmp_path / "first", "ViTForImageClassification", VIT)
    detector = fitted_on(weights)
    transformers.AutoModel.from_pretrained(weights).save_pretrained(tmp_path / "again", max_shard_size="40KB")
    edit(tmp_path / "again/config.json", transformers_version="9.0.0", hidden_dropout_prob=0.3, return_dict=False)
    monkeypatch.setenv("OFFBEAT_WEIGHTS", str(tmp_path / "again"))
    assert len(list((tmp_path / "again").glob("*.safetensors"))) > 1
    assert np.array_equal(reloaded(detector).score(NEW / 255), detector.score(NEW / 255))


def test_format_1_ignores_the_flags_as_it_did_when_fitted(folder):
    edit(folder / "preprocessor_config.json", image_mean=[0.1] * 3)
    detector = fitted_on(folder)
    edit(folder / "preprocessor_config.json", do_normalize=False)
    assert np.array_equal(as_format_1(detector).score(NEW / 255), detector.score(NEW / 255))


def test_format_1_checks_a_copy_against_the_folder_that_it_was_fitted_on(folder, monkeypatch):
    detector = fitted_on(TINY_WEIGHTS)
    monkeypatch.setenv("OFFBEAT_WEIGHTS", str(folder))
    assert np.array_equal(as_format_1(detector).score(NEW / 255), detector.score(NEW / 255))
    edit(folder / "config.json", hidden_act="relu")
    with pytest.raises(offbeat.OffbeatError, match=r"config\.json has other values"):
        as_format_1(detector).score(NEW / 255)


def test_the_default_weights_are_pinned_and_known_to_format_1(tmp_path, monkeypatch):
    """With the real DINOv2, which is downloaded once."""
    detector = fitted_on(provenance.DEFAULT_WEIGHTS)
    assert (detector.revision, detector.checksum) == (provenance.DEFAULT_REVISION, provenance.DEFAULT_CHECKSUM)
    downloaded = pretrained.backbone(provenance.DEFAULT_WEIGHTS).checkpoint
    downloaded.network.save_pretrained(tmp_path)
    monkeypatch.setenv("OFFBEAT_WEIGHTS", str(tmp_path))
    assert as_format_1(detector).score(NEW / 255) == pytest.approx(detector.score(NEW / 255))
    edit(tmp_path / "preprocessor_config.json", image_mean=[0.5] * 3)
    with pytest.raises(offbeat.OffbeatError, match=r"should have the image_mean \[0.485, 0.456, 0.406\]"):
        as_format_1(detector).score(NEW / 255)
    (tmp_path / "preprocessor_config.json").unlink()
    edit(tmp_path / "config.json", hidden_act="gelu_new")
    with pytest.raises(offbeat.OffbeatError, match=r"config\.json has other values"):
        as_format_1(detector).score(NEW / 255)


def test_tuning_the_presets_changes_no_saved_model(monkeypatch):
    fixtures = Path(TINY_WEIGHTS).parent
    monkeypatch.chdir(fixtures.parent)

    def released():
        return offbeat.load(fixtures / "format1/pictures-patches.offbeat").score(fixtures / "format1/new.npy")

    detector = Patches(weights=TINY_WEIGHTS, side=168).fit(NORMAL / 255)
    expected, expected_released = detector.score(NEW / 255), released()
    tuned = replace(patches.PRESETS["accurate"], depths=[0.5], mix=[], blend=0.1, neighbours=2)
    monkeypatch.setitem(patches.PRESETS, "accurate", tuned)
    monkeypatch.setattr(patches, "TOP", 0.5)
    assert np.array_equal(reloaded(detector).score(NEW / 255), expected)
    assert np.array_equal(released(), expected_released)
    refitted = reloaded(detector.fit(NORMAL / 255))
    assert (refitted.preset_values, refitted.top) == (tuned, 0.5)
