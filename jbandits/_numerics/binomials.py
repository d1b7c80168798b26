"""Binomial and multinomial draws that keep their law in float32, for counts up to 2^31."""

import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._base import checks
from jbandits._numerics import compensated, reductions, sampling, streams
from jbandits._numerics.compensated import deviance
from jbandits._xla import control, lanes, sparse

_FEW = 6  # trials, which every entry inverts
_ALL_AT_ONCE = 12  # if no entry has more trials, they need not take turns
_SQUARED = 32  # up to so many trials, a power takes the place of a logarithm
_INVERTED_MEAN = 24  # under it, 60 terms leave a tail under 1e-9
_BLOCKS = 1 / np.arange(1, 61).reshape(4, -1)  # of terms: a loop compiles sooner than all 60
_GROUP = 32  # entries that take turns

_Sums = tuple[Array, Array, Array]


def _none_and_any(trials: Array, p: Array, most: int) -> tuple[Array, Array]:
    """The chances of no success and of any in at `most` so many trials, each to all its digits."""
    none, some, power = jnp.ones_like(p), jnp.zeros_like(p), (1 - p, p)
    for bit in range(min(most, _SQUARED).bit_length()):
        chosen, (fail, hit) = trials & (1 << bit) > 0, power
        none, some = (
            jnp.where(chosen, none * fail, none),
            jnp.where(chosen, some + none * hit, some),
        )
        power = fail * fail, hit + hit * fail
    if most <= _SQUARED:
        return none, some
    log_none, few = trials.astype(p.dtype) * compensated.log1p(-p), trials <= _SQUARED
    return jnp.where(few, none, jnp.exp(log_none)), jnp.where(few, some, -jnp.expm1(log_none))


def _inverted(u: Array, trials: Array, p: Array, most: int) -> Array:
    """Count the upper tails that exceed `u`, so that a tiny `p` meets the finest draws."""
    odds, count = p / (1 - p), trials.astype(p.dtype)
    rate, mean = odds * (count + 1), count * p
    cap = jnp.floor(mean + 6 * jnp.sqrt(mean) + 5)  # rounding can leave a tail that is never 0

    def add_terms(reciprocals: Iterable[Any], sums: _Sums) -> _Sums:
        mass, tail, passed = sums
        for reciprocal in reciprocals:
            passed += jnp.where(u < tail, 1.0, 0.0)
            mass *= rate * reciprocal - odds
            tail -= mass
        return mass, tail, passed

    def add_block(number: Array, sums: _Sums) -> _Sums:
        return lanes.jointly(add_terms(lanes.row(jnp.asarray(_BLOCKS, p.dtype), number), sums))

    sums = *_none_and_any(trials, p, most), jnp.zeros_like(u)
    if most <= _SQUARED:
        sums = add_terms([1 / term for term in range(1, most + 1)], sums)
    else:
        needed = jnp.where(mean < _INVERTED_MEAN, jnp.ceil(cap / _BLOCKS.shape[1]), 0)
        blocks = control.turns(needed.astype(int), len(_BLOCKS))
        sums = control.fori_loop(0, blocks, add_block, lanes.jointly(sums))
    passed = sums[2] if most <= _ALL_AT_ONCE else lanes.at_most(sums[2], cap)
    return jnp.minimum(passed.astype(trials.dtype), trials)


def _stirling_error(k: Array) -> Array:
    """`log(k!)` less Stirling's formula at `k + 1`."""
    inverse = 1 / (k + 1)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square / 1260))
    return jnp.where(k < 1, 1 - math.log(2 * math.pi) / 2, series)


def _proposal(trials: Array, p: Array) -> sampling.Proposal:
    """Transformed rejection (Hormann 1993), in offsets from the mode, which stay small."""
    leading, rest = compensated.product(trials, p)
    whole = jnp.floor(leading)
    carried = jnp.floor(leading - whole + rest + p)
    mode = whole.astype(trials.dtype) + carried.astype(trials.dtype)
    mean_offset = leading - whole - carried + rest
    above, below = (trials - mode).astype(p.dtype), mode.astype(p.dtype)

    def log_mass(offset: Array) -> Array:
        wins, losses = below + offset + 1, above - offset + 1
        expected_wins, expected_losses = leading + 2 * p, (above + below + 2) * (1 - p)
        gap = mean_offset + 2 * p - 1 - offset
        return (
            jnp.log(wins * losses) / 2
            - deviance(wins, expected_wins, gap)
            - deviance(losses, expected_losses, -gap)
            - _stirling_error(wins - 1)
            - _stirling_error(losses - 1)
        )

    deviation = jnp.sqrt(leading * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    height = (2.83 + 5.1 / b) * deviation

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        edge = 0.5 - abs(u - 0.5)
        offset = jnp.floor((2 * a / edge + b) * (u - 0.5) + mean_offset + 0.5)
        # One evaluation for both points is half the code to compile.
        there, peak = lanes.computed_once(log_mass(jnp.stack([offset, jnp.zeros_like(offset)])))
        under = jnp.log(v * height / (a / edge**2 + b)) <= there - peak
        return mode + offset.astype(mode.dtype), under & (offset >= -below) & (offset <= above)

    return propose


def _of_any_size(key: Array, u: Array, trials: Array, p: Array, most: int | None) -> Array:
    draws = _inverted(u, trials, p, most or checks.max_count())
    if most is not None and most <= _SQUARED:
        return draws

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        # Tied to the draws, the set-up stays in the loop, which most batches never enter.
        return _proposal(*lax.optimization_barrier((trials, p, u))[:2])(u, v)

    return sampling.by_rejection(key, propose, trials.astype(p.dtype) * p >= _INVERTED_MEAN, draws)


def _in_turns(key: Array, u: Array, trials: Array, p: Array, most: int | None) -> Array:
    """Few entries have many trials, so a group serves one a turn."""
    groups = -(-len(trials) // _GROUP)
    size = -(-len(trials) // groups)

    def grouped(x: Array) -> Array:
        if spare := -len(x) % size:
            padding = [(0, spare)] + [(0, 0)] * (x.ndim - 1)
            x = lanes.computed_once(jnp.pad(lanes.computed_once(x), padding))
        return x.reshape(size, -1, *x.shape[1:])

    laws = grouped(u), grouped(trials), grouped(p)
    places = reductions.positions(laws[0])

    def next_after(place: Array) -> Array:
        return reductions.least(jnp.where((laws[1] > _FEW) & (places > place), places, size))

    def serve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, place, draws = carry
        own_u, own_trials, own_p = reductions.sums([jnp.where(places == place, x, 0) for x in laws])
        drawn = lanes.computed_once(
            _of_any_size(streams.derive(key, turn, 1), own_u, own_trials, own_p, most)
        )
        return turn + 1, next_after(place), jnp.where(places == place, drawn, draws)

    carry = jnp.array(0), next_after(jnp.array(-1)), _inverted(*laws, _FEW)
    draws = control.repeat_while(lambda carry: carry[1] < size, serve, carry)[2]
    return lax.collapse(draws, 0, 2)[: len(trials)]


@lanes.runs_last
def binomial(
    key: Array, trials: Array, yes: Array, no: Array, *, most: int | None = None, turns: bool = True
) -> Array:
    """Successes in `trials` at odds of `yes` to `no`. Knowing `most` trials shortens the code.

    Taking `turns` is faster if few entries have many trials, but makes each draw depend on how
    many entries there are.
    """
    p = jnp.minimum(yes, no) / jnp.where(yes + no > 0, yes + no, 1)
    u = lanes.computed_once(streams.to_uniform(*streams.words_like(key, trials)))
    # Tied to the draws, the powers of `p` are not each hoisted out of a loop as a kernel.
    u, p = lax.optimization_barrier((u, p))
    alone = not turns or trials.ndim == key.ndim or (most is not None and most <= _ALL_AT_ONCE)
    rarer = (_of_any_size if alone else _in_turns)(key, u, trials, p, most)
    return jnp.where(yes <= no, rarer, trials - rarer)


def coin_flips(key: Array, flips: Array, yes: Array, no: Array) -> Array:
    """`binomial` for a count or a mask of `flips`, which draws nothing if every coin is sure."""
    most = 1 if flips.dtype == bool else None

    def flip(_: Array, key: Array, flips: Array) -> Array:
        return binomial(key, flips, yes, no, most=most, turns=False)

    flips = flips.astype(int)
    return control.if_any((yes > 0) & (no > 0), flip, jnp.where(no > 0, 0, flips), key, flips)


@lanes.runs_last
def multinomial(key: Array, trials: Array, weights: Array, *, most: int | None = None) -> Array:
    """Split `trials` over the first axis of `weights`. The counts sum to `trials` exactly."""
    if len(weights) == 2:
        first = lanes.computed_once(binomial(key, trials, weights[0], weights[1], most=most))
        return jnp.stack([first, trials - first])
    live = ((weights > 0) & (trials > 0)).reshape(len(weights), -1).any(axis=1)

    def add_up(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rest, later = carry
        return rest + lanes.row(weights, number), lanes.with_row(later, number, rest)

    def take(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        left, counts = carry
        odds = lanes.row((weights, later), number)
        count = binomial(streams.derive(key, number), left, *odds, most=most)
        return left - count, lanes.with_row(counts, number, count)

    rows = sparse.Listing.of(live)
    _, later = rows.fold(add_up, (jnp.zeros_like(weights[0]), jnp.zeros_like(weights)), back=True)
    return rows.fold(take, (trials, jnp.zeros_like(weights, trials.dtype)))[1]
