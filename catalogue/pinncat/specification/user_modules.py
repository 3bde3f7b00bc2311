"""The user's own modules, which a problem function may depend on."""

import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

OWN_PACKAGES = "pinncat", "lagrange_ext", "__main__", "__mp_main__"


def list_user_modules(function: Callable[..., Any]) -> list[ModuleType]:
    """The imported modules in and below the directory of the function's file, less libraries."""
    source = Path(getattr(getattr(function, "__code__", None), "co_filename", "")).resolve()
    directory = source.parent if source.is_file() else Path.cwd()
    libraries = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib")]
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name == module.__name__
        and name.partition(".")[0] not in OWN_PACKAGES
        and (path := Path(vars(module).get("__file__") or "")).suffix == ".py"
        and path.is_relative_to(directory)
        and "site-packages" not in path.parts
        and not any(map(path.is_relative_to, libraries))
    ]
