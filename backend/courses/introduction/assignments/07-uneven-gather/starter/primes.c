/* Each rank finds the primes in its block of a range, and rank 0 prints them all. The arguments
 * are the first number and the length of the range. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int is_prime(long number) {
    for (long divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return 0;
    return number >= 2;
}

/* Stores the primes from start up to, but not including, end. Returns how many there are. */
static int find_primes(long start, long end, long *primes) {
    int count = 0;
    for (long number = start; number < end; number++)
        if (is_prime(number))
            primes[count++] = number;
    return count;
}

static void print_results(const int *counts, int size, const long *primes, int total) {
    printf("Counts:");
    for (int i = 0; i < size; i++)
        printf(" %d", counts[i]);
    printf("\nPrimes:");
    for (int i = 0; i < total; i++)
        printf(" %ld", primes[i]);
    printf("\n");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long first = argc > 1 ? atol(argv[1]) : 1;
    long length = argc > 2 ? atol(argv[2]) : 30;
    long start = first + length * rank / size;
    long end = first + length * (rank + 1) / size;
    long *own_primes = calloc(length, sizeof(long));
    int own_count = find_primes(start, end, own_primes);
    fprintf(stderr, "Rank %d found %d primes from %ld to %ld.\n", rank, own_count, start, end - 1);

    int *counts = calloc(size, sizeof(int));
    /* TODO: Gather every rank's own_count into counts on rank 0. */

    int *displacements = calloc(size, sizeof(int));
    int total = 0;
    /* TODO: On rank 0, work out the displacements, and the total number of primes. */

    long *all_primes = calloc(length, sizeof(long));
    /* TODO: Gather every rank's own_primes into all_primes on rank 0. */

    if (rank == 0)
        print_results(counts, size, all_primes, total);

    free(all_primes);
    free(displacements);
    free(counts);
    free(own_primes);
    MPI_Finalize();
    return 0;
}
