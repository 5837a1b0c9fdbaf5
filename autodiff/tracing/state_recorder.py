"""`StateRecorder`: notes the Python state that running code can read or change, before it does, and writes its guards.

Code gets at state only through names. So when a function first runs, each global and closure variable that it names is
noted, and each attribute of that name on any object that was found so far. Containers and arrays are noted whole.
"""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.formulas import Formula
from autodiff.core.sources import PACKAGE, Source, is_users
from autodiff.engine.array import Array
from autodiff.tracing import purity
from autodiff.tracing.bytecode import fields_in, mentions, nested_code
from autodiff.tracing.contents import read_contents
from autodiff.tracing.free_builtins import FREE_BUILTINS
from autodiff.tracing.generators import Generators
from autodiff.tracing.guards import MISSING, Guards, GuardWriter, Place
from autodiff.tracing.loans import Loans
from autodiff.tracing.object_kinds import (
    ALWAYS_NAMED,
    ENTRY_POINTS,
    bookkeeping,
    is_known_by_identity,
    is_opaque_code,
    is_the_users_own,
    patchable,
    tells_of_changes,
    used_by_our_code,
)
from autodiff.tracing.state import Stateful, Traceable, Variable
from autodiff.tracing.stores import Attribute, classes_in, facts_of, without_arrays
from autodiff.tracing.undo import (
    Slot,
    attribute_slot,
    cell_slot,
    contents_of,
    entry_slot,
    put_attribute,
    put_entry,
    put_setting,
    put_slot,
)

_MOST_GUARDS = 20_000


@dataclass(eq=False)
class _Namespace:
    """The attributes of one object, and an expression for that table."""

    owner: object
    table: Mapping[str, object]
    expression: str
    place: Place
    unread: set[str]  # the names that it had when it was found, and that have no guard yet
    had: frozenset[str]
    is_part: bool = False  # whether the table is a copy of some of them


class StateRecorder:
    """`doubt(action, source)` is told of what cannot be guarded.

    `depend(owner)` is told of each block and parameter that is found, and says whether it is older than the trace.
    """

    def __init__(
        self, doubt: Callable[[str, Source | None], None], depend: Callable[[Stateful | Variable], bool]
    ) -> None:
        self.doubt = doubt
        self._depend = depend
        self.writer = GuardWriter()
        self.generators = Generators()
        self.arrays: set[int] = set()  # the ids of those that a guard finds
        self.settable: Set[Attribute] = frozenset()  # those that an earlier trace set
        self.outlined: dict[Attribute, tuple[object, _Namespace]] = {}  # those of them that were met, with their values
        self.may_catch = False
        self.uses_formulas = False
        self.formula_for: Callable[[Place, Any], Formula | None] = lambda place, number: None  # if it is to be free
        self.loans = Loans()
        self._pending: collections.deque[Callable[[], None]] = collections.deque()
        self.undo_steps: list[Callable[[], object]] = []
        self._found: dict[int, tuple[object, str]] = {}  # each object, and an expression for it
        self._names: dict[str, Source | None] = dict.fromkeys(ALWAYS_NAMED)
        self._layer_classes: set[type] = set()  # those of ours whose entry points have a guard
        self._reads_all = False
        self._compares_or_shows = False
        self._forbidden: dict[object, str] = {}  # the ids of objects, and names
        self._namespaces: list[_Namespace] = []
        self._waiting: dict[str, list[_Namespace]] = collections.defaultdict(list)
        self._globals: dict[int, tuple[dict[str, object], dict[str, Source]]] = {}
        self._absent_globals: dict[int, set[str]] = collections.defaultdict(set)
        self._ran: dict[tuple[int, int], types.CodeType] = {}
        self._ran_code: set[int] = set()
        self._defined: set[int] = set()  # the code of functions that the running code makes
        self._functions: dict[int, list[tuple[types.FunctionType, Place]]] = collections.defaultdict(list)

    # What it is told

    def start_from(self, item: object, title: str) -> None:
        """Note an object that the running code is given."""
        self._start(item, Place(title, None))
        self._work_off()

    def enter(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        """Note what `code` names. It is about to run, with these globals."""
        if (id(code), id(namespace)) in self._ran:
            return
        self._ran[id(code), id(namespace)] = code
        named = mentions(code)
        start = Source(code.co_filename, code.co_firstlineno)
        if named.rewires_functions:  # which are noted only once they run
            self.doubt("changes a function", start)
        self.may_catch |= bool(code.co_exceptiontable)
        self._name({code.co_name: start} | named.attributes)
        self._read_globals(namespace, named.globals)
        for name in named.imports:
            self._read_import(name, str(namespace.get("__package__")))
        if not purity.REFLECTION.isdisjoint([*named.globals, *named.attributes]):
            self.read_all()
        if named.compares_or_shows and not self._compares_or_shows:
            self._compares_or_shows = True
            for each in list(self._namespaces):
                self._read_unnamed(each)
        self._work_off()
        if id(code) in self._ran_code:
            return
        self._ran_code.add(id(code))
        functions = self._functions.pop(id(code), [])
        if set(code.co_freevars) - {"__class__"} and not functions and id(code) not in self._defined:
            self.doubt(f"calls {code.co_name}, whose closure cannot be guarded", start)
        self._defined.update(map(id, nested_code(code)[1:]))
        for function, place in functions:
            self._read_closure(function, place)
        self._work_off()

    def forbid(self, objects: Iterable[object], names: Set[str], action: str) -> None:
        """Doubt any code, earlier or later, that can reach these objects or that names these attributes."""
        forbidden = {*[id(x) for x in objects if x is not None], *names}
        self._forbidden |= dict.fromkeys(forbidden, action)
        if used := forbidden & {*self._found, *self._names}:
            self.doubt(action, next((self._names[x] for x in used if isinstance(x, str)), None))

    def read_all(self) -> None:
        """From now on, take every attribute as named."""
        if not self._reads_all:
            self._reads_all = True
            for namespace in list(self._namespaces):
                self._read_unnamed(namespace)
            self._work_off()

    # What it gives

    def finish(self) -> Guards | None:
        """The guards of all that was noted. They also require that what was named and absent stays so."""
        writer = self.writer
        for namespace in self._namespaces:
            if isinstance(namespace.owner, Stateful) and not is_users(type(namespace.owner)):
                continue  # it tells of new attributes itself
            place = namespace.place.within("'s attributes")
            is_whole = self._is_read_whole(namespace) and not isinstance(namespace.owner, Stateful)
            if is_whole or self._is_read_by_c_code(namespace):
                writer.require(f"len({namespace.expression}) == {len(namespace.had)}", place)
            self._require_absent(namespace.expression, self._names.keys() - namespace.had, place)
        for key, names in self._absent_globals.items():
            table, sources = self._globals[key]
            name = min(names & table.keys() or names)
            self._require_absent(writer.constant(table), names, Place(name, sources[name]))
        return writer.guards()

    def _require_absent(self, table: str, names: Iterable[str], place: Place) -> None:
        self.writer.require(f"{table}.keys().isdisjoint({self.writer.constant(frozenset(names))})", place)

    def undo(self) -> None:
        """Put back all that was noted."""
        for undo in reversed(self.undo_steps):
            undo()
        for namespace in self._namespaces:
            for name in namespace.table.keys() - namespace.had:
                if name in self._names or self._is_read_whole(namespace):
                    put_attribute(namespace.owner, name, MISSING)
        self.generators.rewind()

    # Names

    def _work_off(self) -> None:
        while self._pending:
            self._pending.popleft()()
            if len(self.writer) > _MOST_GUARDS:
                self._pending.clear()
                self.doubt("reads more Python state than can be checked at each call", None)

    def _name(self, names: Mapping[str, Source | None]) -> None:
        for name, source in names.items():
            if name in self._forbidden:
                self.doubt(self._forbidden[name], source)
            self._names[name] = self._names.get(name) or source
            for namespace in self._waiting.pop(name, ()):
                self._read_attribute(namespace, name)

    def _read_globals(self, table: dict[str, Any], names: dict[str, Source]) -> None:
        _, known = self._globals.setdefault(id(table), (table, {}))
        for name in names.keys() - known.keys():
            known[name] = names[name]
            value = table.get(name, MISSING)
            self.undo_steps.append(functools.partial(put_entry, table, name, value))
            if value is not MISSING:
                place = Place(name, names[name])
                self.expect(self._item(self.writer.constant(table), name), value, place, entry_slot(table, name))
                continue
            self._absent_globals[id(table)].add(name)
            if self.uses_formulas and name in FREE_BUILTINS:
                self.loans.lend(entry_slot(table, name), FREE_BUILTINS[name])

    def _read_import(self, imported: str, package: str) -> None:
        """Find the modules that an `import` in a function may mean, whether it is relative or not."""
        parts = package.split(".")
        parents = [".".join(parts[:count]) for count in range(len(parts) + 1)]
        for name in [imported.partition(".")[0], *[f"{parent}.{imported}".strip(".") for parent in parents]]:
            if name in sys.modules:
                self.expect(self._item(self.writer.constant(sys.modules), name), sys.modules[name], Place(name, None))

    def _item(self, table: str, key: object) -> str:
        return f"{table}.get({self.writer.constant(key)}, missing)"

    def add_namespace(self, owner: object, expression: str, place: Place, implied: Iterable[str] = ()) -> None:
        """Guard the attributes of `owner` once they are named, and those that are `implied` at once."""
        table = vars(owner)
        had = frozenset(table)
        unread = set(had)
        if isinstance(owner, Stateful):
            unread -= bookkeeping(type(owner))
        elif isinstance(owner, Variable | Traceable):
            unread -= used_by_our_code(type(owner))
        namespace = _Namespace(owner, table, f"{expression}.__dict__", place, unread, had)
        self._namespaces.append(namespace)
        for name in list(unread):
            is_implied = name in implied and not (purity.is_value(table[name]) or tells_of_changes(table[name]))
            if name in self._names or is_implied:
                self._read_attribute(namespace, name)
            else:
                self._waiting[name].append(namespace)
        self._read_unnamed(namespace)

    def _add_part(
        self, owner: object, table: Mapping[str, object], expression: str, place: Place, is_read: bool = False
    ) -> None:
        """Guard, once they are named, only these attributes of something of our own."""
        part = _Namespace(owner, table, expression, place, set(table), frozenset(table), is_part=True)
        for name in table:
            if is_read or name in self._names:
                self._read_attribute(part, name)
            else:
                self._waiting[name].append(part)

    def _is_read_whole(self, namespace: _Namespace) -> bool:
        owner = namespace.owner
        if isinstance(owner, enum.Enum):
            return self._reads_all
        if isinstance(owner, types.ModuleType):
            return self._reads_all and is_the_users_own(owner)
        if isinstance(owner, Stateful | Variable | Traceable):
            return self._reads_all and is_users(type(owner)) and isinstance(owner, Stateful)
        if isinstance(owner, type | types.FunctionType):
            return self._reads_all
        return self._reads_all or any(map(is_opaque_code, type(owner).__mro__))

    def _is_read_by_c_code(self, namespace: _Namespace) -> bool:
        return self._compares_or_shows and isinstance(namespace.owner, types.SimpleNamespace)

    def _read_unnamed(self, namespace: _Namespace) -> None:
        if self._is_read_whole(namespace):
            for name in list(namespace.unread):
                if not (name.startswith("__") or name == "_abc_impl"):
                    self._read_attribute(namespace, name)
        elif self._is_read_by_c_code(namespace):
            for name in list(namespace.unread):
                value = namespace.table.get(name)
                if purity.is_value(value) or isinstance(value, list | dict | types.SimpleNamespace):
                    self._read_attribute(namespace, name)

    def _read_attribute(self, namespace: _Namespace, name: str) -> None:
        if name not in namespace.unread:
            return
        namespace.unread.remove(name)
        value = namespace.table.get(name, MISSING)
        place = namespace.place.within(f".{name}", self._names.get(name))
        if isinstance(namespace.owner, Stateful) and tells_of_changes(value):
            if isinstance(value, Stateful | Variable):
                self.visit_later(value, place)
            return
        if isinstance(namespace.owner, Stateful) and self._outline(namespace, name, value, place):
            return
        slot = None if namespace.is_part else attribute_slot(namespace.owner, name)
        put = slot.put if slot else functools.partial(put_setting, namespace.owner, name)
        self.undo_steps.append(functools.partial(put, value))
        self.expect(self._item(namespace.expression, name), value, place, slot)

    def _outline(self, namespace: _Namespace, name: str, value: object, place: Place) -> bool:
        """Guard only the outline of an attribute that is expected to be set anew."""
        attribute = Attribute(weakref.ref(namespace.owner), name)  # type: ignore[arg-type]
        facts: Any = facts_of(value) if attribute in self.settable else None
        if facts is None:
            return False
        writer = self.writer
        self.outlined[attribute] = (value, namespace)
        self.undo_steps.append(functools.partial(attribute.put, value))
        found = f"{writer.constant(facts_of)}({self._item(namespace.expression, name)})"
        if self.uses_formulas:  # the old arrays have other sizes in each call, so the code must not look at them
            writer.require(f"{found}[0] == {writer.constant(facts[0])}", place)
            self.loans.lend(attribute_slot(namespace.owner, name), without_arrays(facts[0]))
        else:
            writer.require(f"{found} == {writer.constant(facts)}", place)
        for item in classes_in(facts[0]):
            self._start(item, place)
        return True

    def guard_whole(self, attribute: Attribute) -> None:
        """An attribute that was expected to be set was not, so its arrays are to stay the same too."""
        value, namespace = self.outlined[attribute]
        place = namespace.place.within(f".{attribute.name}", self._names.get(attribute.name))
        self.expect(self._item(namespace.expression, attribute.name), value, place)
        self._work_off()

    def line_of(self, name: str) -> Source | None:
        """The first line that names such an attribute."""
        return self._names.get(name)

    @property
    def found(self) -> Set[int]:
        """The ids of the objects that were noted."""
        return self._found.keys()

    # Objects

    def expect(self, expression: str, item: Any, place: Place, slot: Slot | None = None) -> None:
        """Require that `expression` gives what `item` is now, and go on to what that holds.

        A number that lies in a `slot` may be replaced by a formula instead.
        """
        writer = self.writer
        if id(item) in self._forbidden:
            self.doubt(self._forbidden[id(item)], place.source)
        if slot and type(item) in (int, float):
            place = place._replace(is_number=True)
            if (formula := self.formula_for(place, item)) is not None:
                self.loans.lend(slot, formula)
                writer.give(expression, type(item), place)
                return
        if item is MISSING or item is None or isinstance(item, bool):
            writer.require(f"{expression} is {writer.constant(item)}", place)
        elif purity.is_value(item):
            value = writer.constant(item)
            writer.require(f"(x := {expression}) is {value} or same(x, {value})", place)
            if type(item) is str and "{" in item:
                self._pending.append(functools.partial(self._name, dict.fromkeys(fields_in(item), place.source)))
        elif is_known_by_identity(item):
            writer.require(f"{expression} is {writer.weakly(item)} is not None", place)
            self.visit_later(item, place)
        elif id(item) in self._found:
            writer.require(f"{expression} is {self._found[id(item)][1]}", place)
        else:
            variable = writer.variable(expression)
            self._found[id(item)] = (item, variable)
            writer.require(f"type({variable}) is {writer.weakly(type(item))}", place)
            self._pending.append(functools.partial(read_contents, self, variable, item, place))

    def _start(self, item: object, place: Place) -> None:
        if is_known_by_identity(item):
            self.visit_later(item, place)
        elif id(item) not in self._found:
            self.expect(self.writer.weakly(item), item, place)

    def visit_later(self, item: object, place: Place) -> None:
        """Go on to what an object holds that is known by its identity."""
        if id(item) not in self._found:
            self._found[id(item)] = (item, self.writer.weakly(item))
            self._pending.append(functools.partial(self._visit, item, place))

    def _visit(self, item: Any, place: Place) -> None:
        """Look into an object that is known by its identity."""
        expression = self._found[id(item)][1]
        if isinstance(item, Array):
            self.arrays.add(id(item))
        elif isinstance(item, Stateful):
            self._visit_owner(item, expression, place)
        elif isinstance(item, Variable):
            self._visit_variable(item, expression, place)
        elif isinstance(item, Traceable):
            self.visit_later(type(item), place)
            self.add_namespace(item, expression, place)
        elif isinstance(item, enum.Enum):
            self.visit_later(type(item), place)
            if not purity.is_trusted(type(item).__module__):
                self.add_namespace(item, expression, place, ["_value_"])
        elif isinstance(item, type):
            self._visit_class(item, expression, place)
        elif isinstance(item, types.ModuleType):
            if item is np.random:
                self.generators.add(np.random, place)
            if purity.is_within(item.__name__, (PACKAGE,)):
                self._add_part(item, patchable(item), f"{expression}.__dict__", place)
            else:
                self.add_namespace(item, expression, place)
        elif isinstance(item, types.FunctionType):
            self._visit_function(item, place)
        elif isinstance(item, types.BuiltinFunctionType) and not isinstance(item.__self__, types.ModuleType | None):
            self.expect(f"{expression}.__self__", item.__self__, place)

    def _visit_owner(self, owner: Stateful, expression: str, place: Place) -> None:
        place = Place(type(owner).__name__, place.source)
        self._guard_entry_points(type(owner), place)
        self.visit_later(type(owner), place)
        if not self._depend(owner):
            return
        self.add_namespace(owner, expression, place, used_by_our_code(type(owner)))
        for child in owner._named_children().values():
            self.visit_later(child, place)

    def _guard_entry_points(self, kind: type, place: Place) -> None:
        """Our layers tell of changes, but their classes cannot: a metaclass would clash with those of users."""
        ours = next(base for base in kind.__mro__ if issubclass(base, Stateful) and not is_users(base))
        if ours in self._layer_classes:
            return
        self._layer_classes.add(ours)
        writer, named = self.writer, self.writer.constant(ours)
        methods = {name: getattr(ours, name, None) for name in ENTRY_POINTS}
        checks = [f"{named}.{name} is {writer.weakly(x)}" for name, x in methods.items() if inspect.isfunction(x)]
        if checks:
            writer.require(" and ".join(checks), Place(f"a method of {ours.__name__}", place.source))

    def _visit_variable(self, variable: Variable, expression: str, place: Place) -> None:
        self.visit_later(type(variable), place)
        if not self._depend(variable):
            return
        table = {name: value for name, value in variable._settings().items() if purity.is_value(value)}
        self._add_part(variable, table, f"{expression}._settings()", place, self._reads_all)
        self.add_namespace(variable, expression, place)

    def _visit_class(self, kind: type, expression: str, place: Place) -> None:
        place = Place(kind.__name__, place.source)
        if purity.is_within(kind.__module__, (PACKAGE,)):
            self._add_part(kind, patchable(kind), f"{expression}.__dict__", place)
            for base in kind.__bases__:
                self.visit_later(base, place)
        if purity.is_written_in_c(kind) or purity.is_trusted(kind.__module__):
            return
        self.add_namespace(kind, expression, place)
        special = [x for name, x in vars(kind).items() if name.startswith("__") and isinstance(x, types.FunctionType)]
        for item in (*kind.__bases__, type(kind), *special):  # which Python calls without naming them
            self.visit_later(item, place)

    def _visit_function(self, function: types.FunctionType, place: Place) -> None:
        if purity.is_trusted(function.__globals__.get("__name__")):  # it may wrap one of the user's
            for cell in function.__closure__ or ():
                value = contents_of(cell)
                if callable(value) and not isinstance(value, type):
                    self._start(value, place)
            if "registry" in vars(function):  # as `singledispatch` has
                self.expect(f"{self._found[id(function)][1]}.registry", vars(function)["registry"], place)
            return
        self.add_namespace(function, self._found[id(function)][1], place)
        if id(function.__code__) in self._ran_code:
            self._read_closure(function, place)
        else:
            self._functions[id(function.__code__)].append((function, place))

    def _read_closure(self, function: types.FunctionType, place: Place) -> None:
        """Guard a function that runs: its code, its defaults and the variables that it shares."""
        writer, code = self.writer, function.__code__
        variable = writer.variable(self._found[id(function)][1])
        writer.require(f"{variable}.__code__ is {writer.constant(code)}", place)
        for name in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, name):
                self.expect(f"{variable}.{name}", defaults, place.within("'s defaults"))
        for position, cell in enumerate(function.__closure__ or ()):
            name, value = code.co_freevars[position], contents_of(cell)
            if id(cell) in self._found or name == "__class__":
                continue
            self._found[id(cell)] = (cell, "")
            self.undo_steps.append(functools.partial(put_slot, cell, "cell_contents", value))
            expression = f"{variable}.__closure__[{position}]"
            if value is MISSING:
                expression = f"{writer.constant(contents_of)}({expression})"
            else:
                expression += ".cell_contents"
            self.expect(expression, value, Place(name, mentions(code).cells.get(name)), cell_slot(cell))
