"""The private names of MXNet that the docs promise to libraries."""

import re
from pathlib import Path

from autodiff import gluon, nd

PAGE = Path(__file__).parents[2] / "docs" / "development.md"


def test_every_private_name_in_the_docs_exists():
    section = PAGE.read_text("utf-8").split("## Private names that libraries use")[1].split("\n## ")[0]
    table = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE))
    owners = [gluon.Parameter(), gluon.ParameterDict(), gluon.Trainer([], "sgd"), gluon.Block(), gluon.HybridBlock()]
    assert list(table) == [type(owner).__name__ for owner in owners]
    for owner, names in zip(owners, table.values(), strict=True):
        assert [name for name in re.findall(r"`(\w+)`", names) if not hasattr(owner, name)] == []


def test_a_child_may_rename_its_parameters_in_files(tmp_path):
    class Renaming(gluon.nn.Dense):
        def _collect_params_with_prefix(self, prefix=""):
            return {f"{prefix}.old_{name}": parameter for name, parameter in self._reg_params.items()}

    net = gluon.nn.Sequential()
    net.add(Renaming(1, in_units=1, use_bias=False))
    net.load_dict({"0.old_weight": nd.array([[3]])})
    net.save_parameters(tmp_path / "net.params")
    assert {name: x.tolist() for name, x in nd.load(tmp_path / "net.params").items()} == {"0.old_weight": [[3]]}
