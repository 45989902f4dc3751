! BINDING is 1 for mpif.h, 2 for the module mpi, and 3 for mpi_f08.
program stuck
#if BINDING == 2
  use mpi
#elif BINDING == 3
  use mpi_f08
#endif
  implicit none
#if BINDING == 1
  include 'mpif.h'
#endif
#if BINDING == 3
  type(MPI_Request) :: request
#else
  integer :: request
#endif
  integer :: rank, error, cells(4), total(4)
  character(16) :: how

  call get_command_argument(1, how)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  cells = rank
  call MPI_Irecv(total, 4, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, request, error)
  call MPI_Send(cells, 4, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, total, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  if (how == 'receive') call MPI_Recv(cells, 4, MPI_INTEGER, 1 - rank, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! receive
  if (how == 'barrier' .and. rank == 0) call MPI_Barrier(MPI_COMM_WORLD, error) ! barrier
  if (how == 'bounds') print *, cells(len_trim(how)) ! bounds
  call MPI_Finalize(error)
end program
