"""Loading a problem function from the catalogue or from a user's file."""

import inspect
import pkgutil
import runpy
import sys
import traceback
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from pinncat.errors import InputError, create_name_error
from pinncat.specification.problem import Problem
lazy import lagrange_ext as ext

CATALOGUE_PACKAGE = "pinncat.problems"
USER_MODULE_NAME = "pinncat_problem_file"  # the `__name__` under which a user's file runs

type ProblemSource = str | Path | Callable[..., Problem] | Definition


@dataclass(frozen=True)
class Definition:
    """A problem function and its origin."""

    name: str
    function: Callable[..., Problem]
    address: str | None  # the PROBLEM argument of the command line, if there is one
    is_entry: bool = False
    kinds: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.function.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    def build(self, params: Mapping[str, Any]) -> Problem:
        """Call the function with `params`, and check that it returns a `Problem`."""
        problem = self.function(**params)
        if not isinstance(problem, Problem):
            raise InputError(
                f"{self.name} returns {type(problem).__name__}. Return a pinncat.Problem."
            )
        return problem


def list_entry_names() -> list[str]:
    """List the catalogue's entries in alphabetical order, without importing them."""
    modules = pkgutil.iter_modules(import_module(CATALOGUE_PACKAGE).__path__)
    return [module.name.replace("_", "-") for module in modules]


def load_entry(name: str) -> Definition:
    """Import the catalogue's entry `name`, such as "lane-emden"."""
    if name not in list_entry_names():
        raise create_name_error("entry", name, list_entry_names())
    identifier = name.replace("-", "_")
    module = import_module(f"{CATALOGUE_PACKAGE}.{identifier}")
    return Definition(name, getattr(module, identifier), name, is_entry=True, kinds=module.KINDS)


def load_definition(source: ProblemSource) -> Definition:
    """Resolve an entry's name, `file.py:function`, `file.py`, or the function itself."""
    if isinstance(source, Definition):
        return source
    if callable(source):
        name = getattr(source, "__name__", "problem")
        if getattr(source, "__module__", "") == f"{CATALOGUE_PACKAGE}.{name}":
            return load_entry(name.replace("_", "-"))
        return Definition(name, source, address=None)
    if not isinstance(source, str | Path):
        raise InputError(
            f"A problem is an entry's name, a file, or a function, not a {type(source).__name__}. "
            "Pass the function without calling it: it is called anew for every run."
        )
    path, name = split_address(str(source))
    return _load_from_file(path, name) if path else load_entry(name)


def split_address(address: str) -> tuple[Path | None, str]:
    """Return the file, if `address` names one, and the name of the function or entry."""
    stem, suffix, name = address.rpartition(".py")
    if suffix and (not name or name.startswith(":")):
        return Path(stem + suffix), name[1:]
    return None, address


@contextmanager
def attribute_errors_to(filename: str) -> Iterator[None]:
    """Raise an exception that passed through the file `filename` as `InputError`, with its line."""
    try:
        yield
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == filename]
        if isinstance(error, SyntaxError) and error.filename == filename:
            line_number, line = error.lineno, error.text
            reason = f"SyntaxError: {error.msg}"
        elif frames:
            line_number, line = frames[-1].lineno, frames[-1].line
            reason = f"{type(error).__name__}: {error}"
        else:
            raise
        raise InputError(
            f"{filename}, line {line_number}: {reason}\n    {(line or '').strip()}"
        ) from error


def _load_from_file(path: Path, name: str) -> Definition:
    """Run the file, and take its function `name` or, if that is empty, its only problem."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    directory = str(path.resolve().parent)
    if directory not in sys.path:  # as for a script, so that it can import its sibling modules
        sys.path.append(directory)
    with ext.use_float64(), attribute_errors_to(str(path)):  # its top level may build geometries
        namespace = runpy.run_path(str(path), run_name=USER_MODULE_NAME)
    functions = {key: value for key, value in namespace.items() if inspect.isfunction(value)}
    name = name or _find_only_problem(path, functions)
    if name not in functions:
        raise create_name_error(f"function in {path} named", name, functions)
    return Definition(name, functions[name], f"{path}:{name}")


def _find_only_problem(path: Path, functions: Mapping[str, Callable[..., Any]]) -> str:
    names = [
        name
        for name, function in functions.items()
        if function.__module__ == USER_MODULE_NAME
        and _returns_problem(function)
        and not name.startswith("_")
    ]
    if len(names) != 1:
        content = (
            f"the problems {', '.join(names)}" if names else "no function that makes a Problem"
        )
        raise InputError(f"{path} holds {content}. Name one, as in {path}:function.")
    return names[0]


def _returns_problem(function: Callable[..., Any]) -> bool:
    """Guess from the body and the return annotation, without calling `function`."""
    annotation = get_annotations(function, format=Format.STRING).get("return", "")
    return "Problem" in function.__code__.co_names or "Problem" in annotation
