"""Well-known architectures: MXNet's for vision, and Hugging Face's for text."""

from autodiff.gluon.model_zoo import model_store, text, vision
