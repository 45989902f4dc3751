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

    /* Rank 0 holds all of A and C. The other ranks have room for their own blocks only. */
    int rows_held = rank == 0 ? n : row_count(rank, n, size);
    double *a = new_matrix(rows_held, n);
    double *b = new_matrix(n, n);
    double *c = new_matrix(rows_held, n);

    if (rank == 0) {
        fill_matrices(a, b, n, seed);
        /* TODO: Send each of the other ranks its block of A, and all of B. */

        /* TODO: Multiply only rank 0's own block, instead of all n rows. */
        multiply_rows(a, b, c, n, n);

        /* TODO: Receive each of the other ranks' blocks into its place in C. */
        print_checksum(c, n);
    } else {
        /* TODO: Receive a block of A and all of B, multiply them, and send the block of C back. */
    }

    free(a);
    free(b);
    free(c);
    MPI_Finalize();
    return 0;
}
