"""`mod`: training and prediction loops over a Symbol."""

from autodiff.legacy.module.base_module import *
from autodiff.legacy.module.bucketing_module import *
from autodiff.legacy.module.module import *
