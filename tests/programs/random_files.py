"""Ranks take turns with seeded random file calls in the job's folder, until a file "enough" appears.

Every rank also makes every call in a model folder on its own node, and the results must agree."""

import os
import random

from mpi4py import MPI

world = MPI.COMM_WORLD
generator = random.Random(7)
MODEL = f"/tmp/model{world.rank}"
os.makedirs(MODEL)
os.makedirs("shared", exist_ok=True)


def write(path, flags, offset, data):
    file = os.open(path, os.O_WRONLY | os.O_CREAT | flags)
    try:
        return os.pwrite(file, data, offset)
    finally:
        os.close(file)


def call(top, kind, first, second, offset, data):
    path, other = f"{top}/{first}", f"{top}/{second}"
    calls = [
        lambda: os.mkdir(path),
        lambda: os.rmdir(path),
        lambda: os.unlink(path),
        # Like mv, it looks at both names first.
        lambda: (os.path.exists(path), os.path.exists(other), os.rename(path, other)),
        lambda: os.truncate(path, offset),
        lambda: write(path, 0, offset, data),
        lambda: write(path, os.O_APPEND, 0, data),
        lambda: write(path, os.O_EXCL, 0, data),
        lambda: open(path, "rb").read(),
        lambda: sorted(os.listdir(os.path.dirname(path))),
    ]
    try:
        return calls[kind]()
    except OSError as error:
        return error.errno


def name():
    return "/".join(generator.choices("abcd", k=generator.randint(1, 2)))


step = 0
while not world.bcast(world.rank == 0 and os.path.exists("enough")):
    for _ in range(50):
        step += 1
        choices = (generator.randrange(10), name(), name(), generator.randrange(9000), generator.randbytes(700))
        expected = call(MODEL, *choices)
        if generator.randrange(world.size) == world.rank:
            assert call("shared", *choices) == expected, (step, choices[:4])
        world.Barrier()
    if world.rank == 0:
        print("agreed", flush=True)
