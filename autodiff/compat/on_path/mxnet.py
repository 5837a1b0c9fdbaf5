"""What `import mxnet` finds in a spawned process. It installs the alias there, and gives way to it."""

import sys

from autodiff.compat import install

if __name__ == "mxnet":
    del sys.modules["mxnet"]
    install()
