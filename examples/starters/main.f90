program main
  use mpi_f08
  implicit none
  integer :: rank, ranks

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  print '(a, i0, a, i0)', 'Hello from rank ', rank, ' of ', ranks

  call MPI_Finalize()
end program
