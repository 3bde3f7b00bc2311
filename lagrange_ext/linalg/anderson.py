"""Anderson acceleration of a fixed-point iteration (Walker and Ni, doi:10.1137/10078356X)."""

import numpy as np

DEPTH = 8


class AndersonMixer:
    """Steps are compared in the Euclidean norm, after division by `scale`."""

    def __init__(self, scale: np.ndarray) -> None:
        self._scale, self._steps, self._images = scale, list[np.ndarray](), list[np.ndarray]()

    def extrapolate(self, point: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The next point, where the plain iteration would go to `point` + `step`."""
        self._steps = [*self._steps[-DEPTH:], (step / self._scale).ravel()]
        self._images = [*self._images[-DEPTH:], point + step]
        if len(self._steps) == 1:
            return self._images[-1]
        weights = np.linalg.lstsq(np.diff(self._steps, axis=0).T, self._steps[-1])[0]
        return self._images[-1] - np.tensordot(weights, np.diff(self._images, axis=0), 1)
