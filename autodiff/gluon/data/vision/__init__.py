"""Datasets of images, and transforms for them."""

from autodiff.gluon.data.vision import transforms
from autodiff.gluon.data.vision.datasets import *
