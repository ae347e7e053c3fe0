"""Every kernel and some whole programs, each with requests and what NumPy says they give.

A case does not depend on a target, so that the same table serves natively and under emulation.
Each module here may add to it with a `CASES` of its own.
"""

from importlib import import_module
from pkgutil import iter_modules

CASES = {
    name: case
    for module in iter_modules(__path__, f"{__name__}.")
    for name, case in getattr(import_module(module.name), "CASES", {}).items()
}
