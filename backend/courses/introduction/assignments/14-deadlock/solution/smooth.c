/* Each rank of a ring averages its value with its neighbours. Each rank has one argument. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* A message's tag says which way it travels. */
enum { RIGHTWARDS = 1, LEFTWARDS = 2 };

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double value = argc > rank + 1 ? atof(argv[rank + 1]) : 10 * (rank + 1);
    int left = (rank + size - 1) % size;
    int right = (rank + 1) % size;

    /* The first mistake was that all ranks received before they sent. To swap the two calls would
     * only hide it, since all sends may then wait for their receives. */
    double from_left;
    MPI_Sendrecv(&value, 1, MPI_DOUBLE, right, RIGHTWARDS, &from_left, 1, MPI_DOUBLE, left,
                 RIGHTWARDS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    /* The second was the receive's tag. What comes from the right travels leftwards. */
    double from_right;
    MPI_Sendrecv(&value, 1, MPI_DOUBLE, left, LEFTWARDS, &from_right, 1, MPI_DOUBLE, right,
                 LEFTWARDS, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    double average = (from_left + value + from_right) / 3;
    printf("Rank %d: average %.2f\n", rank, average);

    /* The third was that only rank 0 made this collective call. */
    double highest;
    MPI_Reduce(&average, &highest, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("Highest average: %.2f\n", highest);

    MPI_Finalize();
    return 0;
}
