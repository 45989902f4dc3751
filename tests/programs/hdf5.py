"""Ranks fill one dataset together, and then take turns adding to the file by themselves."""

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("ranks.h5", "w", driver="mpio", comm=world) as file:
    file.create_dataset("ranks", (world.size,), "i")[world.rank] = world.rank
for turn in range(world.size):
    world.Barrier()
    if turn == world.rank:
        with h5py.File("ranks.h5", "a") as file:
            file[f"from{turn}"] = turn
            if turn == world.size - 1:
                print(*file["ranks"], len(file))
