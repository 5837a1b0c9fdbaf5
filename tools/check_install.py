"""Check an installed wheel against this checkout. Run it by its path, in an environment that has no extras."""

import importlib
import pkgutil
import re
from pathlib import Path

import autodiff

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = Path(autodiff.__file__).parent


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


assert INSTALLED != ROOT / "autodiff", "This is the checkout itself. Install a wheel."
unmatched = files_in(INSTALLED) ^ files_in(ROOT / "autodiff")
assert not unmatched, f"The wheel and the checkout differ in {sorted(map(str, unmatched))}."

for module in pkgutil.walk_packages(autodiff.__path__, "autodiff."):
    if module.name != "autodiff.__main__":
        importlib.import_module(module.name)

for example in re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M):
    exec(example, {})
