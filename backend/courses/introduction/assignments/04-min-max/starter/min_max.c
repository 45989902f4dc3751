/* Odd ranks learn the smallest value, and even ranks the largest. Each rank has one argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int value = argc > rank + 1 ? atoi(argv[rank + 1]) : 10 * (rank + 1);
    int answer = value;

    if (rank == 0) {
        /* TODO: Receive the other ranks' values, and find the minimum and the maximum. */

        /* TODO: Send each of the other ranks its answer, and set rank 0's own. */
    } else {
        /* TODO: Send the value to rank 0, and receive the answer. */
    }

    printf("Rank %d has the %s: %d\n", rank, rank % 2 == 1 ? "minimum" : "maximum", answer);

    MPI_Finalize();
    return 0;
}
