"""Image classifiers. Each has `features` and `output`, and takes "NCHW" batches."""

from autodiff.gluon.model_zoo.vision.catalogue import get_model
from autodiff.gluon.model_zoo.vision.densenet import *
from autodiff.gluon.model_zoo.vision.inception import *
from autodiff.gluon.model_zoo.vision.mobilenet import *
from autodiff.gluon.model_zoo.vision.resnet import *
from autodiff.gluon.model_zoo.vision.squeezenet import *
from autodiff.gluon.model_zoo.vision.vgg import *
