"""Why a candidate fails: other readings of the case, or an arithmetic that it has not declared."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

from rnnverify.candidates.results import Mismatch
from rnnverify.engine.passes import FORWARD
from rnnverify.references.protocol import DEED_SEPARATOR, Reading, Reference, Tensors
from rnnverify.verdict.diagnosis.arithmetics import Arithmetics, Explanation, errors_of
from rnnverify.verdict.limits.rules import Rule

# Besides any options that it ignores, a kernel may have this many mistakes in one case.
_MOST_MISTAKES = 3
# Readings explain nothing unless they leave at most this share of the error.
_EXPLAINING = 0.5
# The search goes on from a reading that leaves at most this share.
_PROMISING = 0.8


def explain(
    reference: Reference, tensors: Tensors, mismatches: Iterable[Mismatch], rule: Rule
) -> Explanation:
    """A wrong forward pass is matched with readings on its own outputs; anything else, on all of them."""
    case = reference.case
    kinds = {
        (each.output, each.kind)
        for each in mismatches
        if each.output in case.wanted and each.output in tensors
    }
    passes = {case.pass_of(name) for name, _ in kinds}
    seen = reference.forward_only() if FORWARD in passes else reference
    if not kinds or any(kind == "not finite" and name in seen.case.wanted for name, kind in kinds):
        return Explanation()
    actual = {name: tensors[name] for name in case.wanted if name in tensors}
    outputs = {name: actual[name] for name in seen.case.wanted if name in actual}
    root = _Guess((), seen, outputs, any(kind == "padding" and name in outputs for name, kind in kinds))
    search = _Search(root, rule)
    if found := search.match():
        return Explanation(DEED_SEPARATOR.join(found.deeds))
    if not root.padding_is_wrong:
        found_arithmetic = Arithmetics(reference, actual, seen, outputs).explanation(passes)
        if found_arithmetic.text:
            return found_arithmetic
    return _with_arithmetic(search.nearest, passes) if search.nearest is not root else Explanation()


def _with_arithmetic(guess: "_Guess", passes: set[str]) -> Explanation:
    """What the nearest readings leave may be the rounding of a narrower format."""
    text, declare = Arithmetics(guess.reference, guess.outputs, guess.reference, guess.outputs).explanation(
        passes
    )
    return Explanation(DEED_SEPARATOR.join((*guess.deeds, text)), declare) if text else Explanation()


class _Guess:
    """Some readings, one after the other: the reference that they lead to, and the outputs reread for it."""

    def __init__(
        self, deeds: tuple[str, ...], reference: Reference, outputs: Tensors, padding_is_wrong: bool
    ) -> None:
        self.deeds, self.reference, self.outputs = deeds, reference, outputs
        self.padding_is_wrong = padding_is_wrong

    def then(self, reading: Reading) -> "_Guess":
        return _Guess(
            (*self.deeds, reading.text),
            reading.reference,
            reading.reread(self.outputs),
            self.padding_is_wrong and not reading.judges_padding,
        )

    @cached_property
    def error(self) -> float:
        """The rms error, or infinity while wrong padding is not accounted for."""
        if self.padding_is_wrong:
            return math.inf
        errors = errors_of(self.outputs, self.reference)
        rms = math.sqrt(errors @ errors / max(len(errors), 1))
        return math.inf if math.isnan(rms) else rms

    def with_omissions(self) -> Iterator["_Guess"]:
        """With every combination of ignored options, the fewest first."""
        order = {
            text: place
            for place, text in enumerate(dict.fromkeys(r.text for r in self.reference.omissions()))
        }
        level = [(self, -1)]
        while level:
            parents, level = level, []
            for parent, last in parents:
                for reading in parent.reference.omissions():
                    if (place := order.get(reading.text, -1)) > last:
                        level.append((parent.then(reading), place))
                        yield level[-1][0]

    def with_a_mistake(self) -> Iterator["_Guess"]:
        for readings in (self.reference.readings(), self.reference.readings_fitted_to(self.outputs)):
            yield from (self.then(reading) for reading in readings if reading.text not in self.deeds)


class _Search:
    """Ignored options are tried in every combination. Other mistakes are added one at a time, each time the
    one that takes most from the error."""

    def __init__(self, root: _Guess, rule: Rule) -> None:
        self._root, self._rule = root, rule
        self._found: _Guess | None = None
        self.nearest = root  # The root, unless a guess leaves little enough of its error to explain it.

    def match(self) -> _Guess | None:
        base = self._root
        for mistakes in range(_MOST_MISTAKES + 1):
            omitting = self._best(base.with_omissions(), base)
            if self._found is not None or mistakes == _MOST_MISTAKES or math.isinf(omitting.error):
                break
            starts = [base] if omitting.error > _PROMISING * base.error else [omitting, base]
            best = self._best((guess for start in starts for guess in start.with_a_mistake()), omitting)
            if self._found is not None or best.error > _PROMISING * omitting.error:
                break
            # The options that seemed to be ignored may not be, now that this mistake is known.
            base = min(_with_deed(base, best.deeds[-1]), key=lambda guess: guess.error, default=best)
        return self._found and self._without_needless_deeds(self._found)

    def _best(self, guesses: Iterable[_Guess], so_far: _Guess) -> _Guess:
        """It stops at the first that matches. Limits cost most, so only a new record is judged by them."""
        for guess in guesses:
            if guess.error < so_far.error:
                so_far = guess
            if guess.error < min(self.nearest.error, _EXPLAINING * self._root.error):
                self.nearest = guess
                if self._matches(guess):
                    self._found = guess
                    break
        return so_far

    def _matches(self, guess: _Guess) -> bool:
        return self._rule.compare(guess.reference, guess.outputs).passes

    def _without_needless_deeds(self, found: _Guess) -> _Guess:
        """A later deed may have undone an earlier one, or have made it beside the point."""
        for needless in found.deeds[:-1]:
            guesses = [self._root]
            for deed in (deed for deed in found.deeds if deed != needless):
                guesses = [each for guess in guesses for each in _with_deed(guess, deed)]
            found = next(
                (guess for guess in guesses if guess.error <= 2 * found.error and self._matches(guess)), found
            )
        return found


def _with_deed(guess: _Guess, deed: str) -> list[_Guess]:
    reference = guess.reference
    for readings in (
        reference.omissions(),
        reference.readings(),
        reference.readings_fitted_to(guess.outputs),
    ):
        if found := [guess.then(reading) for reading in readings if reading.text == deed]:
            return found
    return []
