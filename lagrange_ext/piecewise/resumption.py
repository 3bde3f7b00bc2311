"""Piecewise polynomials as named arrays, from which an unfinished run resumes."""

from dataclasses import replace

import numpy as np
import torch

from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.partition import Partition
from lagrange_ext.initialization.resume_state import ResumeState


def pack_iterate(iterate: PiecewiseIterate) -> ResumeState:
    partition = iterate.partition
    return {
        "corners": np.stack([partition.lower, partition.upper]),
        "regions": partition.regions,
        "coefficients": iterate.coefficients,
        "variables": iterate.variables.numpy(force=True),
    }


def unpack_iterate(state: ResumeState, template: PiecewiseIterate) -> PiecewiseIterate:
    """`template` supplies the scales and the interfaces."""
    lower, upper = state["corners"]
    return replace(
        template,
        partition=Partition(lower, upper, state["regions"], template.partition.region_map),
        coefficients=state["coefficients"],
        variables=torch.tensor(state["variables"]),
    )


def split_slabs(iterate: PiecewiseIterate) -> list[PiecewiseIterate]:
    """The inverse of `join_iterates`, for the solution of a march."""
    starts = np.flatnonzero(np.diff(iterate.partition.lower[:, -1], prepend=-np.inf))
    return [
        replace(iterate, partition=iterate.partition.select(cells), coefficients=coefficients)
        for cells, coefficients in zip(
            np.split(np.arange(len(iterate.partition)), starts[1:]),
            np.split(iterate.coefficients, starts[1:]),
            strict=True,
        )
    ]
