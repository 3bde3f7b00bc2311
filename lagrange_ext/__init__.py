"""Lagrange features, observations and a fast, self-checking solver for any `dde.Model`."""

import os

lazy from lagrange_ext.api import check, has_interfaces, train, train_experiments
lazy from lagrange_ext.approximation.fields import UnknownField
lazy from lagrange_ext.approximation.unknowns import Unknown
lazy from lagrange_ext.autodiff.interpolant import Interpolant
lazy from lagrange_ext.cells.network import PiecewiseLagrange
lazy from lagrange_ext.conditions.deepxde_compat import wrap_condition
lazy from lagrange_ext.conditions.integral import Integral
lazy from lagrange_ext.conditions.observations import Observations
lazy from lagrange_ext.errors import ProblemError
lazy from lagrange_ext.geometry.deepxde_compat import mended
lazy from lagrange_ext.geometry.domain import Domain
lazy from lagrange_ext.geometry.queries import get_bounds, is_outside
lazy from lagrange_ext.initialization.warm_start import WarmStart
lazy from lagrange_ext.networks.corner_features import corner_features
lazy from lagrange_ext.networks.features import LagrangeFeatures
lazy from lagrange_ext.networks.network import Network
lazy from lagrange_ext.runtime.global_config import use_float64, use_seed
lazy from lagrange_ext.runtime.thread_pool import parallel_map, use_thread_pool
lazy from lagrange_ext.runtime.timer import TimeLimitExceeded, Timer
lazy from lagrange_ext.termination.result import (
    CheckReport,
    HistoryRecord,
    Interface,
    TrainingResult,
)
lazy from lagrange_ext.termination.status import Status
lazy from lagrange_ext.training.setup import Task

os.environ.setdefault("DDE_BACKEND", "pytorch")  # DeepXDE is imported at the first use of a name

__all__ = [
    "CheckReport",
    "Domain",
    "HistoryRecord",
    "Integral",
    "Interface",
    "Interpolant",
    "LagrangeFeatures",
    "Network",
    "Observations",
    "PiecewiseLagrange",
    "ProblemError",
    "Status",
    "Task",
    "TimeLimitExceeded",
    "Timer",
    "TrainingResult",
    "Unknown",
    "UnknownField",
    "WarmStart",
    "check",
    "corner_features",
    "get_bounds",
    "has_interfaces",
    "is_outside",
    "mended",
    "parallel_map",
    "train",
    "train_experiments",
    "use_float64",
    "use_seed",
    "use_thread_pool",
    "wrap_condition",
]
