! Only the lines that are marked get a warning while this is built. It is never run.
subroutine exchange(given, n)
    use mpi
    implicit none
    integer :: n, error, request, cells(10)
    real(8) :: given(n)
    real, allocatable :: field(:, :)
    allocate(field(n, n))
    call MPI_Send(given, n, MPI_REAL8, 0, 0, MPI_COMM_WORLD, error)
    call MPI_Send(given(2), 1, MPI_REAL, 0, 0, MPI_COMM_WORLD, error) ! warned
    call MPI_Send(field, n, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, error) ! warned
    if (kind(field) == 8) call MPI_Send(field, n, MPI_REAL8, 0, 0, MPI_COMM_WORLD, error)
    call MPI_Allreduce(MPI_IN_PLACE, given, n, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Bcast(cells, 11, MPI_INTEGER, 0, MPI_COMM_WORLD, error) ! warned

    call MPI_Irecv(cells(2), 3, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, request, error)
    print *, cells(1), cells(5)
    print *, cells(4) ! warned
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end subroutine

subroutine modern(given)
    use mpi_f08
    implicit none
    integer :: given(4)
    call MPI_Bcast(given, 4, MPI_INTEGER, 0, MPI_COMM_WORLD)
    call MPI_Bcast(given, 4, MPI_REAL, 0, MPI_COMM_WORLD) ! warned
end subroutine
