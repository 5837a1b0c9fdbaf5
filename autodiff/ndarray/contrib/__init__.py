"""`nd.contrib`: control flow, and operators for detection, segmentation and attention."""

from autodiff.ndarray.contrib.attention import *
from autodiff.ndarray.contrib.boxes import *
from autodiff.ndarray.contrib.control_flow import *
from autodiff.ndarray.contrib.elementwise import *
from autodiff.ndarray.contrib.hawkes import *
from autodiff.ndarray.contrib.indexes import *
from autodiff.ndarray.contrib.multibox import *
from autodiff.ndarray.contrib.normalization import *
from autodiff.ndarray.contrib.proposals import *
from autodiff.ndarray.contrib.resampling import *
from autodiff.ndarray.contrib.sketches import *
from autodiff.ndarray.contrib.window_attention import *
from autodiff.ndarray.contrib.zipfian import *
from autodiff.ndarray.grouped_updates import (
    multi_adabelief_update,
    multi_adamw_update,
    multi_lamb_update,
    multi_lans_update,
    multi_mp_adabelief_update,
    multi_mp_adamw_update,
    multi_mp_lamb_update,
    multi_mp_lans_update,
)
from autodiff.ndarray.sparse.operators import SparseEmbedding, getnnz, group_adagrad_update
from autodiff.ndarray.updates import (
    adabelief_update,
    adamw_update,
    mp_adabelief_update,
    mp_adamw_update,
)
from autodiff.operators.ctc import CTCLoss, ctc_loss
from autodiff.operators.deformable import *
from autodiff.operators.int8_layers import *
from autodiff.operators.regions import PSROIPooling, ROIAlign, RROIAlign
from autodiff.operators.unsupported import missing as _missing


def __getattr__(name: str) -> object:
    _missing("nd.contrib", name)
