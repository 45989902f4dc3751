/* BROKEN ON PURPOSE. Each rank is to pass its number to the next, and all of them wait for ever.
 * Run it and read what Skep says. Then fix it: let one rank send first, or use MPI_Sendrecv. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, received = -1;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;

    MPI_Recv(&received, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(&rank, 1, MPI_INT, right, 0, MPI_COMM_WORLD);

    printf("Rank %d received %d: %s\n", rank, received, received == left ? "correct" : "WRONG");
    MPI_Finalize();
    return received != left;
}
