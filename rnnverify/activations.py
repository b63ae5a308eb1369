"""Names and parameters of ONNX's eleven activation functions. The arithmetic is in the engines."""

from dataclasses import dataclass, replace

from rnnverify.conventions import Convention
from rnnverify.support import checks

# Each function's parameters and their defaults; None where one must be given.
PARAMETERS: dict[str, dict[str, float | None]] = {
    "Sigmoid": {},
    "Tanh": {},
    "Relu": {},
    "Affine": {"alpha": None, "beta": None},
    "LeakyRelu": {"alpha": 0.01},
    "ThresholdedRelu": {"alpha": 1.0},
    "ScaledTanh": {"alpha": None, "beta": None},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Elu": {"alpha": 1.0},
    "Softsign": {},
    "Softplus": {},
}


@dataclass(frozen=True)
class Activation:
    name: str
    alpha: float | None = None
    beta: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", checks.choice("activation", self.name, PARAMETERS))
        for parameter in ("alpha", "beta"):
            value = getattr(self, parameter)
            if value is None:
                continue
            if parameter not in PARAMETERS[self.name]:
                raise ValueError(f"activation {self.name} takes no {parameter}; got {value!r}")
            object.__setattr__(self, parameter, checks.real(f"{parameter} of {self.name}", value))

    def with_defaults(self, convention: Convention) -> "Activation":
        defaults = PARAMETERS[self.name]
        if self.name == "ThresholdedRelu":
            defaults = {"alpha": convention.default_threshold}
        missing = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        for name, value in missing.items():
            if value is None:
                raise ValueError(f"activation {self.name} needs {name}: it has no default")
        return replace(self, **missing) if missing else self  # type: ignore[arg-type]
