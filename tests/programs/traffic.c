/* Its traffic is known: see tests/profiles.rs. The first argument is its number of rounds. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, numbers[64] = {0}, all[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
        double reals[20] = {0};
    MPI_Datatype column;
    MPI_Type_vector(3, 1, 4, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    for (int round = atoi(argv[1]); round > 0; round--) {
        MPI_Request request;
        MPI_Irecv(all, 64, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
        MPI_Send(numbers, rank + 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD); /* ring */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 0) {
        usleep(300000);
        MPI_Send(reals, 2, column, 0, 1, reversed);
        MPI_Send(numbers, 5, MPI_INT, MPI_PROC_NULL, 1, reversed);
    }
    if (rank == size - 1)
        MPI_Recv(reals, 6, MPI_DOUBLE, size - 1, 1, reversed, MPI_STATUS_IGNORE);
    MPI_Bcast(numbers, 10, MPI_INT, 0, MPI_COMM_WORLD); /* broadcast */
    MPI_Gather(numbers, 2, MPI_INT, all, 2, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
