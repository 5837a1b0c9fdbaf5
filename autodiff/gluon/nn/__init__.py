"""Layers."""

from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.nn.activations import *
from autodiff.gluon.nn.basic_layers import *
from autodiff.gluon.nn.containers import *
from autodiff.gluon.nn.convolution import *
from autodiff.gluon.nn.normalization import *
from autodiff.gluon.nn.pooling import *
