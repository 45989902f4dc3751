/* Each rank finds the primes in its own range. They find different numbers of them, so rank 0 first gathers
 * the counts, and then the primes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LIMIT = 10000, PRIMES_BELOW_LIMIT = 1229 };

static int is_prime(int number) {
    for (int factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return 0;
    return number > 1;
}

int main(int argc, char **argv) {
    static int own[LIMIT], all[LIMIT];
    int rank, size, count = 0, total = 0, is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int number = rank * LIMIT / size; number < (rank + 1) * LIMIT / size; number++)
        if (is_prime(number))
            own[count++] = number;
    printf("Rank %d found %d primes\n", rank, count);

    int *counts = calloc(size, sizeof *counts);
    int *starts = calloc(size, sizeof *starts);
    /* The second count is what the root gets from each rank, and not from all together. */
    MPI_Gather(&count, 1, MPI_INT, counts, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int from = 0; from < size; from++) {
        starts[from] = total;
        total += counts[from];
    }
    MPI_Gatherv(own, count, MPI_INT, all, counts, starts, MPI_INT, 0, MPI_COMM_WORLD);

    if (rank == 0) {
        is_wrong = total != PRIMES_BELOW_LIMIT;
        for (int at = 1; at < total; at++)
            is_wrong |= all[at] <= all[at - 1];
        printf("%d primes, in order from %d to %d: %s\n", total, all[0], all[total - 1], is_wrong ? "WRONG" : "correct");
    }

    free(counts);
    free(starts);
    MPI_Finalize();
    return is_wrong;
}
