/* This is C89, and has one mistake that every run makes and one that none does. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    double *part = calloc(2, sizeof(double));
    MPI_Init(&argc, &argv);
    MPI_Allreduce(part, part + 1, 1, /* made */
                  MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    if (argc > 9) {
        MPI_Bcast(part, 1, MPI_INT, 0, MPI_COMM_WORLD); /* unreached */
    }
    MPI_Finalize();
    return 0;
}
