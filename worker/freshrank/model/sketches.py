"""A vector's direction in one byte a factor: enough to bound a dot product without fetching the vector.

Learning only marks a sketch as outdated. It is drawn again when a search next needs it.
"""

from math import sqrt

import numpy as np

from freshrank.model.jit import Array, dot, f32, inner

OUTDATED = f32(1e30)  # in place of a norm, so that the item passes every bound
ITEM_SCALE = 127  # a unit vector's length in a sketch
QUERY_SCALE = 2**14


@inner
def draw_sketch(sketch: Array, vector: Array, scale: int) -> f32:
    """Returns the vector's norm."""
    norm = f32(sqrt(dot(vector, vector)))
    stretch = f32(scale) / (norm + f32(1e-20))
    for f in range(len(vector)):
        sketch[f] = np.int32(np.rint(vector[f] * stretch))
    return norm


@inner
def cosine_bound(item: Array, query: Array) -> f32:
    """At least the cosine of two sketched vectors. Rounding has moved each factor by a half at most."""
    total = np.int32(0)
    for f in range(len(item)):
        total = np.int32(total + np.int32(item[f]) * np.int32(query[f]))
    slack = sqrt(len(item)) * (0.5 / ITEM_SCALE + 1 / QUERY_SCALE)
    return f32(total) * f32(1 / (ITEM_SCALE * QUERY_SCALE)) + f32(slack)
