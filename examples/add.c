/* Two ranks add the numbers from 1 to 1000. Each takes one half, and rank 1 sends its sum to rank 0. */
#include <mpi.h>
#include <stdio.h>

enum { LAST = 1000, HALF = LAST / 2, TAG = 0 };

int main(int argc, char **argv) {
    int rank, size, is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        fprintf(stderr, "This program needs exactly 2 ranks.\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    /* Both ranks run the same code. Only their numbers tell them apart. */
    int sum = 0;
    for (int number = rank * HALF + 1; number <= (rank + 1) * HALF; number++)
        sum += number;
    printf("Rank %d has %d\n", rank, sum);

    if (rank == 1) {
        MPI_Send(&sum, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD);
    } else {
        int other_sum = 0;
        MPI_Recv(&other_sum, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        is_wrong = sum + other_sum != LAST * (LAST + 1) / 2;
        printf("Together they have %d: %s\n", sum + other_sum, is_wrong ? "WRONG" : "correct");
    }

    MPI_Finalize();
    return is_wrong;
}
