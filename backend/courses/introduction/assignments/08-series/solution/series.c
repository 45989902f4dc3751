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

    /* This works for any number of terms. A rank that gets none has the part 0. */
    double part = 0;
    for (long k = rank + 1; k <= terms; k += size)
        part += 1.0 / ((double)k * k);

    double sum;
    MPI_Allreduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    printf("Rank %d: part %.9f, sum %.9f\n", rank, part, sum);

    MPI_Finalize();
    return 0;
}
