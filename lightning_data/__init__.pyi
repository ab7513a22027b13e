from . import recipes as recipes
from . import transforms as transforms
from .datamodules import ArrayDataModule as ArrayDataModule
from .datamodules import DataModule as DataModule
from .errors import DataError as DataError
from .errors import DataWarning as DataWarning
from .recipes import Recipe as Recipe
from .sources.source import Source as Source
