"""Differential equations solved by networks or piecewise polynomials, with an error estimate."""

from pinncat.errors import InputError
from pinncat.specification.parameters import Range
from pinncat.specification.problem import Problem, Reference
from pinncat.version import __version__ as __version__
lazy from lagrange_ext import Unknown, UnknownField
lazy from pinncat.comparison.runner import compare
lazy from pinncat.results.loading import load
lazy from pinncat.results.result import Result
lazy from pinncat.solver.api import solve
lazy from pinncat.solver.validation import check
lazy from pinncat.specification.interpolant import Interpolant
lazy from pinncat.sweeping.runner import sweep
lazy from pinncat.tuning.runner import tune

__all__ = [
    "InputError",
    "Interpolant",
    "Problem",
    "Range",
    "Reference",
    "Result",
    "Unknown",
    "UnknownField",
    "check",
    "compare",
    "load",
    "solve",
    "sweep",
    "tune",
]
