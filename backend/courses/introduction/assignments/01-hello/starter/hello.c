/* Every rank says who it is. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);

    int rank = 0;
    int size = 0;
    /* TODO: Ask MPI for this process's rank, and for the number of ranks. */

    printf("Hello from rank %d of %d\n", rank, size);

    MPI_Finalize();
    return 0;
}
