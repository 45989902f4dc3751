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

    /* MPI counts elements, so the blocks' rows are multiplied by the length of a row. */
    int counts[size], starts[size];
    for (int i = 0; i < size; i++) {
        counts[i] = row_count(i, n, size) * n;
        starts[i] = first_row(i, n, size) * n;
    }

    MPI_Scatterv(a, counts, starts, MPI_DOUBLE, own_a, counts[rank], MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Bcast(b, n * n, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    multiply_rows(own_a, b, own_c, own_rows, n);
    MPI_Gatherv(own_c, counts[rank], MPI_DOUBLE, c, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);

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
