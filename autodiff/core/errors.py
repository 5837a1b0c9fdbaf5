"""The exceptions. Each is an `MXNetError`, and also the built-in error a NumPy user would catch."""

from __future__ import annotations

from collections.abc import Callable

from autodiff.core.tracebacks import ShortTraceback


class MXNetError(RuntimeError, ShortTraceback):
    """The base of every error this library raises."""

    _located = False
    is_final = False  # set once a replay has had effects, so that the call must not be made again

    def within(self, operator: str | None) -> MXNetError:
        """Put the operator's name before the message, unless an inner operator already did."""
        if operator and not self._located:
            self._located = True
            self.args = (f"{operator}: {self}",)
        return self


class ArgumentError(MXNetError, ValueError):
    """An argument has a value that makes no sense."""


class ShapeError(ArgumentError):
    """Shapes do not fit together."""


class NotScalarError(ShapeError, TypeError):
    """An array of several elements was asked for one Python number."""


class ScheduledRateError(ArgumentError, UserWarning):
    """A learning rate was set that a scheduler controls. MXNet raises `UserWarning` for it."""


class ParameterMismatchError(ArgumentError, AssertionError):
    """Stored values lack a parameter, or have one too many. MXNet asserts that."""


class ParameterShapeError(ShapeError, AssertionError):
    """A stored value does not have its parameter's shape."""


class ArgumentTypeError(MXNetError, TypeError):
    """An argument is missing, unknown, or of the wrong type or dtype."""


class ParameterDtypeError(ArgumentTypeError, AssertionError):
    """A stored value does not have its parameter's dtype."""


class OutOfRangeError(MXNetError, IndexError):
    """An index is malformed or lies outside its array."""


class AxisError(ArgumentError, IndexError):
    """An axis that the array does not have."""


class UnsupportedError(MXNetError, NotImplementedError):
    """A feature of MXNet that this library does not offer."""


class NotImplementedForSymbol(UnsupportedError, TypeError):
    """A Symbol was asked for what only an array has. Libraries raise it too, with MXNet's arguments."""

    def __init__(self, function: Callable[..., object] | str, alias: str | None = None, *args: object) -> None:
        self.function = function if isinstance(function, str) else function.__name__
        self.alias = alias
        super().__init__(
            f"{alias or self.function}: a Symbol has no values. Use operators, or bind it to arrays first."
        )

    def __reduce__(self) -> tuple[object, ...]:
        return NotImplementedForSymbol, (self.function, self.alias)


class MissingExtraError(UnsupportedError, ImportError):
    """A feature needs an optional library that is not installed."""


class AutogradError(MXNetError):
    """A gradient cannot be computed, or would be wrong."""


class AnomalyError(AutogradError, FloatingPointError):
    """`autograd.detect_anomaly` found a NaN or an infinity."""

    _located = True  # its message starts with the operator


class StaleGradientError(AutogradError, UserWarning):
    """A step would apply a gradient that no backward pass has renewed. MXNet raises `UserWarning` for it."""


class MissingFileError(FileNotFoundError, MXNetError, ValueError):
    """A file to read, or the folder of one to write, does not exist. MXNet raises one of the last two for it."""


class FormatError(MXNetError, ValueError):
    """A file is damaged or is not of the kind expected."""


class DeferredInitializationError(MXNetError):
    """A parameter was needed before its shape was known."""


class RankError(MXNetError):
    """The ranks of an MPI job disagree, or one of them is missing."""


class DeviceError(MXNetError):
    """A GPU or its driver failed, or cannot be used."""


class OutOfMemoryError(DeviceError, MemoryError):
    """A GPU has no room for an array."""


class HybridizeError(MXNetError):
    """A block hybridized with `strict=True` cannot be compiled."""


class HybridizeWarning(UserWarning):
    """A hybridized block runs eagerly, because replaying it could give another answer."""
