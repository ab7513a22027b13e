from . import recipes as recipes
from . import transforms as transforms
from .datamodules.arrays import ArrayDataModule as ArrayDataModule
from .datamodules.base import DataModule as DataModule
from .datamodules.caltech import Caltech256DataModule as Caltech256DataModule
from .datamodules.cifar import CIFAR10DataModule as CIFAR10DataModule
from .datamodules.cifar import CIFAR100DataModule as CIFAR100DataModule
from .datamodules.coco import CocoDataModule as CocoDataModule
from .datamodules.digits import DigitsDataModule as DigitsDataModule
from .datamodules.downsampled import DownsampledImageNetDataModule as DownsampledImageNetDataModule
from .datamodules.folder import ImageFolderDataModule as ImageFolderDataModule
from .datamodules.hugging_face import HuggingFaceDataModule as HuggingFaceDataModule
from .datamodules.imagenet import ImageNetDataModule as ImageNetDataModule
from .datamodules.imdb import IMDBDataModule as IMDBDataModule
from .datamodules.mnist import FashionMNISTDataModule as FashionMNISTDataModule
from .datamodules.mnist import MNISTDataModule as MNISTDataModule
from .datamodules.torch_dataset import TorchDatasetDataModule as TorchDatasetDataModule
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .recipes import Recipe as Recipe
from .results.new_images import NewImages as NewImages
from .results.prediction_file import PredictionFile as PredictionFile
from .results.report import EvaluationReport as EvaluationReport
from .sources.source import Source as Source
from .targets.objects import Objects as Objects

__version__: str
