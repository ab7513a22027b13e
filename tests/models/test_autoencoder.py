import lightning as L
import pytest

import lightning_data as ld
from lightning_data.models import Autoencoder
from tests.models.test_classifier import trainer


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "vdm", "returns": {"conditioning": "augmented", "images": "image"}, "substeps": 4},
        {
            "recipe": {"name": "affine", "scale": "zero_one", "rotation": 0, "translate": 0},
            "returns": ("index", "image"),
        },
    ],
)
def test_it_reconstructs_better_than_the_mean_image_and_steps_once_for_each_substep(options):
    L.seed_everything(0)
    data = ld.DigitsDataModule(**options)
    model, fitting = Autoencoder(data.dims, width=64, learning_rate=0.01), trainer(max_epochs=3)
    fitting.fit(model, data)
    variance = ld.DigitsDataModule(batch_size=400).batch("test")[0].var(0).mean()
    assert trainer().test(model, data, verbose=False)[0]["test_loss"] < 0.7 * variance
    assert fitting.global_step == 3 * len(data.train_dataloader()) * options.get("substeps", 1)
