"""Gluon 2.0's ready-made loaders of images, and its transforms of images with boxes."""

from autodiff.gluon.contrib.data.vision import bbox, dataloader, utils
from autodiff.gluon.contrib.data.vision.bbox import *
from autodiff.gluon.contrib.data.vision.dataloader import *
from autodiff.public_paths import submodule_importer as _submodule_importer

__getattr__ = _submodule_importer(__name__)
