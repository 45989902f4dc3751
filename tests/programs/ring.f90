! Sums the ranks with Allreduce, then passes 1 MB round a ring and checks every number.
program ring
  use mpi_f08
  implicit none
  integer, parameter :: n = 262144
  integer :: rank, ranks, length, total, left, right, i
  integer :: sent(n), got(n)
  character(len=MPI_MAX_PROCESSOR_NAME) :: node

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Get_processor_name(node, length)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)

  left = mod(rank + ranks - 1, ranks)
  right = mod(rank + 1, ranks)
  do i = 1, n
    sent(i) = rank * n + i
  end do
  call MPI_Sendrecv(sent, n, MPI_INTEGER, right, 0, got, n, MPI_INTEGER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)

  print '(a,i0,3a,i0,a,i0)', 'rank ', rank, ' on ', node(1:length), ': sum ', total, &
    ', wrong ', count(got - sent /= (left - rank) * n)
  call MPI_Finalize()
end program ring
