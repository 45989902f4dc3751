/* Adds the first n terms of 1/1^2 + 1/2^2 + 1/3^2 + ... The argument is n. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long terms = argc > 1 ? atol(argv[1]) : 10;

    /* TODO: Every rank adds all terms here. Change the loop, so that it adds only its own. */
    double part = 0;
    for (long k = 1; k <= terms; k++)
        part += 1.0 / ((double)k * k);

    double sum = 0;
    /* TODO: Add the ranks' parts, so that every rank has the sum. */

    printf("Rank %d: part %.9f, sum %.9f\n", rank, part, sum);

    MPI_Finalize();
    return 0;
}
