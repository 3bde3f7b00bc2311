"""Each exported file is read back by a library other than the one that wrote it."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersParallel import vtkIntegrateAttributes
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

import lagrange_ext
import pinncat
from lagrange_ext.geometry.records import record_geometry, restore_geometry
from lagrange_ext.geometry.triangulation import triangulate
from materials import compute_divergence, create_problem, d, dd, extend_in_time, shapes

NAME = 'µ "<u>'


def build_plate():
    plate = (
        shapes.Rectangle([0, 0], [2, 1])
        - shapes.Disk([0.7, 0.4], 0.2)
        - shapes.Disk([1.5, 0.5], 0.004)
    )
    return create_problem(
        "xy",
        plate,
        lambda x, u: compute_divergence(1, u, x),
        lambda x: x[:, :1] * x[:, 1:],
        outputs=[NAME],
    )


def build_rod():
    rod = extend_in_time(shapes.Interval(0, 1), 2)
    return create_problem(
        "xt", rod, lambda x, u: d(u, x, j=1) - dd(u, x), lambda x: x[:, :1] ** 2 + 2 * x[:, 1:]
    )


solve_once = cache(lambda problem: pinncat.solve(problem, tol=1e-3))


def read_vtu(path):
    """The nodes, the first field by its name, and the mesh's measure."""
    reader, integrator = vtkXMLUnstructuredGridReader(), vtkIntegrateAttributes()
    reader.SetFileName(str(path))
    integrator.SetInputConnection(reader.GetOutputPort())
    integrator.Update()
    mesh, measure = reader.GetOutput(), integrator.GetOutput().GetCellData().GetArray(0).GetValue(0)
    field = mesh.GetPointData().GetArray(0)
    return vtk_to_numpy(mesh.GetPoints().GetData()), {field.GetName(): vtk_to_numpy(field)}, measure


def test_the_command_keeps_the_holes_of_a_run_without_its_problem(cli):
    solve_once(build_plate).save("run")
    assert cli("export", "run", "out/plate.vtu").stdout == "Wrote out/plate.vtu\n"
    nodes, fields, area = read_vtu("out/plate.vtu")
    np.testing.assert_allclose(fields[NAME], nodes[:, 0] * nodes[:, 1], atol=1e-6)
    assert area == pytest.approx(2 - np.pi * 0.2**2, rel=2e-4)
    for center, radius in (([0.7, 0.4, 0], 0.2), ([1.5, 0.5, 0], 0.004)):
        assert np.linalg.norm(nodes - center, axis=1).min() == pytest.approx(radius)


def test_netcdf_has_nan_in_a_hole_and_csv_no_row():
    result = solve_once(build_plate)
    dataset = xarray.open_dataset(result.export("plate.nc", points=21), engine="scipy")
    (field,) = dataset.data_vars.values()
    is_hole = np.hypot(dataset.x - 0.7, dataset.y - 0.4) < 0.1999
    assert field.where(is_hole).isnull().all()
    assert abs(field - dataset.x * dataset.y).max() < 1e-6
    assert dataset.attrs["status"] == "converged"
    table = np.loadtxt(
        result.export("plate.csv", points=21), delimiter=",", skiprows=1, encoding="utf-8"
    )
    assert len(table) == field.count()
    np.testing.assert_allclose(table[:, 2], table[:, 0] * table[:, 1], atol=1e-6)


def test_time_gives_a_series_that_ends_at_the_final_time():
    index = solve_once(build_rod).export("rod.vtu", times=3)
    frames = ElementTree.parse(index).findall("Collection/DataSet")
    assert index == Path("rod.pvd")
    assert [float(frame.get("timestep")) for frame in frames] == [0, 1, 2]
    nodes, fields, length = read_vtu(frames[-1].get("file"))
    np.testing.assert_allclose(fields["u"], nodes[:, 0] ** 2 + 4, atol=1e-6)
    assert length == pytest.approx(1)


def test_a_file_is_replaced_only_on_request():
    result = solve_once(build_rod)
    Path("rod-0001.vtu").write_text("mine")
    with pytest.raises(pinncat.InputError, match=r"rod-0001\.vtu already exists"):
        result.export("rod.vtu", times=2)
    assert [path.name for path in Path().iterdir()] == ["rod-0001.vtu"]
    result.export("rod.vtu", times=2, overwrite=True)
    assert Path("rod-0001.vtu").read_text() != "mine"


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("rod.xlsx", {}, "must end in one of .vtu"),
        ("rod.csv", {"points": 1}, "points must be"),
        ("rod.csv", {"times": [3.0]}, "values from 0 to 2"),
        ("rod.csv", {"points": 10**6, "times": 100}, "over the limit"),
    ],
)
def test_bad_options_are_refused(path, options, message):
    with pytest.raises(pinncat.InputError, match=message):
        solve_once(build_rod).export(path, **options)


def test_a_missing_library_or_geometry_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "meshio", None)
    with pytest.raises(pinncat.InputError, match=r"pinncat\[export\]"):
        solve_once(build_rod).export("rod.vtu")
    with pytest.raises(pinncat.InputError, match="--problem"):
        replace(solve_once(build_rod), problem=None, geometry_records=None).export("rod.csv")


@pytest.mark.usefixtures("float64")
def test_every_standard_geometry_is_restored_and_a_users_class_is_not_recorded():
    class Blob(shapes.Disk):
        pass

    plane = shapes.Ellipse([0, 0], 2, 1, 0.3) | shapes.StarShaped([2, 0], 1, [0.1, 0.2], [0, 0.1])
    plane -= shapes.Triangle([0, 0], [0, 1], [1, 0]) & shapes.Polygon(
        [[0, 0], [1, 0.2], [1, 1], [0.1, 0.7]]
    )
    for geometry in (
        extend_in_time(plane, 2),
        shapes.Cuboid([0] * 3, [1] * 3) - shapes.Sphere([0] * 3, 0.6),
    ):
        points = np.random.uniform(-1, 2, (2000, 3))
        restored = restore_geometry(record_geometry(geometry))
        np.testing.assert_array_equal(
            restored.inside(points), lagrange_ext.mended(geometry).inside(points)
        )
    assert record_geometry(plane - Blob([0, 0], 0.1)) is None


@pytest.mark.usefixtures("float64")
def test_tetrahedra_fill_a_ball():
    nodes, simplices = triangulate(
        lagrange_ext.mended(shapes.Sphere([0] * 3, 1)), [np.linspace(-1, 1, 21)] * 3
    )
    volumes = np.linalg.det(nodes[simplices[:, 1:]] - nodes[simplices[:, :1]]) / 6
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(4 / 3 * np.pi, rel=0.01)
