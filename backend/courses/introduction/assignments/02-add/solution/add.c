/* Rank 0 reads numbers from standard input, and two ranks share the work of adding them. */
#include <mpi.h>
#include <stdio.h>

enum { MAX_NUMBERS = 1000 };
enum { TAG_NUMBERS, TAG_SUM };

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
        /* Rank 0 sends before it adds, so that both ranks can work at the same time. */
        MPI_Send(&numbers[kept], count - kept, MPI_LONG, 1, TAG_NUMBERS, MPI_COMM_WORLD);

        long sum = add(numbers, kept);
        printf("Rank 0 added %d numbers: %ld\n", kept, sum);

        long other_sum;
        MPI_Recv(&other_sum, 1, MPI_LONG, 1, TAG_SUM, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("Total: %ld\n", sum + other_sum);
    } else if (rank == 1) {
        /* The receive names the room in the buffer, and the status tells how much of it is used. */
        MPI_Status status;
        int count;
        MPI_Recv(numbers, MAX_NUMBERS, MPI_LONG, 0, TAG_NUMBERS, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_LONG, &count);

        long sum = add(numbers, count);
        printf("Rank 1 added %d numbers: %ld\n", count, sum);
        MPI_Send(&sum, 1, MPI_LONG, 0, TAG_SUM, MPI_COMM_WORLD);
    }

    MPI_Finalize();
    return 0;
}
