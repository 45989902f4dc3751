/* Rank 0 reads numbers from standard input, and two ranks share the work of adding them. */
#include <mpi.h>
#include <stdio.h>

enum { MAX_NUMBERS = 1000 };

/* Reads numbers until the input ends, and returns how many there were. */
static int read_numbers(long *numbers) {
    int count = 0;
    while (count < MAX_NUMBERS && scanf("%ld", &numbers[count]) == 1)
        count++;
    return count;
}

static long add(const long *numbers, int count) {
    long sum = 0;
    for (int i = 0; i < count; i++)
        sum += numbers[i];
    return sum;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fprintf(stderr, "Run this program with 2 ranks.\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }

    long numbers[MAX_NUMBERS] = {0};
    if (rank == 0) {
        int count = read_numbers(numbers);
        int kept = count / 2;
        /* TODO: Send the numbers that rank 0 does not keep to rank 1. */

        long sum = add(numbers, kept);
        printf("Rank 0 added %d numbers: %ld\n", kept, sum);

        long other_sum = 0;
        /* TODO: Receive rank 1's sum. */
        printf("Total: %ld\n", sum + other_sum);
    } else if (rank == 1) {
        int count = 0;
        /* TODO: Receive the numbers, and find out how many they are. */

        long sum = add(numbers, count);
        printf("Rank 1 added %d numbers: %ld\n", count, sum);
        /* TODO: Send the sum to rank 0. */
    }

    MPI_Finalize();
    return 0;
}
