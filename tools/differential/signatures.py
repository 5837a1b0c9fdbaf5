"""Parameters that MXNet's functions have and ours lack, or that come in another order."""

import inspect
import itertools
import re

from tests.support.mxnet_names import MXNET_NAMES, find
from tools.differential.comparison import Difference


def refuses(function, keyword):
    """Whether a function says that it has no such keyword. It may take more than its signature shows."""
    try:
        function(**{keyword: None})
    except Exception as error:
        return bool(re.search(f"(no|keyword) argument {keyword!r}", str(error)))
    return False


def signature_differences():
    """Yield each path and a difference. Every version's keywords must work, and one version's order."""
    for path, versions in MXNET_NAMES.items():
        function, theirs = find(path), [names.split() for names in versions.values()]
        try:
            ours = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            continue
        undeclared = set(itertools.chain(*theirs)) - {"self", "*", *[p.name for p in ours]}
        if lacking := sorted(name for name in undeclared if refuses(function, name)):
            yield path, Difference("keywords", " ".join(lacking))
        positional = [p.name for p in ours if p.kind is p.POSITIONAL_OR_KEYWORD]
        if all(is_out_of_order(positional, names) for names in theirs):
            yield path, Difference("order", f"{' '.join(positional)} here, {' '.join(theirs[0])} there")


def is_out_of_order(ours, theirs):
    """Whether an argument given by position would land on a parameter that means something else."""
    theirs = [name for name in itertools.takewhile("*".__ne__, theirs) if name != "self"]
    ours = ours[1:] if ours and theirs and ours[0] not in theirs and ours[1:2] == theirs[:1] else ours  # a method
    return any(mine != other and (mine in theirs or other in ours) for mine, other in zip(ours, theirs, strict=False))
