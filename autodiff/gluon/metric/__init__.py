"""The metrics of Gluon 2.0, which weigh every sample alike. `mx.metric` has those of 1.x."""

from autodiff.gluon.metric.base import *
from autodiff.gluon.metric.classification import *
from autodiff.gluon.metric.regression import *
from autodiff.gluon.metric.wrappers import *
