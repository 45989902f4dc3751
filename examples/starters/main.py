from mpi4py import MPI

world = MPI.COMM_WORLD
print(f"Hello from rank {world.rank} of {world.size}")
