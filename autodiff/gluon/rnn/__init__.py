"""Recurrent layers, which run a whole sequence as one operator, and cells, which run one step."""

from autodiff.gluon.rnn.layers import *
