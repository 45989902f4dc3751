! Works out the dot product of two vectors that no rank holds whole.
program distributed_dot_product
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  implicit none
  integer(int64), parameter :: length = 1000000
  integer(int64) :: first, last, i
  integer :: rank, ranks
  real(real64), allocatable :: x(:), y(:)
  real(real64) :: own, total
  logical :: is_wrong

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  ! These blocks differ in length by one at most, for any number of ranks.
  first = rank * length / ranks + 1
  last = (rank + 1) * length / ranks
  allocate (x(first:last), y(first:last))
  do i = first, last
    x(i) = i
  end do
  y = 2

  own = dot_product(x, y)
  call MPI_Allreduce(own, total, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD)

  ! Twice the sum of 1 to n is n (n + 1).
  is_wrong = nint(total, int64) /= length * (length + 1)
  if (rank == 0) print '(a, i0, 2a)', 'The dot product is ', nint(total, int64), ': ', merge('WRONG  ', 'correct', is_wrong)

  call MPI_Finalize()
  if (is_wrong) stop 1
end program
