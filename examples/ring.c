/* Each rank starts with a value, and all values are shifted m times round a ring. The argument is m. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int shifts = argc > 1 ? abs(atoi(argv[1])) : 5;
    int right = (rank + 1) % size;
    int left = (rank + size - 1) % size;
    int value = 100 + rank;

    /* If all ranks sent first, they might all wait for ever. This call sends and receives at once. */
    for (int shift = 0; shift < shifts; shift++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    int origin = (rank + size - shifts % size) % size;
    int is_wrong = value != 100 + origin;
    printf("After %d shifts rank %d holds %d, from rank %d: %s\n", shifts, rank, value, origin,
           is_wrong ? "WRONG" : "correct");

    MPI_Finalize();
    return is_wrong;
}
