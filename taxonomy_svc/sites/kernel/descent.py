"""A linear SVM with squared hinge loss, by dual coordinate descent with shrinking (Hsieh et al., ICML 2008)."""

from aislemap.kernels.decorators import DOUBLES, FLOATS, INTS, WORDS, Pointer, exported, inlined

_MAX_PASSES = 1000
_UNBOUNDED = 1e300


@inlined
def _dot(first: int, last: int, columns: Pointer, values: Pointer, features: Pointer) -> float:
    total = 0.0
    for entry in range(first, last):
        total += values[entry] * features[2 * columns[entry]]
    return total


@inlined
def _add(first: int, last: int, columns: Pointer, values: Pointer, features: Pointer, step: float) -> None:
    """A step moves each weight by its feature's squared relevance."""
    for entry in range(first, last):
        slot = 2 * columns[entry]
        features[slot] += step * values[entry] * features[slot + 1]


@inlined
def _shuffle(order: Pointer, count: int, seed: int) -> int:
    """Fisher and Yates's, on Knuth's linear congruential generator. Gives the next seed."""
    for at in range(count):
        seed = seed * 6364136223846793005 + 1442695040888963407
        other = at + ((seed >> 33) & 0x7FFFFFFF) % (count - at)
        order[at], order[other] = order[other], order[at]
    return seed


@exported(WORDS, DOUBLES, WORDS, INTS, FLOATS, DOUBLES, DOUBLES, DOUBLES, DOUBLES, WORDS, FLOATS)
def descend(
    shape: Pointer,
    options: Pointer,
    starts: Pointer,
    columns: Pointer,
    values: Pointer,
    scales: Pointer,
    signs: Pointer,
    curvatures: Pointer,
    duals: Pointer,
    order: Pointer,
    features: Pointer,
) -> int:
    """Fills `duals`, and the weights in `features`, which has a weight and a squared relevance for each column.

    `shape` is the number of pages, and of a page's cells. Each cell is a sparse row with a scale of its own.
    """
    pages, cells, bias, seed = shape[0], shape[1], 0.0, 0
    penalty, tolerance, bias_square = options[0], options[1], options[2]
    active, ceiling = pages, _UNBOUNDED
    for passes in range(_MAX_PASSES):
        seed = _shuffle(order, active, seed)
        highest, lowest, at = -_UNBOUNDED, _UNBOUNDED, 0
        while at < active:
            page = order[at]
            own = range(page * cells, (page + 1) * cells)
            margin = bias
            for cell in own:
                margin += scales[cell] * _dot(starts[cell], starts[cell + 1], columns, values, features)
            slope = signs[page] * margin - 1 + penalty * duals[page]
            if duals[page] == 0 and slope > ceiling:  # far on the right side: skipped until the others have settled
                active -= 1
                order[at], order[active] = order[active], page
                continue
            slope = min(slope, 0.0) if duals[page] == 0 else slope
            highest, lowest, at = max(highest, slope), min(lowest, slope), at + 1
            change = max(-slope / curvatures[page], -duals[page])
            if change != 0:
                duals[page] += change
                bias += change * signs[page] * bias_square
                for cell in own:
                    _add(starts[cell], starts[cell + 1], columns, values, features, change * signs[page] * scales[cell])
        if max(highest, 0.0) - min(lowest, 0.0) > tolerance:
            ceiling = highest if highest > 0 else _UNBOUNDED
        elif active < pages:
            active, ceiling = pages, _UNBOUNDED
        else:
            return passes
    return _MAX_PASSES
