/* Passes a token once round a ring. Rank 1 also sends a message that nobody receives. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, size, token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0) {
        MPI_Recv(&token, 1, MPI_INT, rank - 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* take */
    }
    if (rank == 1) {
        MPI_Send(&token, 1, MPI_INT, 0, 9, MPI_COMM_WORLD); /* stray */
    }
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD); /* pass */
    if (rank == 0) {
        MPI_Request request;
        MPI_Irecv(&token, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &request); /* home */
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
