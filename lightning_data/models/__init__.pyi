from .autoencoder import Autoencoder as Autoencoder
from .classifier import Classifier as Classifier
from .detector import Detector as Detector
from .segmenter import Segmenter as Segmenter
from .text import TextClassifier as TextClassifier
