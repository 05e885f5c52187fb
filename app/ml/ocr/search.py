"""The best way through a lattice of cuts: for any text, and for the words of a list."""

import numpy as np

from app.arrays import Array, Integers, Mask, Matrix, Vector
from app.ml.kernel import kernel

_BEAM = 8
# In nats: a class this far behind a segment's best is not tried.
_CLASS_MARGIN = 7.0
_LOST = -1e30


@kernel
def best_path(
    starts: Integers,
    ends: Integers,
    scores: Matrix,
    spaced: Mask,
    symbols: Integers,
    kinds: Array,
    letters: Array,
) -> tuple[float, Integers]:
    """Beam search. Gives the score, and rows of a segment and its class.

    `scores` is by segment and class, and its last class is nothing to read. That class also
    stands for a word's edge among the two characters that the prior looks back on.
    """
    nothing, cuts = scores.shape[1] - 1, len(spaced)
    totals = np.full((cuts, _BEAM), _LOST)
    totals[0, 0] = 0.0
    # By cut and place in the beam: two last characters, segment, its class and the place before.
    trail = np.full((cuts, _BEAM, 5), nothing)
    for segment in range(len(starts)):
        start, end, best = starts[segment], ends[segment], _LOST
        for label in range(nothing + 1):
            best = max(best, scores[segment, label])
        for label in range(nothing + 1):
            if scores[segment, label] < best - _CLASS_MARGIN:
                continue
            for place in range(_BEAM):
                total = totals[start, place] + scores[segment, label]
                older, newer = trail[start, place, 0], trail[start, place, 1]
                if label != nothing:
                    total += kinds[symbols[older, 0], symbols[newer, 0], symbols[label, 0]]
                    total += letters[symbols[older, 1], symbols[newer, 1], symbols[label, 1]]
                    older, newer = newer, label
                if spaced[end]:
                    older = newer = nothing
                rival = _rival(totals[end], trail[end], older, newer)
                if total > totals[end, rival]:
                    totals[end, rival], step = total, trail[end, rival]
                    step[0], step[1], step[2], step[3], step[4] = (
                        older,
                        newer,
                        segment,
                        label,
                        place,
                    )
    place = 0
    for other in range(_BEAM):
        place = other if totals[-1, other] > totals[-1, place] else place
    total, cut, count = totals[-1, place], cuts - 1, cuts
    path = np.empty((cuts, 2), np.int64)
    while cut > 0 and total > _LOST:
        step = trail[cut, place]
        if step[3] != nothing:
            count -= 1
            path[count, 0], path[count, 1] = step[2], step[3]
        cut, place = starts[step[2]], step[4]
    return total, path[count:]


@kernel
def _rival(totals: Vector, trail: Integers, older: int, newer: int) -> int:
    """The place in a beam of the reading that ends alike, or else of the worst."""
    worst = 0
    for place in range(_BEAM):
        if trail[place, 0] == older and trail[place, 1] == newer and totals[place] > _LOST:
            return place
        worst = place if totals[place] < totals[worst] else worst
    return worst


@kernel
def best_listed(
    starts: Integers,
    ends: Integers,
    scores: Matrix,
    codes: Integers,
    bounds: Integers,
    least: float,
) -> tuple[int, Integers]:
    """The word that scores best, and over `least`, with each character's segment; or -1.

    Word w is codes[bounds[w]:bounds[w + 1]]. The words are sorted, so one shares its beginning's
    work with the one before. Scores are negative, so a hopeless beginning ends the work.
    """
    nothing, cuts, longest = scores.shape[1] - 1, ends[-1] + 1, 0
    for word in range(len(bounds) - 1):
        longest = max(longest, bounds[word + 1] - bounds[word])
    # By characters read and cut reached. A segment of nothing is noted as its complement.
    totals, came = np.empty((longest + 1, cuts)), np.zeros((longest + 1, cuts), np.int64)
    promise, path = np.zeros(longest + 1), np.zeros(longest, np.int64)
    chosen, known = -1, -1
    for word in range(len(bounds) - 1):
        first, length = bounds[word], bounds[word + 1] - bounds[word]
        depth = min(known, 0)
        while (
            0 <= depth < min(known, length)
            and codes[first + depth] == codes[bounds[word - 1] + depth]
        ):
            depth += 1
        while depth < length and promise[max(depth, 0)] > least:
            depth += 1
            row = totals[depth]
            row.fill(_LOST)
            row[starts[0]] = promise[depth] = 0.0 if depth == 0 else _LOST
            for segment in range(len(starts)):
                total, step = row[starts[segment]] + scores[segment, nothing], ~segment
                if depth:
                    read = (
                        totals[depth - 1, starts[segment]]
                        + scores[segment, codes[first + depth - 1]]
                    )
                    if read > total:
                        total, step = read, segment
                if total > row[ends[segment]]:
                    row[ends[segment]], came[depth, ends[segment]] = total, step
                    promise[depth] = max(promise[depth], total)
        known = depth
        if depth == length and totals[depth, -1] > least:
            chosen, least, cut = word, totals[depth, -1], cuts - 1
            while depth:
                step = came[depth, cut]
                if step >= 0:
                    depth -= 1
                    path[depth] = step
                cut = starts[step if step >= 0 else ~step]
    return chosen, path[: bounds[chosen + 1] - bounds[chosen] if chosen >= 0 else 0]
