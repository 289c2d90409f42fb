"""The joint kernel of the thesis's equation 4.56: J((x, y), (x', y')) = K(x, x') · K'(y, y')."""

from typing import Any

import attrs

from margem import Floats, InputError, Matrix, RowKernel, learned, setting
from margem_kernels.standard import RBF, Linear, Polynomial, Sigmoid

_FACTORS: dict[str, Any] = {
    "linear": Linear,
    "polynomial": Polynomial,
    "poly": Polynomial,
    "rbf": RBF,
    "sigmoid": Sigmoid,
}


def _gamma(help: str) -> Any:
    return setting("scale", help, low=0, choices=("scale", "auto"), kind=float)


class Product(RowKernel):
    """One kernel on the first `split` columns, times another on the rest."""

    split: int | None = setting(
        None, "How many columns the first kernel takes; half of them if None.", low=1, kind=int
    )
    first: str = setting("rbf", "The kernel on the first columns.", choices=_FACTORS)
    gamma: float | str = _gamma("The first kernel's gamma.")
    degree: int = setting(3, "The first kernel's degree.", low=0, high=1000)
    coef0: float = setting(0.0, "The first kernel's coef0.")
    second: str = setting("linear", "The kernel on the other columns.", choices=_FACTORS)
    second_gamma: float | str = _gamma("The second kernel's gamma.")
    second_degree: int = setting(3, "The second kernel's degree.", low=0, high=1000)
    second_coef0: float = setting(0.0, "The second kernel's coef0.")

    states: tuple[dict[str, Any], ...] = learned(({}, {}))
    """What each factor learned."""

    def fit(self, rows: Matrix, weights: Floats | None = None) -> None:
        factors = self._factors()
        for factor, side in zip(factors, self._sides(rows), strict=True):
            factor.fit(side, weights)
        self.states = tuple(
            attrs.asdict(factor, filter=lambda field, _: not field.init) for factor in factors
        )

    def verify(self) -> None:
        for factor in self._factors():
            factor.verify()

    def definite(self) -> bool:
        return all(factor.definite() for factor in self._factors())

    def matrix(self, left: Matrix, right: Matrix) -> Floats:
        first, second = self._factors()
        (a, b), (c, d) = self._sides(left), self._sides(right)
        return first.matrix(a, c) * second.matrix(b, d)

    def _factors(self) -> list[Any]:
        factors = []
        names = {"": self.first, "second_": self.second}
        for (prefix, name), state in zip(names.items(), self.states, strict=True):
            factor = _FACTORS[name]()
            for field in attrs.fields(type(factor)):
                value = getattr(self, prefix + field.name) if field.init else state.get(field.name)
                setattr(factor, field.name, value)
            factors.append(factor)
        return factors

    def _sides(self, rows: Matrix) -> tuple[Matrix, Matrix]:
        split = self.split or rows.shape[1] // 2
        if not 0 < split < rows.shape[1]:
            raise InputError(
                f"split={split} leaves a factor of the product kernel without columns: "
                f"the rows have {rows.shape[1]} feature(s)"
            )
        return rows[:, :split], rows[:, split:]
