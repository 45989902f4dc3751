! Each rank waits for the other, after passing a double precision array as MPI_REAL.
module state
    real(8), allocatable :: field(:)
end module

program ring
    use mpi
    use state
    integer :: rank, error, got, sizes(3)
    character(8) :: label
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    allocate(field(4), source=0d0)
    sizes = [rank, 5, 6]
    label = 'ring'
    call MPI_Bcast(field, 4, MPI_REAL, 0, MPI_COMM_WORLD, error)
    call MPI_Recv(got, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    print *, label, sizes
    call MPI_Finalize(error)
end program
