"""The catalogue. Entry `a-b` is the function `a_b` in the file `a_b.py`."""

# Each entry's `KINDS` names one or more of these. The gallery lists it under the first.
KINDS = {
    "papers": "The two papers",
    "stars": "Stars",
    "eigenvalues": "Eigenvalues",
    "benchmarks": "Standard benchmarks",
    "pinnacle": "The PINNacle benchmark",
    "materials": "Materials and schedules",
    "inverse": "Inverse problems",
}
