/* Multiplies two n x n matrices. The arguments are n, and a seed for their contents. */
#include <mpi.h>

#include "matrix.h"

enum { TAG_A, TAG_B, TAG_C };

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int n = argc > 1 ? atoi(argv[1]) : 8;
    int seed = argc > 2 ? atoi(argv[2]) : 1;

    /* Rank 0 holds all of A and C. The other ranks have room for their own blocks only. */
    int own_rows = row_count(rank, n, size);
    int rows_held = rank == 0 ? n : own_rows;
    double *a = new_matrix(rows_held, n);
    double *b = new_matrix(n, n);
    double *c = new_matrix(rows_held, n);

    if (rank == 0) {
        fill_matrices(a, b, n, seed);
        /* The others get their work first, so that they compute while rank 0 does. */
        for (int to = 1; to < size; to++) {
            int count = row_count(to, n, size) * n;
            MPI_Send(&a[first_row(to, n, size) * n], count, MPI_DOUBLE, to, TAG_A, MPI_COMM_WORLD);
            MPI_Send(b, n * n, MPI_DOUBLE, to, TAG_B, MPI_COMM_WORLD);
        }

        /* Rank 0's block is the top of A and C, so it is already in place. */
        multiply_rows(a, b, c, own_rows, n);

        for (int from = 1; from < size; from++) {
            int count = row_count(from, n, size) * n;
            MPI_Recv(&c[first_row(from, n, size) * n], count, MPI_DOUBLE, from, TAG_C,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        print_checksum(c, n);
    } else {
        MPI_Recv(a, own_rows * n, MPI_DOUBLE, 0, TAG_A, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(b, n * n, MPI_DOUBLE, 0, TAG_B, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        multiply_rows(a, b, c, own_rows, n);
        MPI_Send(c, own_rows * n, MPI_DOUBLE, 0, TAG_C, MPI_COMM_WORLD);
    }

    free(a);
    free(b);
    free(c);
    MPI_Finalize();
    return 0;
}
