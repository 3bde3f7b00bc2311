"""What a problem function returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
lazy from torch import Tensor

from pinncat.errors import InputError, create_name_error
lazy import lagrange_ext as ext
lazy from lagrange_ext.backend import dde

AID_FIELDS = ("hard_constraint", "features", "guess")

Field = Callable[[np.ndarray], np.ndarray]  # from points (N, coords) to values (N, outputs)

# `dataclass` evaluates annotations, but not `type` statements, so these trigger no lazy import.
type Geometry = dde.geometry.Geometry
type Equation = Callable[[Tensor, Tensor], Tensor | Sequence[Tensor]]
type Unknowns = Mapping[str, ext.Unknown]
type UnknownFields = Mapping[str, ext.UnknownField]
type Transform = Callable[[Tensor, Tensor], Tensor]
type Function = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Reference:
    """A reference solution. It scores a run, and never influences the solver.

    Attributes:
        solution: Maps points of shape (N, coords) to values of shape (N, outputs).
        unknowns: The exact values of the problem's unknowns, by name.
        higher: For an eigenproblem, the modes after this one, in order of their eigenvalues.
        fields: By name, each unknown field as a function of its own coordinates, to shape (N, 1).
    """

    solution: Field
    unknowns: Mapping[str, float] = field(default_factory=dict)
    higher: Sequence[Reference] = ()
    fields: Mapping[str, Field] = field(default_factory=dict)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.solution(points)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A differential equation in DeepXDE's terms. docs/problems.md describes each field."""

    coords: Sequence[str]
    outputs: Sequence[str]
    geometry: Geometry
    pde: Equation
    conditions: Mapping[str, Any]  # the classes of `dde.icbc` have no common base
    unknowns: Unknowns = field(default_factory=dict)
    unknown_fields: UnknownFields = field(default_factory=dict)
    observables: Mapping[str, Transform] = field(default_factory=dict)
    periodic: Sequence[str] = ()
    reference: Field | None = None
    hard_constraint: Transform | None = None
    features: Function | None = None
    guess: Function | None = None
    scored_region: Callable[[np.ndarray], np.ndarray] | None = None
    derived: Mapping[str, Callable[[Any], float]] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    paper: Mapping[str, Any] | None = None
    snapshots: Mapping[str, Sequence[float]] = field(default_factory=dict)
    streamlines: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._normalize_names()
        self._wrap_geometry()
        self._check_mappings()
        self._check_name_references()
        self._prepare_unknowns()

    @property
    def variables(self) -> dict[str, Any]:
        """The unknown constants, then the unknown fields."""
        return {**self.unknowns, **self.unknown_fields}

    @property
    def aids(self) -> list[str]:
        """The names of the fields that give the solver prior knowledge of the solution."""
        return [name for name in AID_FIELDS if getattr(self, name)]

    @property
    def reference_modes(self) -> list[Reference]:
        """The reference and its higher modes; empty unless it is a `Reference`."""
        reference = self.reference
        return [reference, *reference.higher] if isinstance(reference, Reference) else []

    @property
    def reference_unknowns(self) -> Mapping[str, float]:
        """The exact values of the unknowns, as far as the reference states them."""
        return self.reference.unknowns if isinstance(self.reference, Reference) else {}

    @property
    def reference_fields(self) -> Mapping[str, Field]:
        return self.reference.fields if isinstance(self.reference, Reference) else {}

    def evaluate_reference(self, points: np.ndarray) -> np.ndarray:
        """Return the reference, of shape (N, outputs), at `points` of shape (N, coords)."""
        assert self.reference is not None
        values = np.asarray(self.reference(points), dtype=float)
        shape = (len(points), len(self.outputs))
        if values.shape != shape and not (values.shape == shape[:1] and shape[1] == 1):
            raise InputError(f"The reference returns shape {values.shape}, not {shape}.")
        return values.reshape(shape)

    def select_mode(self, index: int) -> Problem:
        """Return a copy whose reference is that of mode `index`, or None if there is none."""
        references: Sequence[Field | None] = self.reference_modes or [self.reference]
        return replace(self, reference=references[index] if index < len(references) else None)

    def _normalize_names(self) -> None:
        """Accept a single string for a sequence of names."""
        for field_name in ("coords", "outputs"):
            names = getattr(self, field_name)
            names = (names,) if isinstance(names, str) else tuple(names)
            if not names or not all(isinstance(name, str) and name for name in names):
                raise InputError(f"{field_name} must be one or more names, not {names!r}.")
            object.__setattr__(self, field_name, names)
        names = (*self.coords, *self.outputs)
        if len(set(names)) < len(names):
            raise InputError(f"Coordinates and outputs need different names, not {names}.")
        for field_name in ("periodic", "streamlines"):
            if isinstance(name := getattr(self, field_name), str):
                object.__setattr__(self, field_name, (name,))

    def _wrap_geometry(self) -> None:
        dimension = getattr(self.geometry, "dim", None)
        if dimension is None:
            raise InputError("geometry must be one of DeepXDE's, such as dde.geometry.Interval.")
        object.__setattr__(self, "geometry", ext.mended(self.geometry))
        if dimension != len(self.coords):
            raise InputError(
                f"The geometry has {dimension} coordinates, time included, but coords names "
                f"{len(self.coords)}."
            )

    def _check_mappings(self) -> None:
        for field_name in (
            "conditions",
            "unknowns",
            "unknown_fields",
            "observables",
            "derived",
            "settings",
        ):
            if not isinstance(getattr(self, field_name), Mapping):
                raise InputError(f"{field_name} must be a dict that gives each one a name.")
        for name, condition in self.conditions.items():
            if not hasattr(condition, "collocation_points"):
                raise InputError(f"Condition {name!r} must be one of dde.icbc or lagrange_ext.")
        for name, unknown in self.unknowns.items():
            if not isinstance(unknown, ext.Unknown):
                raise InputError(
                    f"Unknown {name!r} must be a pinncat.Unknown. A field goes in unknown_fields."
                )
        for name, unknown_field in self.unknown_fields.items():
            if not isinstance(unknown_field, ext.UnknownField) or name in self.unknowns:
                raise InputError(
                    f"Unknown field {name!r} must be a pinncat.UnknownField, and have a name that "
                    "no unknown has."
                )
        for name, expression in self.observables.items():
            if not callable(expression) or name in (*self.coords, *self.outputs):
                raise InputError(
                    f"Observable {name!r} must be a function of x and y, and have a name that no "
                    "coordinate or output has."
                )

    def _prepare_unknowns(self) -> None:
        periodic = [self.coords.index(name) for name in self.periodic]
        try:
            for name, unknown in self.unknowns.items():
                unknown.validate(name)
            for name, unknown_field in self.unknown_fields.items():
                bounds = np.stack(ext.get_bounds(self.geometry))
                unknown_field.bind(name, self.coords, bounds, periodic)
        except ext.ProblemError as error:
            raise InputError(str(error)) from None

    def _check_name_references(self) -> None:
        for name in self.reference_unknowns:
            if name not in self.unknowns:
                raise create_name_error("unknown", name, self.unknowns)
        for name in self.reference_fields:
            if name not in self.unknown_fields:
                raise create_name_error("unknown field", name, self.unknown_fields)
        for name in (*self.snapshots, *self.periodic):
            if name not in self.coords:
                raise create_name_error("coordinate", name, self.coords)
        for name in self.streamlines:
            if name not in self.outputs:
                raise create_name_error("output", name, self.outputs)
        if self.streamlines and (len(self.coords) < 2 or len(self.streamlines) > 2):
            raise InputError("streamlines names a stream function, or two velocities, in a plane.")
