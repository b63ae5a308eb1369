"""torch on ROCm, where only some cases reach MIOpen. The rest run torch's own loop, as on a CPU."""

from dataclasses import replace
from typing import Any

from rnnverify.candidates.base import Call
from rnnverify.candidates.declaration import Declaration
from rnnverify.candidates.protocol import Candidate
from rnnverify.candidates.results import Result
from rnnverify.cases.case import Case


def _reaches_miopen(case: Case) -> bool:
    """As `use_miopen` and its callers decide, in torch's aten/src/ATen/native/RNN.cpp."""
    return case.dtype in ("float32", "float16") and not case.network.proj_size


class _RocmDeclaration(Declaration):
    def reference(self, call: Call, result: Result) -> Any:
        own = self if _reaches_miopen(call.case) else self.updated(half_weight_sums=True)
        return Declaration.reference(own, call, result)


def on_rocm(stock: Any, library: str) -> Candidate:
    """Each result says which of the two ran."""

    def labelled(case: Case, result: dict[str, Any]) -> dict[str, Any]:
        return result | {"path": library if _reaches_miopen(case) else "torch's own loop"}

    return replace(
        stock,
        function=lambda case, inputs: labelled(case, stock(case, inputs)),
        run_related=lambda earlier, call: labelled(call.case, stock.run_related(earlier, call)),
        declaration=_RocmDeclaration(**stock.declaration.declared),
    )
