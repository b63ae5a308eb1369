"""Number formats, what a kernel declares of its arithmetic, and the precision that follows from both."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np

from rnnverify.support import checks


@dataclass(frozen=True)
class Format:
    """
    gain: how many times the twins' error a correct kernel may have. Wide formats can afford room for fast
        approximations of exp and tanh; in narrow ones, rounding hides those anyway.
    word: its spelling in case strings. Only a format that has one can be a case's type.
    tolerances: the rtol and atol of `torch.testing.assert_close`.
    has_subnormals: a kernel is expected to keep them.
    holds_results: hardware that takes operands in this format may also give results in it.
    levels: for integers, the steps into which a scale divides the range of the values.
    is_truncated: hardware may cut operands off rather than round them, which shrinks every product.
    """

    name: str
    fraction_bits: int
    smallest_normal: float
    largest: float
    gain: float
    word: str = ""
    aliases: tuple[str, ...] = ()
    tolerances: tuple[float, float] = (0.0, 0.0)
    has_subnormals: bool = False
    holds_results: bool = True
    levels: int = 0
    is_truncated: bool = False

    @property
    def roundoff(self) -> float:
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def least(self) -> float:
        """The error near 0."""
        return self.smallest_normal * (self.roundoff if self.has_subnormals else 1)

    @property
    def working(self) -> "Format":
        """What arithmetic on values of this format is done in."""
        return self if self.fraction_bits >= FLOAT32.fraction_bits else FLOAT32

    @property
    def is_narrow(self) -> bool:
        return self.working is not self

    def nearest(self, values: np.ndarray, towards_zero: bool = False) -> np.ndarray:
        """float64 values on the format's grid, with no limit on their size."""
        step = np.ldexp(
            1.0, np.frexp(np.maximum(np.abs(values), self.smallest_normal))[1] - 1 - self.fraction_bits
        )
        return (np.trunc if towards_zero else np.rint)(values / step) * step

    def holds(self, scale: float) -> bool:
        """With room for the values around it. Integers hold one scale at a time."""
        return scale == 1 or (not self.levels and self.smallest_normal * 2**20 < scale < self.largest / 2**20)


_SINGLE = 2.0**-126, (2 - 2.0**-23) * 2.0**127
FORMATS = {
    row.name: row
    for row in (
        # Two bits short, so that noise survives being added in float64, and covers the reference's own error.
        # The smallest value is one whose square is still normal.
        Format("float64", 50, 1e-150, np.finfo(float).max, 16, "f64", ("fp64", "double"), (1e-7, 1e-7)),
        Format("float32", 23, *_SINGLE, 16, "f32", ("fp32",), (1.3e-6, 1e-5)),
        Format("tf32", 10, *_SINGLE, 2.5, is_truncated=True),
        Format("float16", 10, 2.0**-14, 65504, 1.3, "f16", ("fp16", "half"), (1e-3, 1e-5), True),
        Format("bfloat16", 7, 2.0**-126, (2 - 2.0**-7) * 2.0**127, 1.3, "bf16", (), (1.6e-2, 1e-5)),
        # 127 steps, not 255: PyTorch and onnxruntime give up a bit so that sums of products cannot overflow.
        Format("int8", 6, *_SINGLE, 1.6, holds_results=False, levels=127),
        Format("float8", 3, 2.0**-6, 448, 1.6, "", ("e4m3", "float8_e4m3fn", "fp8"), (0, 0), True, False),
    )
}
FLOAT32 = FORMATS["float32"]
_SPELLINGS = {
    text: row.name for row in FORMATS.values() for text in (row.name, row.word, *row.aliases) if text
}
_STORED = {name: row for name, row in FORMATS.items() if row.word}


class _Types(Mapping[str, np.dtype]):
    """ml_dtypes takes longer to import than Numba, so it waits until one of its types is asked for."""

    @staticmethod
    @cache
    def __getitem__(name: str) -> np.dtype:
        name = _STORED[name].name
        return np.dtype(getattr(np, name, None) or getattr(import_module("ml_dtypes"), name))

    def __iter__(self) -> Iterator[str]:
        return iter(_STORED)

    def __len__(self) -> int:
        return len(_STORED)


# The types that a case can have.
DTYPES = _Types()


def format_name(what: str, value: Any, options: Mapping[str, Any] = FORMATS) -> str:
    """The canonical name of a format given as text or as a NumPy or torch type."""
    text = str(np.dtype(value) if isinstance(value, type) else value).removeprefix("torch.")
    return checks.choice(what, _SPELLINGS.get(text.lower(), text), options)


def dtype_name(value: Any) -> str:
    return format_name("dtype", value, _STORED)


def storage_name(dtype: np.dtype) -> str | None:
    """None unless it is a type that a case can have."""
    name = dtype.type.__name__
    return name if name in _STORED and dtype.isnative else None


def format_of(dtype: np.dtype) -> Format:
    return FORMATS[dtype.type.__name__]


@cache
def working_dtype(storage: np.dtype) -> np.dtype:
    return DTYPES[format_of(storage).working.name]


def epsilon(dtype: str) -> float:
    """The gap between 1 and the next number, as `np.finfo` gives it."""
    return 2 * FORMATS[dtype].roundoff if FORMATS[dtype].is_narrow else float(np.finfo(dtype).eps)


def stored_as(values: np.ndarray, dtype: str) -> np.ndarray:
    """Through the working type, which is how every library reaches the narrow ones."""
    return values.astype(working_dtype(DTYPES[dtype]), copy=False).astype(DTYPES[dtype], copy=False)


# Beyond this a function is no longer an approximation of tanh or sigmoid.
MAX_ACTIVATION_ERROR = 0.05
_ACTIVATION_GAIN = 1.6


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """What a kernel declares. Each field's default is the arithmetic that the case's type promises.

    products: the format of the operands of products.
    sums: the type that products are accumulated in.
    states: the type that states are kept, taken and returned in.
    activation_error: the largest absolute error of its tanh and sigmoid.
    flushes_subnormals: it may take a subnormal number for 0.
    tf32: its float32 products may use TF32.
    half_weight_sums: in the half types, it sums dw over the steps in that type.
    relu_passes_zero: its relu has slope 1 at exactly 0, as cuDNN's has. PyTorch's on the CPU has 0.
    deterministic: equal inputs give equal bits.
    """

    products: str | None = None
    sums: str | None = None
    states: str | None = None
    activation_error: float = 0.0
    flushes_subnormals: bool = False
    tf32: bool = False
    half_weight_sums: bool = False
    relu_passes_zero: bool = False
    deterministic: bool = False

    def __post_init__(self) -> None:
        values = self.__dict__
        for name, options in (("products", FORMATS), ("sums", _STORED), ("states", _STORED)):
            if values[name] is not None:
                values[name] = format_name(name, values[name], options)
        error = checks.real("activation_error", self.activation_error, 0, MAX_ACTIVATION_ERROR)
        values["activation_error"] = error
        for name in (field.name for field in fields(self) if field.default is False):
            values[name] = checks.flag(name, values[name])

    @cache  # noqa: B019
    def precision(self, dtype: str) -> "Precision":
        storage = FORMATS[dtype]
        products = self.products or ("tf32" if self.tf32 and storage is FLOAT32 else dtype)
        operands = _narrowest(storage, FORMATS[products])
        sums = _narrowest(storage.working, FORMATS[self.sums or storage.working.name])
        results = _narrowest(storage, sums, *([operands] if operands.holds_results else []))
        states = FORMATS[self.states] if self.states else results
        return Precision(self, storage, operands, sums, results, states)


def _narrowest(*formats: Format) -> Format:
    return min(formats, key=lambda row: row.fraction_bits)


@dataclass(frozen=True, eq=False)
class Precision:
    """The formats in which a correct kernel may hold each kind of value, in a case of the type `storage`."""

    declared: Arithmetic
    storage: Format
    operands: Format
    sums: Format
    results: Format
    states: Format

    @cached_property
    def formats(self) -> tuple[Format, ...]:
        return (self.storage, self.operands, self.sums, self.results, self.states)

    @cached_property
    def gain(self) -> float:
        gain = min(row.gain for row in self.formats)
        return min(gain, _ACTIVATION_GAIN) if self.declared.activation_error else gain

    def noise(self, row: Format) -> float:
        """The relative noise that stands for rounding to a format. A declaration takes none of its room."""
        return row.roundoff * min(row.gain, self.storage.gain) / self.gain

    @cached_property
    def roundoff(self) -> float:
        return self.noise(self.results)

    @cached_property
    def least(self) -> float:
        return self.results.smallest_normal if self.declared.flushes_subnormals else self.results.least

    @cached_property
    def largest(self) -> float:
        return min(row.largest for row in (self.storage, self.results, self.states))

    def holds(self, scale: float) -> bool:
        """Whether values of about 1 keep their precision when they are scaled so."""
        return all(row.holds(scale) for row in self.formats)
