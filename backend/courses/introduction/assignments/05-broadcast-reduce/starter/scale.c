/* Rank 0 reads a value from a file. Every rank multiplies it by its rank, and these are summed. */
#include <mpi.h>
#include <stdio.h>

/* Returns the number in a file. If there is none, it stops all ranks. */
static double read_value(const char *path) {
    double value = 0;
    FILE *file = fopen(path, "r");
    if (file == NULL || fscanf(file, "%lf", &value) != 1) {
        fprintf(stderr, "Cannot read a number from %s.\n", path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (file != NULL)
        fclose(file);
    return value;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    double value = 0;
    if (rank == 0)
        value = read_value(argc > 1 ? argv[1] : "value.txt");

    /* TODO: Give rank 0's value to all ranks. */

    double product = value * rank;
    printf("Rank %d: %.2f times %d is %.2f\n", rank, value, rank, product);

    double sum = 0;
    /* TODO: Add all ranks' products, with the result on rank 0. */

    if (rank == 0)
        printf("Sum: %.2f\n", sum);

    MPI_Finalize();
    return 0;
}
