import shutil
from pathlib import Path


def write(folder: Path, samples: Path) -> None:
    """The archive of 1,000 training and 1,000 test reviews, and Keras's word index."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(samples / "imdb" / "aclImdb_sample.tar.gz", folder / "aclImdb_v1.tar.gz")
    shutil.copyfile(samples / "imdb" / "imdb_word_index.json.gz", folder / "imdb_word_index.json.gz")
