from .autoencoder import Autoencoder as Autoencoder
from .classifier import Classifier as Classifier
from .detector import Detector as Detector
from .text import TextClassifier as TextClassifier
