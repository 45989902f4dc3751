/* Rank 0 asks for a number, and then adds up whatever else it is given. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, intervals = 0, sum = 0, number;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        printf("How many intervals? ");
        if (scanf("%d", &intervals) != 1) MPI_Abort(MPI_COMM_WORLD, 3);
        printf("Using %d.\n", intervals);
        while (scanf("%d", &number) == 1) sum += number;
        printf("The rest add up to %d.\n", sum);
    }
    MPI_Bcast(&intervals, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
