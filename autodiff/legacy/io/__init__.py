"""`io`: the data iterators of MXNet 1.x."""

from autodiff.legacy.io.base import *
from autodiff.legacy.io.detection_records import *
from autodiff.legacy.io.image_records import *
from autodiff.legacy.io.mnist import *
from autodiff.legacy.io.tables import *
from autodiff.legacy.io.wrappers import *
