/* Shifts the ranks' values m times round a ring. The arguments are m, and a value for each rank. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int shifts = argc > 1 ? atoi(argv[1]) : 1;
    int value = argc > rank + 2 ? atoi(argv[rank + 2]) : 10 * (rank + 1);

    /* TODO: Work out the ranks of the left and the right neighbour. */

    for (int shift = 0; shift < shifts; shift++) {
        /* TODO: Send the value to the right, and replace it with the one from the left. */
    }

    printf("Rank %d holds %d\n", rank, value);

    MPI_Finalize();
    return 0;
}
