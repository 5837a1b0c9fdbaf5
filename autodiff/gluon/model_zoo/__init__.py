"""Well-known architectures, with the parameter names that MXNet's files have."""

from autodiff.gluon.model_zoo import model_store, vision
