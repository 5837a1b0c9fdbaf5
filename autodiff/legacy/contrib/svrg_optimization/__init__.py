"""`contrib.svrg_optimization`."""

from autodiff.legacy.contrib.svrg_optimization import svrg_module
