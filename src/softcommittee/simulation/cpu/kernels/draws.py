"""Vectorized generation of random inputs and indices.

Word number n of a stream is SplitMix64's hash of key + n·γ (Steele, Lea and Flood, 2014). It depends on no
other word, so the loops vectorize. Normal deviates come from the inverse distribution function.
"""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import DTypeLike

from ....runtime.arrays import Array
from ....runtime.compilation import inlined, kernel
from ....runtime.vector_math import evaluate_polynomial, fit_polynomial

# The quantization levels per standard deviation. An int8 then spans ±4.3 standard deviations.
_LEVELS_PER_DEVIATION = 29
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)


def _compute_quantile_ratio(w: float) -> float:
    """Compute x / u, where u = erf(x/√2) and w = -log₂(1 - u²). It is nearly linear in w."""
    u = math.sqrt(1 - 2**-w)
    return -NormalDist().inv_cdf(2**-w / (1 + u) / 2) / u


_FINE_LOG, _COARSE_LOG = (fit_polynomial(math.log2, degree, 1, 2, np.float32) for degree in (7, 3))
# 16 random bits give w ≤ 14. Up to 32, the fit needs a variable that compresses the tail: √(w + 4) - 4.
_COARSE_RATIO = fit_polynomial(
    lambda w: _LEVELS_PER_DEVIATION * _compute_quantile_ratio(w), 5, 0, 16, np.float32
)
_FINE_RATIO = fit_polynomial(lambda root: _compute_quantile_ratio((root + 4) ** 2 - 4), 11, -2, 2, np.float32)


@inlined
def _compute_tail_exponent(tail: np.float32, log2_coefficients: tuple[float, ...]) -> np.float32:
    """Compute w = -log₂(1 - u²) for u = 1 - tail, from a float's exponent and mantissa."""
    bits = np.float32(tail * (_TWO - tail)).view(np.int32)
    mantissa = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-22) - _ONE
    return np.float32(np.int32(127 - (bits >> 23))) - evaluate_polynomial(log2_coefficients, mantissa)


@kernel
def fill_words(words: Array, key: np.uint64) -> None:
    """Fill `words` with the first 64-bit words of the stream `key`."""
    for index in range(len(words)):
        word = key + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        words[index] = word ^ (word >> np.uint64(31))


@kernel
def convert_to_normals(bits: Array, normals: Array) -> None:
    """Convert each random int32 to a standard normal deviate, within ±6.3 and accurate to 2e-5."""
    for index in range(len(normals)):
        tail = (np.float32(np.int32(bits[index] & 0x7FFFFFFF)) + _HALF) * np.float32(2.0**-31)
        root = _HALF * np.sqrt(_compute_tail_exponent(tail, _FINE_LOG) + np.float32(4)) - _TWO
        normals[index] = np.copysign(
            (_ONE - tail) * evaluate_polynomial(_FINE_RATIO, root), np.float32(bits[index])
        )


@kernel
def convert_to_quantized_normals(bits: Array, levels: Array) -> None:
    """Convert each random int16 to a normal deviate times `_LEVELS_PER_DEVIATION`, rounded to an int8."""
    for index in range(len(levels)):
        signed = (np.float32(bits[index]) + _HALF) * np.float32(2.0**-15)
        ratio = evaluate_polynomial(
            _COARSE_RATIO, _compute_tail_exponent(abs(signed), _COARSE_LOG) * np.float32(1 / 8) - _ONE
        )
        levels[index] = np.int32(np.rint((np.copysign(_ONE, signed) - signed) * ratio))


@kernel
def convert_to_signs(bits: Array, signs: Array) -> None:
    """Convert each random int8 to ±1."""
    for index in range(len(signs)):
        signs[index] = (bits[index] >> 7) | 1


@inlined
def _convert_to_index(limit: int, word: np.uint64) -> int:
    """Convert a random 64-bit `word` to a uniform integer in 0 … limit - 1."""
    return int(np.int64(word >> np.uint64(11)) * 2.0**-53 * limit)


@kernel
def sample_indices(
    permutation: Array, first_index: int, distinct_count: int, words: Array, order: Array
) -> None:
    """Fill `order` with the draws from `permutation` numbered from `first_index` on, one per random word.

    A partial Fisher-Yates shuffle, in place, restarts every `distinct_count` draws, so those are distinct.
    """
    if distinct_count == 1:
        for index in range(len(order)):
            order[index] = _convert_to_index(len(permutation), words[index])
        return
    drawn_count = first_index % distinct_count
    for index in range(len(order)):
        swap_index = drawn_count + _convert_to_index(len(permutation) - drawn_count, words[index])
        order[index] = permutation[swap_index]
        permutation[swap_index], permutation[drawn_count] = permutation[drawn_count], order[index]
        drawn_count = drawn_count + 1 if drawn_count + 1 < distinct_count else 0


def draw_random_bits(count: int, dtype: DTypeLike, rng: np.random.Generator) -> Array:
    """Draw `count` uniform integers of `dtype`, from a stream whose key comes from `rng`."""
    words = np.empty(-(-count * np.dtype(dtype).itemsize // 8), np.uint64)
    fill_words(words, np.uint64(rng.bit_generator.random_raw()))
    return words.view(dtype)[:count]


def draw_normals(count: int, rng: np.random.Generator) -> Array:
    """Draw `count` standard normal deviates in float32, from a stream whose key comes from `rng`."""
    values = np.empty(count, np.float32)
    convert_to_normals(draw_random_bits(count, np.int32, rng), values)
    return values
