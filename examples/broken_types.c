/* BROKEN ON PURPOSE. Rank 0 is to send rank 1 a temperature. Nothing crashes, and the number is nonsense.
 * Run it and read what Skep says. Then fix it: both sides must name the same type. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    if (rank == 0) {
        int degrees = 35;
        MPI_Send(&degrees, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        float degrees;
        MPI_Recv(&degrees, 1, MPI_FLOAT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("The hive is at %g degrees: %s\n", degrees, degrees == 35 ? "correct" : "WRONG");
    }

    MPI_Finalize();
    return 0;
}
