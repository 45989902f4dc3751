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

    /* All ranks go through their partners in rising order. So the lowest pair that has not yet
     * swapped is always ready to, and ranks can never wait for each other in a circle. */
    for (int partner = 0; partner < size; partner++) {
        if (partner == rank)
            continue;

        /* Within a pair, the lower rank sends first. */
        int other;
        if (rank < partner) {
            MPI_Send(&value, 1, MPI_INT, partner, 0, MPI_COMM_WORLD);
            MPI_Recv(&other, 1, MPI_INT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(&other, 1, MPI_INT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(&value, 1, MPI_INT, partner, 0, MPI_COMM_WORLD);
        }

        if (other > maximum)
            maximum = other;
    }

    printf("Rank %d has %d, and the maximum is %d\n", rank, value, maximum);

    MPI_Finalize();
    return 0;
}
