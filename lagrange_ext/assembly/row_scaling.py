"""Row weights under which the units of the equation and of each condition drop out."""

from typing import NamedTuple

import torch
from torch import Tensor

from lagrange_ext.approximation.linearization import Linearization
from lagrange_ext.approximation.protocols import DenseIterate
from lagrange_ext.assembly.residual_blocks import ResidualBlock

SAMPLE_GROUP_COUNT = 48  # enough to estimate a block's typical row
SINGULAR_RATIO = 5  # to the median input norm, above which a row is weighted down


class _BlockScale(NamedTuple):
    weights: Tensor  # (components, 1)
    median_norms: Tensor  # (components, 1); see `Linearization.compute_input_norms`


class RowScaling:
    """Row equilibration by block: w = s / mean(s |∇r|) for each component.

    The singularity weight s = (1 + (n / (`SINGULAR_RATIO` median n))²)^(-1/2), where n is a row's
    input norm, keeps the rows at a singular point from dominating.
    """

    def __init__(self) -> None:
        self._scales: dict[ResidualBlock, _BlockScale] = {}

    def equilibrate(
        self, block: ResidualBlock, linearization: Linearization, iterate: DenseIterate
    ) -> None:
        """Set the block's weights from its linearization about `iterate`."""
        norms = linearization.compute_input_norms(iterate.output_scale)
        medians = norms.where(norms > 0, torch.nan).nanmedian(1, keepdim=True).values
        medians = medians.nan_to_num(1.0)
        stride = max(1, linearization.group_count // SAMPLE_GROUP_COUNT)
        subset = linearization.select_groups(slice(None, None, stride))
        singularity_weights = _compute_singularity_weights(block, subset, iterate, medians)
        row_norms = iterate.compute_jacobian_norms(subset) * singularity_weights
        means = row_norms.nanmean(1, keepdim=True)
        self._scales[block] = _BlockScale(torch.where(means > 0, 1 / means, 1.0), medians)

    def compute_weights(
        self, block: ResidualBlock, linearization: Linearization, iterate: DenseIterate
    ) -> Tensor:
        """An equilibrated block's weights, (components, groups), before division by √groups."""
        if block.has_sigma:  # one factor for all such blocks keeps the ratios of their sigmas
            factor = min(
                float(scale.weights) / other.group_count**0.5
                for other, scale in self._scales.items()
                if other.has_sigma
            )
            return torch.full_like(linearization.residual, factor * block.group_count**0.5)
        weights, medians = self._scales[block]
        singularity_weights = _compute_singularity_weights(block, linearization, iterate, medians)
        return block.weight_factor * weights * singularity_weights

    def get_component_weights(self, block: ResidualBlock) -> Tensor | None:
        """(components,), or None before the block is first equilibrated."""
        return self._scales[block].weights.ravel() if block in self._scales else None


def _compute_singularity_weights(
    block: ResidualBlock, linearization: Linearization, iterate: DenseIterate, median_norms: Tensor
) -> Tensor:
    if block.is_observed:
        return torch.ones_like(linearization.residual)
    norms = linearization.compute_input_norms(iterate.output_scale)
    return (1 + (norms / (SINGULAR_RATIO * median_norms)) ** 2).rsqrt()
