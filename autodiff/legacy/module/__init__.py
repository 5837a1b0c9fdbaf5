"""`mod`: training and prediction loops over a Symbol."""

from autodiff.legacy.module.base_module import *
from autodiff.legacy.module.bucketing_module import *
from autodiff.legacy.module.module import *
from autodiff.legacy.module.python_module import *
from autodiff.legacy.module.sequential_module import *
