"""`Formula`: a number that remembers how it follows from a call's free sizes and numbers.

It acts as its value in one example call. A comparison gives that call's answer, and leaves a guard in its `Scope`; a
conversion, such as `int()`, leaves a guard that fixes it. So code needs no changes to be right for formulas, and what
it builds holds for every call that passes the guards. `typical`, `same` and `derived` ask without leaving guards.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from autodiff.core import polynomials
from autodiff.core.polynomials import Terms
from autodiff.core.sources import Source, users_line

T = TypeVar("T")

LEAST_FREE_SIZE = 2  # 0 and 1 mean something of their own, in broadcasting above all
_TYPICAL_SIZE = 96  # a free size counts as this at least, so that code compiled for a small example suits large calls
_PROBE = 1_000_003


class _Optimizing(threading.local):
    """Whether the compiler is at work. It takes a short cut where two sizes are equal, and is right without it."""

    is_on = False


optimizing = _Optimizing()


class Guard(NamedTuple):
    """That a formula is `==`, `!=` or `>=` zero."""

    formula: Formula
    relation: str
    source: Source | None  # the user's line
    is_users: bool  # whether the user's code asked, and no operator


class Scope:
    """The formulas of one trace, each of which exists once, and the guards that they have left."""

    def __init__(self) -> None:
        self.formulas: list[Formula] = []
        self.symbols: list[Formula] = []
        self.guards: dict[tuple[int, str], Guard] = {}
        self.fixed: dict[int, Source | None] = {}  # the symbols that a conversion fixed, by serial, and where
        self.has_equations = False  # if not, formulas that differ are equal only by chance
        self.is_users: Callable[[], bool] = lambda: False  # whether the user's code is running
        self.find_line: Callable[[], Source | None] = users_line
        self._known: dict[Hashable, Formula] = {}

    def size(self, value: int, least: int = LEAST_FREE_SIZE) -> Formula:
        """A new symbol for the size of an axis."""
        self.symbols.append(Formula(self, value, max(value, _TYPICAL_SIZE), low=least))
        return self.symbols[-1]

    def number(self, value: float) -> Formula:
        """A new symbol for any integer, or any float."""
        self.symbols.append(Formula(self, value, value))
        return self.symbols[-1]

    def polynomial(self, terms: Terms) -> Any:
        """The formula of these terms, or an integer."""
        if not terms.keys() - {()}:
            return terms.get((), 0)
        if len(terms) == 1 and len(only := next(iter(terms))) == 1 and terms[only] == 1:
            return self.formulas[only[0]]
        key = frozenset(terms.items())
        if key not in self._known:
            value, usual, probe = (self._total(terms, operator.attrgetter(x)) for x in ("value", "typical", "probe"))
            self._known[key] = Formula(self, value, usual, self._low(terms), terms, probe=probe)
        return self._known[key]

    def _total(self, terms: Terms, read: Callable[[Formula], int]) -> int:
        return sum(x * math.prod(read(self.formulas[at]) for at in factors) for factors, x in terms.items())

    def _low(self, terms: Terms) -> float:
        rises = all(x > 0 and all(self.formulas[at].low >= 0 for at in part) for part, x in terms.items() if part)
        return self._total(terms, operator.attrgetter("low")) if rises else -math.inf

    def call(self, function: Callable[..., Any], operands: tuple[Any, ...], low: float = -math.inf) -> Formula:
        """The formula `function(*operands)`, of which nothing more is known than that it is at least `low`."""
        key = (function, _key(operands))
        if key not in self._known:
            value = function(*example(operands))
            usual, probe = value, None
            if function is operator.floordiv and type(value) is int:
                usual = function(*_mapped(operands, lambda x: x.typical or 1))
                probe = function(*_mapped(operands, lambda x: x.probe or 1))
            self._known[key] = Formula(self, value, usual, low, None, function, operands, probe)
        return self._known[key]

    def line(self) -> Source | None:
        """The user's line that is running."""
        return None if optimizing.is_on else self.find_line()

    def require(self, formula: Formula, relation: str) -> None:
        """Add a guard."""
        self.has_equations |= relation == "==" and type(formula.value) is int and formula.probe != 0
        if (formula.serial, relation) not in self.guards:
            source = self.line()
            self.guards[formula.serial, relation] = Guard(formula, relation, source, self.is_users())


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Formula, other: Any) -> Any:
        if type(other) not in (int, float, bool, Formula) or (type(other) is Formula and other.scope is not self.scope):
            return _with_foreign(function, self, other, reflected)
        left, right = (other, self) if reflected else (self, other)
        is_whole = type(example(left)) is not float and type(example(right)) is not float
        if function in (operator.truediv, operator.floordiv, operator.mod) and not right:
            return function(example(left), example(right))  # which raises
        if is_whole and function in _ON_INTEGERS:
            return _ON_INTEGERS[function](self.scope, left, right)
        if function in _COMPARISONS:
            return bool(self.scope.call(function, (left, right)))
        if function is operator.pow:  # whose result may have another type
            return _power(self.scope, left, right)
        return self.scope.call(function, (left, right))

    return method


def _with_foreign(function: Callable[[Any, Any], Any], own: Formula, other: Any, reflected: bool) -> Any:
    """An array's own method takes a formula. Anything else that counts gets a plain number."""
    if other is None or getattr(other, "__array_priority__", 0) > 0 or getattr(other, "__array_ufunc__", 0) is None:
        return NotImplemented
    if isinstance(other, np.integer) and not own.scope.is_users():
        return function(int(other), own) if reflected else function(own, int(other))
    if function in (operator.eq, operator.ne) and isinstance(other, str | tuple | list | type(...)):
        return NotImplemented
    return function(other, own.fixed()) if reflected else function(own.fixed(), other)


def _converted(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *more: function(self.fixed(), *more)


def _rounded(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Formula, *digits: Any) -> Any:
        if type(self.value) is int and not digits:
            return self
        return self.scope.call(function, (self, *digits))

    return method


def _shown(function: Callable[..., str]) -> Callable[..., str]:
    """Our own code shows a number only in messages."""
    return lambda self, *more: function(self.fixed() if self.scope.is_users() else self.value, *more)


class Formula:
    """A symbol, a polynomial of integer formulas, or a call of a pure function. To `isinstance` it is its value."""

    __slots__ = ("__weakref__", "function", "low", "operands", "probe", "scope", "serial", "terms", "typical", "value")

    def __init__(
        self,
        scope: Scope,
        value: Any,
        typical: Any,
        low: float = -math.inf,
        terms: Terms | None = None,
        function: Callable[..., Any] | None = None,
        operands: tuple[Any, ...] = (),
        probe: int | None = None,
    ) -> None:
        self.scope = scope
        self.value = value
        self.typical = typical
        self.low = low
        self.serial = len(scope.formulas)
        self.probe = _PROBE * (2 * self.serial + 1) ** 2 if probe is None else probe  # its value far from any example
        self.terms = terms or {(self.serial,): 1}
        self.function = function
        self.operands = operands
        scope.formulas.append(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    @property
    def is_polynomial(self) -> bool:
        """Whether it is neither a symbol nor a call."""
        return (self.serial,) not in self.terms

    def parts(self) -> list[Formula]:
        """The formulas that it is computed from."""
        if self.is_polynomial:
            return [self.scope.formulas[at] for factors in self.terms for at in factors]
        return list(formulas_in(self.operands))

    def fixed(self) -> Any:
        """Its value, which a guard keeps it to."""
        scope = self.scope
        if type(self.value) is int:
            _is_zero(self - self.value)
        else:
            bool(scope.call(_is_spelled, (self, repr(self.value))))
        pending = [self]
        while pending:
            part = pending.pop()
            if not (part.function or part.is_polynomial):
                scope.fixed.setdefault(part.serial, scope.line())
            elif part.is_polynomial or type(part.value) is float:  # a quotient, say, stays put for many sizes
                pending += part.parts()
        return self.value

    def __bool__(self) -> bool:
        if self.low <= 0:
            self.scope.require(self, "!=" if self.value else "==")
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.fixed()) if self.scope.is_users() else id(self) >> 4

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.value, name):
            raise AttributeError(name)
        return getattr(self.fixed(), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fixed(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*[x.fixed() if type(x) is Formula else x for x in inputs], **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.value), (self.fixed(),)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Formula:
        return self

    def __abs__(self) -> Any:
        return self if self.low >= 0 else self.scope.call(abs, (self,), 0)

    def __invert__(self) -> Any:
        return self.scope.call(operator.invert, (self,))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __index__ = _converted(operator.index)
    __int__ = _converted(int)
    __float__ = _converted(float)
    __floor__ = _rounded(math.floor)
    __ceil__ = _rounded(math.ceil)
    __trunc__ = _rounded(math.trunc)
    __round__ = _rounded(round)
    __repr__ = _shown(repr)
    __str__ = _shown(str)
    __format__ = _shown(format)
    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, True)
    __and__, __rand__ = _arithmetic(operator.and_), _arithmetic(operator.and_, True)
    __or__, __ror__ = _arithmetic(operator.or_), _arithmetic(operator.or_, True)
    __xor__, __rxor__ = _arithmetic(operator.xor), _arithmetic(operator.xor, True)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift), _arithmetic(operator.lshift, True)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift), _arithmetic(operator.rshift, True)
    __eq__, __ne__ = _arithmetic(operator.eq), _arithmetic(operator.ne)
    __lt__, __le__ = _arithmetic(operator.lt), _arithmetic(operator.le)
    __gt__, __ge__ = _arithmetic(operator.gt), _arithmetic(operator.ge)


def _is_spelled(value: object, text: str) -> bool:
    return repr(value) == text


def _terms(number: Any) -> Terms:
    if type(number) is Formula:
        return number.terms
    return {(): int(number)} if number else {}


def _difference(scope: Scope, left: Any, right: Any) -> Any:
    return scope.polynomial(polynomials.plus(_terms(left), _terms(right), -1))


def _quotient(scope: Scope, left: Any, right: Any) -> Any:
    exact = polynomials.exact_quotient(_terms(left), _terms(right))
    if exact is not None:
        return scope.polynomial(exact)
    if type(right) is Formula or right < 0:
        return scope.call(operator.floordiv, (left, right), 0 if _low(left) >= 0 and _low(right) > 0 else -math.inf)
    # Whole multiples are taken out, so that (x + 2) // 2 and x // 2 + 1 are one formula.
    whole = {factors: x // right for factors, x in left.terms.items() if not (factors and x % right) and x // right}
    rest = scope.polynomial(polynomials.plus(left.terms, whole, -right))
    if type(rest) is not Formula:
        return scope.polynomial(whole)
    low = rest.low // right if rest.low > -math.inf else -math.inf
    return scope.polynomial(whole) + scope.call(operator.floordiv, (rest, right), low)


def _power(scope: Scope, base: Any, exponent: Any) -> Any:
    if type(exponent) is int and 0 <= exponent <= 4 and type(base.value) is int:
        return math.prod([base] * exponent)
    power = scope.call(operator.pow, (base, exponent))
    if type(power.value) is complex:
        return power.fixed()
    if not (_low(base) > 0 and float in (type(example(base)), type(example(exponent)))):
        bool(scope.call(isinstance, (power, type(power.value))))
    return power


def _low(number: Any) -> float:
    return number.low if type(number) is Formula else number


def _is_zero(difference: Any) -> bool:
    if type(difference) is Formula and _low(-difference) > 0:
        return False
    return not difference


def _may_differ(difference: Formula) -> bool:
    """Whether it is not zero, or is so only by chance."""
    return bool(difference.value or (difference.probe and not difference.scope.has_equations))


def _equal(scope: Scope, left: Any, right: Any) -> bool:
    difference = _difference(scope, left, right)
    if type(difference) is Formula and optimizing.is_on and not (same(left, 0) or same(right, 0)):
        return not _may_differ(difference) and _is_zero(difference)
    return _is_zero(difference)


def _at_least(scope: Scope, left: Any, right: Any) -> bool:
    difference = _difference(scope, left, right)
    holds: bool = example(difference) >= 0
    margin = difference if holds else -1 - difference
    if _low(margin) < 0:
        scope.require(margin, ">=")
    return holds


_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_ON_INTEGERS: dict[Any, Callable[[Scope, Any, Any], Any]] = {
    operator.add: lambda scope, a, b: scope.polynomial(polynomials.plus(_terms(a), _terms(b))),
    operator.sub: _difference,
    operator.mul: lambda scope, a, b: scope.polynomial(polynomials.times(_terms(a), _terms(b))),
    operator.floordiv: _quotient,
    operator.mod: lambda scope, a, b: a - b * _quotient(scope, a, b),
    operator.eq: _equal,
    operator.ne: lambda scope, a, b: not _equal(scope, a, b),
    operator.ge: _at_least,
    operator.le: lambda scope, a, b: _at_least(scope, b, a),
    operator.lt: lambda scope, a, b: not _at_least(scope, a, b),
    operator.gt: lambda scope, a, b: not _at_least(scope, b, a),
}


def _key(item: Any) -> Hashable:
    if type(item) is int:
        return item
    if type(item) is Formula:
        return Formula, item.serial
    if isinstance(item, tuple):
        return tuple(map(_key, item))
    return repr(item) if isinstance(item, float) else item


def formulas_in(item: Any) -> Iterator[Formula]:
    """`item` if it is a formula, or those in it if it is a tuple or a list, at any depth."""
    if type(item) is Formula:
        yield item
    elif isinstance(item, tuple | list):
        for part in item:
            if type(part) is not int:
                yield from formulas_in(part)


def is_free(item: Any) -> bool:
    """Whether `item` is or holds a formula."""
    return type(item) is not int and next(formulas_in(item), None) is not None


def _mapped(item: Any, change: Callable[[Formula], Any]) -> Any:
    if type(item) is int:
        return item
    if type(item) is Formula:
        return change(item)
    if not is_free(item):
        return item
    return getattr(item, "_make", type(item))([_mapped(part, change) for part in item])


def example(item: T) -> T:
    """`item`, with each formula's value in the example call."""
    return _mapped(item, operator.attrgetter("value"))


def typical(item: T) -> T:
    """`item`, with a likely value for each formula. Only a choice between equally right ways may depend on it."""
    return _mapped(item, lambda x: (min if x.value < 0 else max)(x.typical, x.value))


def typical_size(shape: Iterable[int]) -> int:
    """The `typical` number of elements."""
    return math.prod(map(typical, shape))


def same(first: Any, second: Any) -> bool:
    """Whether two integers, or tuples of them, are equal in every call. Use it where `False` is never wrong."""
    return first is second or _key(first) == _key(second)


def all_equal(items: Sequence[object]) -> bool:
    """Whether shapes or sizes agree. A set of them could hold two formulas of one value."""
    return all(item == items[0] for item in items[1:])


def is_long(size: Any) -> bool:
    """Whether an axis has several elements. The compiler may take a formula for long, which is never wrong."""
    return bool(size > 1 if type(size) is not Formula else size != 1)


def divides(divisor: Any, size: Any) -> bool:
    """Whether `size` is a multiple of `divisor`. The compiler is told so only if that is not by chance."""
    remainder = size % divisor
    if type(remainder) is Formula and optimizing.is_on and _may_differ(remainder):
        return False
    return not remainder


def always_divides(divisor: int, size: Any) -> bool:
    """Whether `size` is a multiple of `divisor` in every call."""
    return same(size % divisor, 0)


def derived(function: Callable[..., T], *operands: Any) -> T:
    """`function(*operands)`, which is pure. For formulas it is called anew in each call, and leaves no guards.

    If it gives a tuple, that must always have the same length.
    """
    first = next(formulas_in(operands), None)
    if first is None:
        return function(*operands)
    result: Any = first.scope.call(function, operands)
    if isinstance(result.value, tuple):
        items = [first.scope.call(operator.getitem, (result, at)) for at in range(len(result.value))]
        result = tuple(items)
    return cast(T, result)


def as_float(number: Any) -> float:
    """`float(number)`, which stays a formula."""
    if type(number) is Formula and type(number.value) is float:
        return number  # type: ignore[return-value]
    return derived(float, number) if type(number) is Formula else float(number)
