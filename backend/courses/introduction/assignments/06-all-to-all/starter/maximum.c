/* Every rank sends its value to all others, and finds the maximum. Each rank has one argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int value = argc > rank + 1 ? atoi(argv[rank + 1]) : 10 * (rank + 1);
    int maximum = value;

    for (int partner = 0; partner < size; partner++) {
        /* TODO: Swap values with each other rank, in an order that cannot deadlock. */

        /* TODO: Keep the largest value so far in maximum. */
    }

    printf("Rank %d has %d, and the maximum is %d\n", rank, value, maximum);

    MPI_Finalize();
    return 0;
}
