/* Works out the dot product of two vectors. Rank 0 reads their length and their elements. */
#include <mpi.h>
#include <stdio.h>

enum { MAX_LENGTH = 1000 };

/* Reads the vectors from standard input, and returns their length. */
static int read_vectors(double *x, double *y) {
    int n = 0;
    int is_valid = scanf("%d", &n) == 1 && n >= 0 && n <= MAX_LENGTH;
    for (int i = 0; is_valid && i < 2 * n; i++)
        is_valid = scanf("%lf", i < n ? &x[i] : &y[i - n]) == 1;
    if (!is_valid) {
        fprintf(stderr, "Give a length and two vectors as standard input, as in vectors.txt.\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return n;
}

/* Returns the index at which a rank's block starts. The blocks' lengths differ by 1 at most. */
static int block_start(int rank, int n, int size) {
    return rank * n / size;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double x[MAX_LENGTH], y[MAX_LENGTH];
    int n = 0;
    if (rank == 0)
        n = read_vectors(x, y);
    /* TODO: Tell all ranks n. */

    int own_count = block_start(rank + 1, n, size) - block_start(rank, n, size);
    double own_x[MAX_LENGTH] = {0}, own_y[MAX_LENGTH] = {0};
    /* TODO: Scatter x into own_x, and y into own_y. */

    double part = 0;
    for (int i = 0; i < own_count; i++)
        part += own_x[i] * own_y[i];
    printf("Rank %d: %d elements give %.2f\n", rank, own_count, part);

    double product = 0;
    /* TODO: Add the ranks' parts, with the result on rank 0. */
    if (rank == 0)
        printf("Dot product: %.2f\n", product);

    MPI_Finalize();
    return 0;
}
