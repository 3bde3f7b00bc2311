"""An earlier solution to begin from, perhaps of other parameters or on a domain of another size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lagrange_ext.approximation.unknowns import Variables
from lagrange_ext.autodiff.taylor import Function
from lagrange_ext.cells.iterate import PiecewiseIterate
from lagrange_ext.cells.network import PiecewiseLagrange
from lagrange_ext.cells.partition import Partition
from lagrange_ext.geometry.domain import Domain


@dataclass(frozen=True)
class WarmStart:
    """It is stretched from its bounding box onto that of the new problem.

    Attributes:
        net: Maps points to the earlier solution.
        bounds: The corners of its bounding box: (2, dim).
        values: By name: the value of an unknown, or the coefficients of a field.
        error: Its estimated relative error.
        is_compatible: Whether the new network has the same class, layers and transforms, so that
            it can reuse the weights or the cells.
    """

    net: torch.nn.Module
    bounds: np.ndarray
    values: Mapping[str, float | np.ndarray]
    error: float = math.inf
    is_compatible: bool = False

    def create_function(self, domain: Domain) -> Function:
        """The solution on `domain`. An incomplete march is extended by its last state."""
        parameter, (lower, upper) = next(self.net.parameters()), self.bounds
        end = float(getattr(self.net, "end", math.inf))

        def evaluate(x: Tensor) -> Tensor:
            points = lower + domain.to_fractions(x.numpy(force=True)) * (upper - lower)
            points[:, -1] = points[:, -1].clip(max=end)
            with torch.device(parameter.device):
                values = self.net(parameter.new_tensor(points))
            return values.detach().to(x).nan_to_num(0.0, 0.0, 0.0)

        return evaluate

    def compute_vector(self, variables: Variables) -> Tensor:
        """Of the new variables, within their bounds. One without a value keeps its start."""
        vector = (variables.start * variables.unit).numpy(force=True)
        for name, value in self.values.items():
            if name in variables.items and np.size(value) == len(vector[variables.slices[name]]):
                unknown = variables.unknowns.get(name)
                vector[variables.slices[name]] = (
                    unknown.to_variable(float(value)) if unknown else np.ravel(value)
                )
        scaled = (vector / variables.unit.numpy(force=True)).clip(*variables.bounds)
        return torch.as_tensor(scaled).where(torch.as_tensor(scaled).isfinite(), variables.start)

    def adopt_cells(self, template: PiecewiseIterate, domain: Domain) -> PiecewiseIterate | None:
        """`template` with the stretched cells and their series; None if those cannot be used."""
        if not (self.is_compatible and isinstance(net := self.net, PiecewiseLagrange)):
            return None
        partition, (lower, upper) = net.partition, self.bounds
        if not np.array_equal(self.bounds, [domain.lower, domain.upper]):
            if partition.region_map is not None:
                return None
            fractions = (np.stack([partition.lower, partition.upper]) - lower) / (upper - lower)
            partition = Partition(*(1 - fractions) * domain.lower + fractions * domain.upper)
        coefficients = net.coefficients.numpy(force=True)
        return PiecewiseIterate(
            partition, coefficients, template.variables, template.output_scale, template.periodic
        )
