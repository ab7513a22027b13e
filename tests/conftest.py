import os
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from torch.utils.data import DataLoader
from tqdm import tqdm

SAMPLES = Path(os.environ.get("LIGHTNING_DATA_SAMPLES", Path(__file__).resolve().parents[2] / "shared" / "data"))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tests run side by side
tqdm.set_lock(threading.RLock())  # its own is shared with forked processes, and one that a test kills may hold it
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def needs():
    """Skip a test whose outside data or program is absent. Under `.ci/run`, which provides all, fail instead."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("LIGHTNING_DATA_TEST_ALL") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def samples(needs):
    """The folder of real sample data."""
    needs(SAMPLES.is_dir(), f"the sample data in {SAMPLES}")
    return SAMPLES


@pytest.fixture(scope="session")
def server(needs, tmp_path_factory):
    """A real S3 server."""
    from tests.s3_server import S3Server

    needs(S3Server.is_installed(), "SeaweedFS's program `weed` on the PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with S3Server(tmp_path_factory.mktemp("s3")) as server:
            yield server


@pytest.fixture
def restarting(server):
    """For tests that stop the server."""
    yield server
    server.kill()
    server.__enter__()


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    """Keep tests from the user's cache, and from each other's `seed_everything`."""
    monkeypatch.setenv("LIGHTNING_DATA_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ.pop("PL_GLOBAL_SEED", None)
    # Lightning patches this while it calls a dataloader hook, and leaves it patched if the hook raises.
    monkeypatch.setattr(DataLoader, "__setattr__", DataLoader.__setattr__)


@pytest.fixture
def arrays():
    """120 noise images of 20 x 20 x 3, and labels in four classes of 60, 30, 20 and 10."""
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (120, 20, 20, 3), np.uint8), rng.permutation(np.repeat(range(4), [60, 30, 20, 10]))
