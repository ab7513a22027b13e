"""Finding Caltech-256, and its classes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.download import RemoteFile
from lightning_data.files.trees import is_url, open_tree
from lightning_data.formats.folders.classes import file_sources, without_loose_images
from lightning_data.formats.folders.images import FolderImages
from lightning_data.sources.files import FileSource

_FOLDER = "256_ObjectCategories"
_ARCHIVE = RemoteFile(
    f"{_FOLDER}.tar",
    [f"https://data.caltech.edu/records/nyy15-4j048/files/{_FOLDER}.tar"],
    "67b4f42ca05d46448c6bb8ecd2220f6d",
)
_NAMES = """
ak47 american-flag backpack baseball-bat baseball-glove basketball-hoop bat bathtub bear beer-mug billiards binoculars
birdbath blimp bonsai-101 boom-box bowling-ball bowling-pin boxing-glove brain-101 breadmaker buddha-101 bulldozer
butterfly cactus cake calculator camel cannon canoe car-tire cartman cd centipede cereal-box chandelier-101 chess-board
chimp chopsticks cockroach coffee-mug coffin coin comet computer-keyboard computer-monitor computer-mouse conch
cormorant covered-wagon cowboy-hat crab-101 desk-globe diamond-ring dice dog dolphin-101 doorknob drinking-straw duck
dumb-bell eiffel-tower electric-guitar-101 elephant-101 elk ewer-101 eyeglasses fern fighter-jet fire-extinguisher
fire-hydrant fire-truck fireworks flashlight floppy-disk football-helmet french-horn fried-egg frisbee frog frying-pan
galaxy gas-pump giraffe goat golden-gate-bridge goldfish golf-ball goose gorilla grand-piano-101 grapes grasshopper
guitar-pick hamburger hammock harmonica harp harpsichord hawksbill-101 head-phones helicopter-101 hibiscus homer-simpson
horse horseshoe-crab hot-air-balloon hot-dog hot-tub hourglass house-fly human-skeleton hummingbird ibis-101
ice-cream-cone iguana ipod iris jesus-christ joy-stick kangaroo-101 kayak ketch-101 killer-whale knife ladder laptop-101
lathe leopards-101 license-plate lightbulb light-house lightning llama-101 mailbox mandolin mars mattress megaphone
menorah-101 microscope microwave minaret minotaur motorbikes-101 mountain-bike mushroom mussels necktie octopus ostrich
owl palm-pilot palm-tree paperclip paper-shredder pci-card penguin people pez-dispenser photocopier picnic-table
playing-card porcupine pram praying-mantis pyramid raccoon radio-telescope rainbow refrigerator revolver-101 rifle
rotary-phone roulette-wheel saddle saturn school-bus scorpion-101 screwdriver segway self-propelled-lawn-mower sextant
sheet-music skateboard skunk skyscraper smokestack snail snake sneaker snowmobile soccer-ball socks soda-can spaghetti
speed-boat spider spoon stained-glass starfish-101 steering-wheel stirrups sunflower-101 superman sushi swan
swiss-army-knife sword syringe tambourine teapot teddy-bear teepee telephone-box tennis-ball tennis-court tennis-racket
theodolite toaster tomato tombstone top-hat touring-bike tower-pisa traffic-light treadmill triceratops tricycle
trilobite-101 tripod t-shirt tuning-fork tweezer umbrella-101 unicorn vcr video-projector washing-machine watch-101
waterfall watermelon welding-mask wheelbarrow windmill wine-bottle xylophone yarmulke yo-yo zebra airplanes-101
car-side-101 faces-easy-101 greyhound tennis-shoes toad clutter
"""

CLASSES = tuple(f"{number:03d}.{name}" for number, name in enumerate(_NAMES.split(), 1))


def locate_caltech(data_dir: str | os.PathLike, download: bool, mirror: str | None) -> str | os.PathLike:
    """The folder, archive or URL that holds the class folders. If there is none, the archive is downloaded."""
    root = Path(data_dir).expanduser()
    if is_url(data_dir) or root.is_file() or (root / CLASSES[0]).is_dir():
        return data_dir
    for name in _FOLDER, _ARCHIVE.name:
        for folder in root / "caltech256", root:
            if os.path.exists(folder / name):
                return folder / name
    return _ARCHIVE.fetch(root / "caltech256", download, mirror)


def read_caltech(
    location: str | os.PathLike, storage_options: Mapping[str, Any] | None = None
) -> dict[str, FileSource]:
    """The one split of Caltech-256, from what `locate_caltech` returns."""
    tree = open_tree(location, storage_options)
    images = without_loose_images(tree, FolderImages.below("", tree.walk(), "torchvision"))
    counts = images.counts()
    absent = [name for name in CLASSES if not counts.get(name)]
    if len(absent) == len(CLASSES):
        raise DataError(f'{tree.location} has no images in folders such as "{CLASSES[0]}". Fetch it again.')
    if absent:
        warn(f"{tree.location} has no images of {len(absent)} of the 257 classes: {listed(absent)}.")
    return file_sources(tree, {"train": images}, list(CLASSES))
