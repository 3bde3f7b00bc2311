"""Type aliases for geometries."""

from lagrange_ext.backend import dde

type Geometry = dde.geometry.Geometry | dde.geometry.GeometryXTime
