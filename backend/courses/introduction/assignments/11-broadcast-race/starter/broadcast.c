/* Gives rank 0's array to all ranks in two ways, and times both. The arguments are the array's
 * length, and a number from which its contents are made. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* One broadcast is too short to time well, so it is repeated. */
enum { ROUNDS = 5 };

static int rank, size;
static long *array;
static int length;

static void with_sends(void) {
    /* TODO: Rank 0 sends the array to each of the other ranks, and they receive it. */
}

static void with_bcast(void) {
    /* TODO: Do the same with one collective call. */
}

/* Times one way to broadcast, and prints what this rank has afterwards. */
static void measure(const char *name, void (*broadcast)(void), long first) {
    for (int i = 0; i < length; i++)
        array[i] = rank == 0 ? first + i : 0;
    /* The first broadcast also sets up connections, so it is not timed. */
    broadcast();

    /* The barriers make the time run from a common start until the last rank is done. */
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        broadcast();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        fprintf(stderr, "%s: %.1f microseconds\n", name, (MPI_Wtime() - start) / ROUNDS * 1e6);

    long sum = 0;
    for (int i = 0; i < length; i++)
        sum += array[i];
    printf("Rank %d, %s: has the sum %ld\n", rank, name, sum);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    length = argc > 1 ? atoi(argv[1]) : 100000;
    long first = argc > 2 ? atol(argv[2]) : 1;
    array = calloc(length, sizeof(long));

    measure("sends", with_sends, first);
    measure("MPI_Bcast", with_bcast, first);

    free(array);
    MPI_Finalize();
    return 0;
}
