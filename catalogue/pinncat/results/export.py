"""A solution on a grid, as files for ParaView, xarray or a spreadsheet."""

import importlib
import math
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

import lagrange_ext as ext
from lagrange_ext.cells.sampling import BoxSampler
from lagrange_ext.geometry.queries import contains_points, get_spatial_geometry, has_time, is_cloud
from lagrange_ext.geometry.triangulation import triangulate
from pinncat.errors import InputError
from pinncat.io.files import create_files_atomically
from pinncat.io.text_formats import write_csv
from pinncat.results.data import ResultData

DEFAULT_POINT_COUNTS = {1: 401, 2: 101, 3: 31}  # on each axis, by the number of spatial ones
DEFAULT_GRID_SIZE, DEFAULT_TIME_COUNT = 100_000, 21  # the first is for more axes than that
MAX_GRID_SIZE = 20_000_000
FEATURE_POINT_COUNT, MAX_FEATURES = 9, 40  # between two vertices or breakpoints, on each axis
SIMPLEX_NAMES = {1: "line", 2: "triangle", 3: "tetra"}


def export_solution(
    result: ResultData,
    path: Path,
    points: int | None,
    times: int | Sequence[float] | None,
    overwrite: bool,
) -> Path:
    """`Result.export` documents the arguments."""
    if (write := WRITERS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path} must end in one of {', '.join(WRITERS)}, which chooses the format."
        )
    with ext.use_float64():
        geometry = result.get_geometry("export")
        if is_cloud(geometry):
            raise InputError("A point cloud has no grid to export. Use predict at its points.")
        ticks = _choose_ticks(result, points) + _choose_times(result, times)
        if (size := math.prod(map(len, ticks))) > MAX_GRID_SIZE:
            raise InputError(
                f"The grid has {size:,} points, over the limit of {MAX_GRID_SIZE:,}. "
                "Give fewer points or times."
            )
        with create_files_atomically(path.parent, overwrite) as staging_directory:
            return path.with_name(write(result, ticks, staging_directory / path.name).name)


def _choose_ticks(result: ResultData, point_count: int | None) -> list[np.ndarray]:
    """For each spatial axis. The default also resolves holes and layers, if those are few."""
    geometry, layout = result.get_geometry("export"), result.layout
    dim = get_spatial_geometry(geometry).dim
    bounds = list(zip(layout.lower[:dim], result.solved_upper, strict=False))
    if point_count is not None:
        if not isinstance(point_count, int | np.integer) or not 2 <= point_count <= MAX_GRID_SIZE:
            raise InputError(
                f"points must be an integer from 2 to {MAX_GRID_SIZE:,}, not {point_count!r}."
            )
        return [np.linspace(*pair, point_count) for pair in bounds]
    if dim not in DEFAULT_POINT_COUNTS:
        return [np.linspace(*pair, max(int(DEFAULT_GRID_SIZE ** (1 / dim)), 2)) for pair in bounds]
    ticks = []
    for name, (low, high), vertices in zip(
        layout.coords, bounds, BoxSampler(geometry).vertices.T, strict=False
    ):
        breakpoints = [
            v for found in result.interfaces if found.coord == name for v in found.values
        ]
        features = np.array([*vertices, *breakpoints])
        if (
            dim == 1
            and isinstance(network := result.model.net, ext.PiecewiseLagrange)
            and not has_time(geometry)
        ):
            features = np.append(features, network.partition.lower)
        margin = 1e-9 * (high - low)
        features = np.sort(features[(features > low + margin) & (features < high - margin)])
        features = features[np.diff(features, prepend=-np.inf) > margin]
        edges = [low, *(features if dim == 1 or len(features) <= MAX_FEATURES / dim else ()), high]
        density = (DEFAULT_POINT_COUNTS[dim] - 1) / (high - low)
        parts = [
            np.linspace(a, b, max(round(density * (b - a)) + 1, FEATURE_POINT_COUNT))
            for a, b in pairwise(edges)
        ]
        ticks.append(np.unique(np.concatenate(parts)))
    return ticks


def _choose_times(result: ResultData, times: int | Sequence[float] | None) -> list[np.ndarray]:
    if not has_time(result.get_geometry("export")):
        if times is not None:
            raise InputError("times needs a problem on a GeometryXTime. Leave it out.")
        return []
    start, end = result.layout.lower[-1], result.solved_upper[-1]
    times = DEFAULT_TIME_COUNT if times is None else times
    if isinstance(times, int | np.integer):  # a single one is the last
        values = np.linspace(start if times > 1 else end, end, np.clip(times, 0, MAX_GRID_SIZE))
    else:
        values = np.unique(np.asarray(times, float))
    if not values.size or not ((values >= start) & (values <= end)).all():
        raise InputError(
            f"times must be a positive count, or values from {start:g} to {end:g}; not {times!r}."
        )
    return [values]


def _evaluate_grid(result: ResultData, ticks: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The points inside the geometry, the solution there, and their mask on the grid."""
    grid = np.stack(np.meshgrid(*ticks, indexing="ij"), -1)
    is_inside = contains_points(
        result.get_geometry("export"), grid.reshape(-1, len(ticks))
    ).reshape(grid.shape[:-1])
    return grid[is_inside], result.model.predict(grid[is_inside]), is_inside


def _write_table(result: ResultData, ticks: list[np.ndarray], path: Path) -> Path:
    points, values, _ = _evaluate_grid(result, ticks)
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(
            stream, [*result.layout.coords, *result.layout.outputs], np.hstack([points, values])
        )
    return path


def _write_netcdf(result: ResultData, ticks: list[np.ndarray], path: Path) -> Path:
    """In the classic format, which SciPy reads too."""
    netcdf, coords = _import_library("netCDF4"), result.layout.coords
    if invalid := [
        n
        for n in (*coords, *result.layout.outputs)
        if "/" in n or not (n[0].isalnum() or n[0] == "_")
    ]:
        raise InputError(
            f"NetCDF allows no name like {invalid[0]!r}. Rename it, or export to another format."
        )
    _, values, is_inside = _evaluate_grid(result, ticks)
    with netcdf.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as dataset:
        numbers = {"error_estimate": result.error_estimate} if result.error_estimate else {}
        dataset.setncatts({"title": result.name, "status": str(result.status)} | numbers)
        for name, column in zip(coords, ticks, strict=True):
            dataset.createDimension(name, len(column))
            dataset.createVariable(name, "f8", (name,))[:] = column
        for name, column in zip(result.layout.outputs, values.T, strict=True):
            field = np.full(is_inside.shape, np.nan)
            field[is_inside] = column
            dataset.createVariable(name, "f8", tuple(coords), fill_value=np.nan)[:] = field
    return path


def _write_vtk(result: ResultData, ticks: list[np.ndarray], path: Path) -> Path:
    """With time, or for the suffix .pvd: a file for each time, and an index of them."""
    meshio = _import_library("meshio")
    geometry = get_spatial_geometry(result.get_geometry("export"))
    if geometry.dim not in SIMPLEX_NAMES:
        raise InputError(
            f"VTK holds at most 3 spatial coordinates, not {geometry.dim}. Export to .nc or .csv."
        )
    nodes, simplices = triangulate(geometry, ticks[: geometry.dim])
    # meshio escapes no text, and writes in the locale's encoding.
    names = [
        escape(n, {'"': "&quot;"}).encode("ascii", "xmlcharrefreplace").decode()
        for n in result.layout.outputs
    ]

    def write_frame(frame_path: Path, *time: float) -> None:
        values = result.model.predict(np.hstack([nodes, np.full((len(nodes), len(time)), time)]))
        points = np.pad(nodes, ((0, 0), (0, 3 - geometry.dim)))
        cells = [(SIMPLEX_NAMES[geometry.dim], simplices)]
        meshio.Mesh(points, cells, dict(zip(names, values.T, strict=True))).write(frame_path, "vtu")

    if len(ticks) == geometry.dim and path.suffix.lower() == ".vtu":
        write_frame(path)
        return path
    index = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(index, "Collection")
    for number, time in enumerate(product(*(t.tolist() for t in ticks[geometry.dim :]))):
        write_frame(frame_path := path.with_name(f"{path.stem}-{number:04}.vtu"), *time)
        ElementTree.SubElement(
            collection, "DataSet", timestep=repr(sum(time)), file=frame_path.name
        )
    ElementTree.ElementTree(index).write(index_path := path.with_suffix(".pvd"), "utf-8", True)
    return index_path


def _import_library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'This format needs {name}. Install it with: pip install "pinncat[export]"'
        ) from None


WRITERS: dict[str, Callable[[ResultData, list[np.ndarray], Path], Path]] = {
    ".vtu": _write_vtk,
    ".pvd": _write_vtk,
    ".nc": _write_netcdf,
    ".csv": _write_table,
}
