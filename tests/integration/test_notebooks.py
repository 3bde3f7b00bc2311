"""The notebooks with small budgets, and display, workers and interrupts in Jupyter."""

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from file_helpers import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Appended to a notebook's cell tagged "parameters".
SMALL_BUDGETS = """
TRIALS, EPOCHS, LBFGS, SEEDS, SAMPLES, BOOST_HOURS = 2, 20, 10, 1, [50], [2]
DENSITIES, TOL = 6, 1e-2
"""
SESSION_CELLS = [
    """
import os, signal, threading
import pinncat
from lagrange_ext.backend import dde

def decay(rate=2.0):
    span = dde.geometry.TimeDomain(0, 1)
    start = dde.icbc.IC(span, lambda t: 1, lambda t, on: on)
    pde = lambda t, y: dde.grad.jacobian(y, t) + rate * y
    return pinncat.Problem(coords="t", outputs="y", geometry=span, pde=pde, conditions={"y": start})

first, second = pinncat.solve(decay), pinncat.solve(decay)
assert first.predict([0.3]) == second.predict([0.3])
first
""",
    "first.plot()",
    """
comparison = pinncat.compare(decay, methods=["pinncat"], seeds=2, workers=2)
assert comparison.rows[0]["status"] == "converged"
comparison
""",
    """
threading.Timer(4, os.kill, (os.getpid(), signal.SIGINT)).start()
result = pinncat.solve("burgers", tol=1e-13)
assert result.status == "interrupted" and result.error_estimate is not None
""",
]


def execute_notebook(notebook):
    return NotebookClient(notebook, timeout=600, kernel_name="python3").execute()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_is_stored_with_small_outputs(path):
    notebook, text = nbformat.read(path, 4), path.read_text(encoding="utf-8")
    assert "image/png" in text
    assert len(text) < 500_000
    assert not any(
        path_fragment in text for path_fragment in ("/home/", "/tmp/", "/root/", "site-packages")
    )
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += f"\n{SMALL_BUDGETS}"
    execute_notebook(notebook)


def test_jupyter_session():
    cells = execute_notebook(
        new_notebook(cells=[new_code_cell(source) for source in SESSION_CELLS])
    ).cells
    solve_outputs, plot_outputs, compare_outputs, _ = (cell.outputs for cell in cells)
    assert [output.output_type for output in solve_outputs] == [
        *["display_data"] * 2,
        "execute_result",
    ]
    assert "<table>" in solve_outputs[-1].data["text/html"]
    assert "image/png" in plot_outputs[-1].data
    assert "<table>" in compare_outputs[-1].data["text/html"]
