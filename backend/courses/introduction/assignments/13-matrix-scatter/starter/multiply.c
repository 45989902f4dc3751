/* Multiplies two n x n matrices. The arguments are n, and a seed for their contents. */
#include <mpi.h>

#include "matrix.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int n = argc > 1 ? atoi(argv[1]) : 8;
    int seed = argc > 2 ? atoi(argv[2]) : 1;

    /* Only rank 0 holds all of A and C. Every rank holds B, and its own blocks of A and C. */
    int own_rows = row_count(rank, n, size);
    double *a = new_matrix(rank == 0 ? n : 0, n);
    double *b = new_matrix(n, n);
    double *c = new_matrix(rank == 0 ? n : 0, n);
    double *own_a = new_matrix(own_rows, n);
    double *own_c = new_matrix(own_rows, n);
    if (rank == 0)
        fill_matrices(a, b, n, seed);

    /* TODO: Scatter A into own_a, and broadcast B. */

    /* TODO: Replace these lines, so that every rank multiplies own_a by B into own_c. */
    if (rank == 0)
        multiply_rows(a, b, c, n, n);

    /* TODO: Gather own_c into C. */

    if (rank == 0)
        print_checksum(c, n);

    free(a);
    free(b);
    free(c);
    free(own_a);
    free(own_c);
    MPI_Finalize();
    return 0;
}
