"""`Estimator`, a training loop that event handlers extend."""

from autodiff.gluon.contrib.estimator.batch_processor import BatchProcessor
from autodiff.gluon.contrib.estimator.estimator import Estimator
from autodiff.gluon.contrib.estimator.event_handler import *
from autodiff.gluon.contrib.estimator.history import History
