"""Numbers hashes in the order in which they first come."""

from aislemap.kernels.decorators import INTS, WORDS, Pointer, exported
from aislemap.kernels.words import prefetch

_AHEAD = 12  # rows


@exported(WORDS, WORDS, INTS, WORDS, INTS, INTS)
def number_hashes(
    sizes: Pointer, hashes: Pointer, table: Pointer, known: Pointer, numbers: Pointer, firsts: Pointer
) -> int:
    """The table is open-addressed, and holds numbers from 1. Gives how many hashes are known afterwards."""
    rows, mask, count = sizes[0], sizes[1] - 1, sizes[2]
    for row in range(rows):
        prefetch(table, hashes[min(row + 2 * _AHEAD, rows - 1)] & mask)
        prefetch(known, table[hashes[min(row + _AHEAD, rows - 1)] & mask] - 1)
        slot = hashes[row] & mask
        while table[slot] and known[table[slot] - 1] != hashes[row]:
            slot = (slot + 1) & mask
        if not table[slot]:
            known[count], firsts[count - sizes[2]] = hashes[row], row
            count += 1
            table[slot] = count
        numbers[row] = table[slot] - 1
    return int(count)
