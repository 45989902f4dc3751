/* Passes an array to the next rank of a ring in two ways, and times both. The arguments are the
 * array's length, and a number from which its contents are made. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* One transfer is too short to time well, so it is repeated. */
enum { ROUNDS = 5 };

static int rank, size, left, right;

/* Rank 0 sends first. Every other rank sends only when it has received. */
static void shift_blocking(const long *outgoing, long *incoming, int length) {
    if (rank == 0) {
        MPI_Send(outgoing, length, MPI_LONG, right, 0, MPI_COMM_WORLD);
        MPI_Recv(incoming, length, MPI_LONG, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(incoming, length, MPI_LONG, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(outgoing, length, MPI_LONG, right, 0, MPI_COMM_WORLD);
    }
}

static void shift_nonblocking(const long *outgoing, long *incoming, int length) {
    /* TODO: Replace this line. Start the receive and the send, and then wait for both. */
    shift_blocking(outgoing, incoming, length);
}

/* Times one way to shift, and prints what arrived. */
static void measure(const char *name, void (*shift)(const long *, long *, int),
                    const long *outgoing, int length) {
    long *incoming = calloc(length, sizeof(long));
    /* The first transfer also sets up connections and memory, so it is not timed. */
    shift(outgoing, incoming, length);

    /* The barriers make the time run from a common start until the last rank is done. */
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        shift(outgoing, incoming, length);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        fprintf(stderr, "%s: %.1f microseconds\n", name, (MPI_Wtime() - start) / ROUNDS * 1e6);

    long sum = 0;
    for (int i = 0; i < length; i++)
        sum += incoming[i];
    printf("Rank %d, %s: received the sum %ld\n", rank, name, sum);
    free(incoming);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fprintf(stderr, "Run this program with at least 2 ranks.\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;

    int length = argc > 1 ? atoi(argv[1]) : 100000;
    long first = argc > 2 ? atol(argv[2]) : 1;
    long *outgoing = calloc(length, sizeof(long));
    for (int i = 0; i < length; i++)
        outgoing[i] = first + rank + i;

    measure("blocking", shift_blocking, outgoing, length);
    measure("nonblocking", shift_nonblocking, outgoing, length);

    free(outgoing);
    MPI_Finalize();
    return 0;
}
