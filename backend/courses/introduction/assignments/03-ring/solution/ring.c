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

    /* Adding the size keeps rank 0's left neighbour from being negative. */
    int left = (rank + size - 1) % size;
    int right = (rank + 1) % size;

    for (int shift = 0; shift < shifts; shift++) {
        /* MPI works on the send and the receive together, so neither can hold up the other. */
        int received;
        MPI_Sendrecv(&value, 1, MPI_INT, right, 0, &received, 1, MPI_INT, left, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        value = received;
    }

    printf("Rank %d holds %d\n", rank, value);

    MPI_Finalize();
    return 0;
}
