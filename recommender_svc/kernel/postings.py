"""Adds up a query's posting lists, and picks the best documents with a heap."""

from aislemap.kernels.decorators import BYTES, FLOATS, INTS, WORDS, Pointer, exported, inlined

_LAST_DOCUMENT = 0x7FFFFFFF


@inlined
def _sift_down(heap: Pointer, size: int, key: int) -> int:
    """Puts the key in place of the least one, and gives the new least."""
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key
    return int(heap[0])


@exported(WORDS, WORDS, INTS, FLOATS, BYTES, FLOATS, INTS, INTS, WORDS, WORDS, INTS)
def best_documents(
    sizes: Pointer,
    query: Pointer,
    postings: Pointer,
    impacts: Pointer,
    allowed: Pointer,
    totals: Pointer,
    total_bits: Pointer,
    met: Pointer,
    heap: Pointer,
    documents: Pointer,
    score_bits: Pointer,
) -> int:
    """Fills `documents` and their scores, the best first, and counts them. `totals` is all zero before and after.

    `sizes` are the numbers of documents, of answers and of terms. A term is its postings' range, and its count.
    """
    size, top, found = sizes[0], sizes[1], 0
    for term in range(sizes[2]):
        count = query[3 * term + 2]
        for at in range(query[3 * term], query[3 * term + 1]):
            document = postings[at]
            if 0 <= document < size and allowed[document]:
                met[found] = document
                found += total_bits[document] == 0 and found < size
                totals[document] += count * impacts[at]

    top, least = min(top, found), -1
    for at in range(top):
        heap[at] = least
    for at in range(found):
        # Positive floats sort as their bits do. Among equals, the first document is the best.
        key = total_bits[met[at]] << 32 | _LAST_DOCUMENT - met[at]
        totals[met[at]] = 0
        if key > least:
            least = _sift_down(heap, top, key)
    for at in range(top - 1, -1, -1):
        documents[at], score_bits[at] = _LAST_DOCUMENT - (heap[0] & _LAST_DOCUMENT), heap[0] >> 32
        _sift_down(heap, at, heap[at])
    return int(top)
