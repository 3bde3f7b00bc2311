"""The cells of a `PiecewiseLagrange`, from its buffers as arrays. It needs no torch."""

from collections.abc import Mapping

import numpy as np

from lagrange_ext.cells.partition import Partition
lazy from lagrange_ext.cells.regions import RegionMap

REGION_BUFFER_NAMES = ("regions", "leaf_lower", "leaf_upper", "level_sets", "leaf_labels")


def restore_partition(buffers: Mapping[str, np.ndarray]) -> Partition:
    if "regions" not in buffers:
        return Partition(buffers["lower"], buffers["upper"])
    regions, leaf_lower, leaf_upper, level_sets, labels = map(
        buffers.__getitem__, REGION_BUFFER_NAMES
    )
    region_map = RegionMap(Partition(leaf_lower, leaf_upper), level_sets, labels)
    return Partition(buffers["lower"], buffers["upper"], regions, region_map)
