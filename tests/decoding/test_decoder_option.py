"""``jpeg_decoder="pillow"`` turns the package's own decoder off."""

import sys
import tarfile

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.cli.configs import build_data

USUAL = {"val_split": 0, "batch_size": 4, "num_workers": 0}


@pytest.fixture
def root(tmp_path):
    for number in range(8):
        noise = np.random.default_rng(number).integers(0, 256, (45, 65, 3), np.uint8)
        (exif := Image.Exif())[0x0112] = number + 1
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise).resize((131, 90)).save(folder / f"{number}.jpg", subsampling=number % 3, exif=exif)
    return tmp_path / "data"


def module(root, size=48, **options):
    ops = [T.Resize((size, size))]
    return ld.ImageFolderDataModule(root, recipe=ld.Recipe(ops, ops), **USUAL | options)


def epoch(data):
    return torch.cat([batch[0] for batch in data.loader("train")])


def from_shards(root, **options):
    with tarfile.open(root.with_name("0.tar"), "w") as shard:
        for file in sorted(root.glob("*/*")):
            shard.add(file, file.name)
    return ld.WebDatasetDataModule([str(root.with_name("0.tar"))], returns=("image",), **USUAL | options).batch()


def from_config(root, **options):
    data = {"class_path": "ImageFolderDataModule", "init_args": {"data_dir": str(root), **USUAL | options}}
    (config := root.with_name("config.yaml")).write_text(yaml.safe_dump({"data": data}), "utf-8")
    return build_data(config).batch()


USES = {
    "workers": lambda root, **options: epoch(module(root, num_workers=1, **options)),
    "samples": lambda root, **options: module(root, **options).dataset("train")[0],
    "cache": lambda root, **options: epoch(module(root, cache=root.with_name("cache"), **options)),
    "skipping": lambda root, **options: epoch(module(root, on_error="skip", **options)),
    "audit": lambda root, **options: module(root, **options).audit(),
    "preprocess": lambda root, **options: module(root, **options).preprocess(root / "a" / "0.jpg"),
    "new images": lambda root, **options: ld.NewImages(root, like=module(root, **options)).batch("predict"),
    "shards": from_shards,
    "config": from_config,
}


@pytest.mark.parametrize("use", USES)
def test_only_the_builtin_decoder_needs_the_jpeg_kernel(root, monkeypatch, use):
    monkeypatch.setitem(sys.modules, "lightning_data.kernels.jpeg", None)
    USES[use](root, jpeg_decoder="pillow")
    with pytest.raises(ImportError, match=r"kernels\.jpeg"):
        USES[use](root)


@pytest.mark.parametrize("channels", [1, 3])
def test_pixels_differ_only_where_decoding_is_reduced(root, channels):
    def both(**options):
        return (epoch(module(root, channels=channels, jpeg_decoder=name, **options)) for name in ("builtin", "pillow"))

    assert torch.equal(*both())
    assert torch.equal(*both(size=8, reduced_decode=False))
    ours, pillows = both(size=8)
    assert (ours.float() - pillows).abs().mean() < 1


def test_a_cache_never_serves_the_other_decoders_pixels(root):
    def cached(folder, name):
        return epoch(module(root, cache=root.with_name(folder), cache_max_side=24, jpeg_decoder=name))

    ours, pillows = cached("one", "builtin"), cached("other", "pillow")
    assert not torch.equal(ours, pillows)
    assert torch.equal(cached("one", "pillow"), pillows)


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_resuming_with_the_other_decoder_draws_a_warning(root, is_from_first_release):
    state = module(root).loader("train").state_dict()
    if is_from_first_release:
        del state["settings"]["jpeg_decoder"]
    module(root).loader("train").load_state_dict(state)
    with pytest.warns(ld.DataWarning, match="jpeg_decoder was 'builtin' and is now 'pillow'"):
        module(root, jpeg_decoder="pillow").loader("train").load_state_dict(state)


def test_an_unknown_decoder_is_refused(root):
    with pytest.raises(ValueError, match=r"jpeg_decoder.*pillow"):
        module(root, jpeg_decoder="turbo")
