import os
import subprocess
import sys
from pathlib import Path

import lightning_data

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_trains_outside_the_checkout_with_no_config_file(tmp_path):
    def run(*command, **options):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", CHECKOUT)
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("dist/*"))
    package = site / "lightning_data"
    assert (package / "py.typed").is_file()
    assert sorted(os.listdir(package / "configs")) == sorted(os.listdir(CHECKOUT / "configs"))

    (package / "configs" / "mnist.yaml").rename(package / "configs" / "installed.yaml")  # tells it from the checkout
    command, env = site / "bin" / "lightning-data", os.environ | {"PYTHONPATH": str(site)}
    assert "installed" in run(command, "--help", env=env)
    assert run(command, "--version", env=env) == f"lightning-data {lightning_data.__version__}\n"
    assert (site / f"lightning_data-{lightning_data.__version__}.dist-info").is_dir()
    run(command, "fit", "--trainer.max_epochs=1", "--trainer.accelerator=cpu", env=env)
    assert len(list(tmp_path.glob("lightning_logs/version_0/checkpoints/*.ckpt"))) == 1
