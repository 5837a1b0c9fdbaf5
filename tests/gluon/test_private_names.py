"""The private names of MXNet that the docs promise to libraries."""

import re
from pathlib import Path

from autodiff import gluon

PAGE = Path(__file__).parents[2] / "docs" / "development.md"


def test_every_private_name_in_the_docs_exists():
    section = PAGE.read_text("utf-8").split("## Private names that libraries use")[1].split("\n## ")[0]
    table = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE))
    owners = [gluon.Parameter(), gluon.ParameterDict(), gluon.Trainer([], "sgd"), gluon.Block(), gluon.HybridBlock()]
    assert list(table) == [type(owner).__name__ for owner in owners]
    for owner, names in zip(owners, table.values(), strict=True):
        assert [name for name in re.findall(r"`(\w+)`", names) if not hasattr(owner, name)] == []
