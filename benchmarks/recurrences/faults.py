"""Faults of the kinds that real kernels have had, each planted in a correct chunked kernel."""

import torch
from torch.nn.functional import pad

from benchmarks.recurrences.chunked import (
    Chunked,
    DiagonalScan,
    GatedDeltaRule,
    GatedLinearAttention,
    GroupedAttention,
    MLstm,
    SelectiveScan,
)
from benchmarks.recurrences.fused import LightGru

FAULTS: list[type[Chunked]] = []
# These are no larger than bfloat16's own rounding.
OF_PRECISION: list[type[Chunked]] = []


def fault(kernel):
    FAULTS.append(kernel)
    return kernel


def of_precision(kernel):
    OF_PRECISION.append(kernel)
    return fault(kernel)


def _with_gradient_of(values, other):
    return values.detach() + (other - other.detach())


@fault
class PartialChunkNotInLastState(GroupedAttention):
    def chunk(self, S, q, *rest):
        output, new = super().chunk(S, q, *rest)
        return output, S if self.index and q.shape[1] < self.chunk_steps else new

    def carried(self, state, index):
        self.index = index
        return state


@fault
class PartialChunkDecaysByItsPadding(GatedLinearAttention):
    def across(self, G):
        missing = self.chunk_steps - G.shape[1]
        return (G[:, -1] + missing * (G[:, -1] / G.shape[1])).exp()


@fault
class PartialChunkHasNoDecayGradient(GatedDeltaRule):
    def across(self, G):
        return super().across(G if G.shape[1] == self.chunk_steps else G.detach())


@fault
class WholeLastChunkCountedTwice(GroupedAttention):
    def sequence(self, states, inputs):
        output, S = super().sequence(states, inputs)
        if inputs[0].shape[1] % self.chunk_steps == 0:
            S = super().sequence([S], [x[:, -1:] for x in inputs])[1]
        return output, S


@fault
class ChunkDecayMissesItsFirstStep(GatedLinearAttention):
    def across(self, G):
        return (G[:, -1] - G[:, 0]).exp()


@fault
class StateOutlivesOneChunkOnly(GroupedAttention):
    def across(self, G):
        return super().across(G) * (G.shape[1] < self.chunk_steps)


@fault
class StateLostBetweenChunks(GroupedAttention):
    def carried(self, state, index):
        return state * (index == 0)


@fault
class NoGradientBetweenChunks(GatedDeltaRule):
    def carried(self, state, index):
        return state.detach() if index else state


@fault
class MaskedAfterExp(GroupedAttention):
    def between(self, G):
        return (G[:, :, None] - G[:, None]).exp() * self.causal(G)


@fault
class DividesByRunningProduct(DiagonalScan):
    def scanned(self, h, a, x):
        products = a.cumprod(1)
        return products * (h[:, None] + (x / products.clamp(min=1e-30)).cumsum(1))


@fault
class DecayClampedAtMinusTwo(GatedLinearAttention):
    def running_sum(self, g):
        return g.clamp(min=-2).cumsum(1)


@fault
class StepsCountedIn16Bits(DiagonalScan):
    def loaded(self, x):
        return x[:, torch.arange(x.shape[1]) % 2**16]


@fault
class SequencesPastTheGridAreSkipped(DiagonalScan):
    def stored(self, output):
        return super().stored(torch.cat([output[: 2**16 - 1], 0 * output[2**16 - 1 :]]))


@fault
class OffsetsOverflow(GroupedAttention):
    """As 32-bit offsets do, at a size that a test can hold."""

    def loaded(self, x):
        return x.flatten()[torch.arange(x.numel()) % 2**18].view(x.shape)


@fault
class EmptySequenceLosesItsState(GroupedAttention):
    def one_of_many(self, states, inputs):
        return super().one_of_many([state * bool(inputs[0].shape[1]) for state in states], inputs)


@fault
class EmptySequenceShiftsTheStates(GatedDeltaRule):
    def end_to_end(self, states, inputs, offsets):
        is_empty = torch.tensor(offsets).diff() == 0
        ranks = (~is_empty).cumsum(0) - 1
        return super().end_to_end(
            [s[torch.where(is_empty, torch.arange(len(s)), ranks)] for s in states], inputs, offsets
        )


@fault
class StateLeaksIntoTheNextSequence(GroupedAttention):
    def end_to_end(self, states, inputs, offsets):
        self.before = None
        return super().end_to_end(states, inputs, offsets)

    def one_of_many(self, states, inputs):
        is_absent = not states[0].any()
        output, self.before = super().one_of_many(
            [self.before] if is_absent and self.before is not None else states, inputs
        )
        return output, self.before


@fault
class PaddingDecaysTheLastState(GatedLinearAttention):
    def padded(self, states, inputs, lengths):
        output, S = super().padded(states, inputs, lengths)
        logs = torch.stack([g[n:].sum(0) for g, n in zip(inputs[3], lengths, strict=True)])
        return output, S * logs.exp()[..., None]


@fault
class InitialStateOfTheFirstSequence(GroupedAttention):
    def initial(self, state, shape):
        return super().initial(state, shape)[:1].expand(shape)


@fault
class AbsentStateIsTheLastCalls(GroupedAttention):
    left = torch.zeros(0)

    def initial(self, state, shape):
        return self.left if state is None and self.left.shape == shape else super().initial(state, shape)

    def final(self, state):
        self.left = state.detach().clone()
        return state


@fault
class LastStateHasNoGradient(GatedLinearAttention):
    def final(self, state):
        return state.detach()


@fault
class LastStateSharesOneBuffer(GroupedAttention):
    buffer = torch.zeros(0)

    def final(self, state):
        if state.requires_grad:
            return state
        self.buffer = self.buffer if self.buffer.shape == state.shape else state
        return self.buffer.copy_(state)


@fault
class WeightsAreCached(SelectiveScan):
    def weight(self, w):
        copy = w.__dict__.setdefault("as_float32", w.detach().float().clone())
        return _with_gradient_of(copy, w.float())


@fault
class SingleStepSkipsTheDecay(GatedDeltaRule):
    def sequence(self, states, inputs):
        q, k, v, g, beta = inputs
        return super().sequence(states, [q, k, v, g * (q.shape[1] > 1), beta])


@fault
class HeadsTakeGroupsInTurn(GroupedAttention):
    def by_head(self, x, heads):
        return x.repeat(1, 1, heads // x.shape[2], 1)


@fault
class GroupGradientFromOneHead(GroupedAttention):
    def by_head(self, x, heads):
        is_first = torch.arange(heads)[:, None] % (heads // x.shape[2]) == 0
        repeated = super().by_head(x, heads)
        return torch.where(is_first, repeated, repeated.detach())


@fault
class KeysPastTheFirstBlockAreLost(GatedLinearAttention):
    def carried(self, state, index):
        return pad(state[:, :, :128], (0, 0, 0, max(state.shape[2] - 128, 0)))


@fault
class StridesAreIgnored(GroupedAttention):
    def loaded(self, x):
        swapped = x.transpose(0, 1)
        return swapped.reshape(x.shape) if swapped.is_contiguous() else x


@fault
class InverseHasTwoTerms(GatedDeltaRule):
    def inverse(self, lower):
        return torch.eye(lower.shape[-1]) - lower + lower @ lower


@fault
class FloorIgnoresTheStabilizer(MLstm):
    def floor(self, m):
        return torch.ones_like(m)


@fault
class StabilizerStartsAgainInEachChunk(MLstm):
    def carried(self, state, index):
        return state * 0 if index and state.ndim == 2 else state


@fault
class ClampPassesItsGradient(LightGru):
    def activated(self, x):
        return _with_gradient_of(super().activated(x), x.relu())


@of_precision
class StateRoundedBetweenCalls(GroupedAttention):
    def final(self, state):
        return state.bfloat16().float()


@of_precision
class StateRoundedBetweenChunks(GatedDeltaRule):
    def carried(self, state, index):
        return state.half().float() if index else state


@of_precision
class ProductsInHalfPrecision(GatedLinearAttention):
    def operand(self, x):
        return super().operand(x.half())


@of_precision
class RunningSumInHalfPrecision(GroupedAttention):
    def running_sum(self, g):
        return g.cumsum(1).half().float()
