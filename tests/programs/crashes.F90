! The last rank fails as the argument says. Each line that is to be blamed ends in a comment with that word.
program crashes
#if BINDING == 1
  include 'mpif.h'
#elif BINDING == 2
  use mpi
#else
  use mpi_f08
#endif
  integer, pointer, volatile :: nowhere => null()
  integer :: rank, ranks, status
  character(20) :: how
  call MPI_Init(status)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
  call get_command_argument(1, how)
  if (rank < ranks - 1) how = ''
  if (how == 'segv') nowhere = 1 ! segv
  if (how == 'abort') call abort() ! abort
  if (how == 'first') call MPI_Abort(MPI_COMM_WORLD, 2, status) ! first
  if (how == 'misuse') call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, status) ! misuse
  if (how == 'stop') error stop 3 ! stop
  if (how == 'read') read (how, *) rank ! read
  call MPI_Barrier(MPI_COMM_WORLD, status)
  call MPI_Finalize(status)
end
