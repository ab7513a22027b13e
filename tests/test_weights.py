import numpy as np
import pytest
import transformers
from huggingface_hub import constants
from PIL import Image

from lightning_data import recipes
from lightning_data.transforms.stack import Stack
from tests.transforms.colour_cases import draws

# At a short side of 256 the long one is 343, so a crop of 224 starts at 59.5, which torchvision would round up.
PHOTOGRAPH = Image.fromarray(np.random.default_rng(0).integers(60, 190, (50, 67, 3), np.uint8)).resize((402, 300))


@pytest.fixture
def on_hub(tmp_path, monkeypatch):
    """Put a processor into an offline cache of the hub, and give the model's name."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(processor):
        commit = "a" * 40
        snapshot = tmp_path / "models--owner--model" / "snapshots" / commit
        processor.save_pretrained(snapshot)
        (snapshot / "config.json").write_text('{"model_type": "vit"}')
        return f"hf-hub:owner/model@{commit}"

    return publish


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("ViT", {}),
        ("ViT", {"size": {"height": 64, "width": 96}, "do_normalize": False, "rescale_factor": 1 / 127.5}),
        ("Bit", {"size": {"shortest_edge": 256}}),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        *[(family, {}) for family in ("ConvNext", "CLIP", "Siglip", "DeiT", "Beit", "MobileNetV1", "MobileNetV2")],
    ],
)
def test_pretrained_evaluates_like_the_image_processor_of_transformers(on_hub, family, settings):
    processor = getattr(transformers, f"{family}ImageProcessor")(**settings)
    theirs = processor(PHOTOGRAPH, return_tensors="pt")["pixel_values"]
    stack = Stack(recipes.pretrained(on_hub(processor)).eval)
    (ours,) = stack.finish(stack.start([np.array(PHOTOGRAPH)], draws(1)), draws(1))
    assert ours.pixels.shape == theirs.shape
    grey_levels = 255 * (ours.scaling.undo(ours.pixels) - ours.scaling.undo(theirs)).abs()
    assert grey_levels.max() < 2.01
    assert grey_levels.mean() < 0.4


@pytest.mark.parametrize(
    ("family", "settings"), [("Detr", {}), ("ViT", {"do_resize": False}), ("CLIP", {"do_center_crop": False})]
)
def test_a_processor_that_our_ops_cannot_follow_is_refused(on_hub, family, settings):
    with pytest.raises(ValueError, match="something other than resize"):
        recipes.pretrained(on_hub(getattr(transformers, f"{family}ImageProcessor")(**settings)))
