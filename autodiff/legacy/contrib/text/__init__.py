"""`contrib.text`: vocabularies, and word vectors from text files."""

from autodiff.gluon.contrib.data import vocabulary as utils
from autodiff.gluon.contrib.data import vocabulary as vocab
from autodiff.legacy.contrib.text import embedding

__all__ = ["embedding", "utils", "vocab"]
