"""Counts words. Rank 0 scatters the lines, and the ranks' counts are added up."""

import sys
from collections import Counter

from mpi4py import MPI

LINES = ["the bee flies", "the hive hums", "a bee dances in the hive"] * 1000

world = MPI.COMM_WORLD

# The methods in lower case send any Python object. Those in upper case are for arrays, and are faster.
shares = [LINES[rank :: world.size] for rank in range(world.size)] if world.rank == 0 else None
lines: list[str] = world.scatter(shares, root=0)
own = Counter(word for line in lines for word in line.split())
print(f"Rank {world.rank} counted {len(lines)} lines")

# The default operation is +, which works on counters too.
total: Counter[str] | None = world.reduce(own, root=0)

if total is not None:
    is_wrong = total != Counter(" ".join(LINES).split())
    print(f"The commonest are {total.most_common(3)}: {'WRONG' if is_wrong else 'correct'}")
    sys.exit(is_wrong)
