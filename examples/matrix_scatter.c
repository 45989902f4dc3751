/* Multiplies a 4000 x 100 matrix by a 100 x 40 matrix, on any number of ranks. Each rank gets a block of A's rows
 * and all of B, and returns its block of C. Here collectives move the blocks. */
#include <mpi.h>
#include <stdio.h>

/* One product takes only milliseconds, so it is repeated to be worth timing. */
enum { ROWS = 4000, INNER = 100, COLUMNS = 40, ROUNDS = 50 };
static double a[ROWS][INNER], b[INNER][COLUMNS], c[ROWS][COLUMNS];
static int rank, size;

/* The blocks differ by one row at most. */
static int first_row(int of_rank) { return (long)of_rank * ROWS / size; }
static int rows_of(int of_rank) { return first_row(of_rank + 1) - first_row(of_rank); }

/* Each rank keeps its block at the top of its own A and C. */
static void multiply_block(void) {
    int rows = rows_of(rank);
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < COLUMNS; j++) {
            double sum = 0;
            for (int k = 0; k < INNER; k++)
                sum += a[i][k] * b[k][j];
            c[i][j] = sum;
        }
}

/* Works out how many numbers each rank's block has, and where it begins, in a matrix of this width. */
static void lay_out(int width, int *counts, int *starts) {
    for (int each = 0; each < size; each++) {
        counts[each] = rows_of(each) * width;
        starts[each] = first_row(each) * width;
    }
}

/* The forms that end in v allow blocks of different sizes. The root's own block stays in place. */
static void multiply(void) {
    int counts[size], starts[size];
    lay_out(INNER, counts, starts);
    MPI_Scatterv(a, counts, starts, MPI_DOUBLE, rank == 0 ? MPI_IN_PLACE : a, counts[rank], MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Bcast(b, INNER * COLUMNS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    multiply_block();
    lay_out(COLUMNS, counts, starts);
    MPI_Gatherv(rank == 0 ? MPI_IN_PLACE : c, counts[rank], MPI_DOUBLE, c, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

/* These values make the product easy to check. */
static void fill_inputs(void) {
    for (int k = 0; k < INNER; k++) {
        for (int i = 0; i < ROWS; i++)
            a[i][k] = i + k;
        for (int j = 0; j < COLUMNS; j++)
            b[k][j] = j + 1;
    }
}

int main(int argc, char **argv) {
    int is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        fill_inputs();

    double start = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        multiply();

    if (rank == 0) {
        double time = (MPI_Wtime() - start) / ROUNDS;
        /* Each element must be the sum over k of (i + k) (j + 1). */
        for (int i = 0; i < ROWS; i++)
            for (int j = 0; j < COLUMNS; j++)
                is_wrong |= c[i][j] != (INNER * i + INNER * (INNER - 1) / 2) * (j + 1);
        printf("One product takes %.2f ms: %s\n", time * 1000, is_wrong ? "WRONG" : "correct");
    }

    MPI_Finalize();
    return is_wrong;
}
