"""For test modules that use `datasets`: import this fixture."""

import pytest


@pytest.fixture(autouse=True)
def offline_datasets(monkeypatch, tmp_path_factory):
    """No request leaves `datasets`, not even the one that counts a download, and its cache is a fresh folder."""
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("datasets"))
