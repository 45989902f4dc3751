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

    /* The same call sends on the root, and receives on all other ranks. */
    MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    double product = value * rank;
    printf("Rank %d: %.2f times %d is %.2f\n", rank, value, rank, product);

    /* Every rank gives its product, the root too. Only the root's sum is filled in. */
    double sum = 0;
    MPI_Reduce(&product, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    if (rank == 0)
        printf("Sum: %.2f\n", sum);

    MPI_Finalize();
    return 0;
}
