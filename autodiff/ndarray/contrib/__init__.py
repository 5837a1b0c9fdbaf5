"""`nd.contrib`: control flow, and operators for detection, segmentation and attention."""

from autodiff.ndarray.contrib.attention import *
from autodiff.ndarray.contrib.boxes import *
from autodiff.ndarray.contrib.elementwise import *
from autodiff.ndarray.contrib.indexes import *
from autodiff.ndarray.contrib.multibox import *
from autodiff.ndarray.contrib.normalization import *
from autodiff.ndarray.contrib.resampling import *
from autodiff.ndarray.contrib.unsupported import missing as _missing
from autodiff.ndarray.ctc import CTCLoss, ctc_loss
from autodiff.ndarray.regions import ROIAlign


def __getattr__(name: str) -> object:
    _missing("nd.contrib", name)
