"""Datasets, samplers and the loader that turns them into batches."""

from autodiff.gluon.data import batchify, vision
from autodiff.gluon.data.dataloader import DataLoader
from autodiff.gluon.data.dataset import *
from autodiff.gluon.data.sampler import *
