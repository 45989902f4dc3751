import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
other = 1 - world.rank
request = world.isend({"from": world.rank}, other, tag=1)
assert world.recv(source=other, tag=1) == {"from": other}
request.wait()
assert world.allreduce(1) == 2 and world.bcast(world.rank, root=1) == 1
if sys.argv[1] == "receive":
    world.recv(source=other, tag=8)  # receive
if sys.argv[1] == "barrier" and world.rank == 0:
    world.barrier()  # barrier
