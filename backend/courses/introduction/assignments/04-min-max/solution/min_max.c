/* Odd ranks learn the smallest value, and even ranks the largest. Each rank has one argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TAG_VALUE, TAG_ANSWER };

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int value = argc > rank + 1 ? atoi(argv[rank + 1]) : 10 * (rank + 1);
    int answer;

    if (rank == 0) {
        int minimum = value;
        int maximum = value;
        /* Rank 0 takes the values as they come, so a slow rank does not hold up the others. */
        for (int heard = 1; heard < size; heard++) {
            int other;
            MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, TAG_VALUE, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            if (other < minimum)
                minimum = other;
            if (other > maximum)
                maximum = other;
        }

        for (int to = 1; to < size; to++)
            MPI_Send(to % 2 == 1 ? &minimum : &maximum, 1, MPI_INT, to, TAG_ANSWER, MPI_COMM_WORLD);
        answer = maximum;
    } else {
        MPI_Send(&value, 1, MPI_INT, 0, TAG_VALUE, MPI_COMM_WORLD);
        MPI_Recv(&answer, 1, MPI_INT, 0, TAG_ANSWER, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    printf("Rank %d has the %s: %d\n", rank, rank % 2 == 1 ? "minimum" : "maximum", answer);

    MPI_Finalize();
    return 0;
}
