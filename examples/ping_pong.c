/* Two ranks swap messages of growing size. With blocking calls they take turns; with nonblocking calls both
 * messages travel at once. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST = 1 << 21, ROUNDS = 200 };
static char out[LARGEST], in[LARGEST];

static void swap_blocking(int rank, int bytes) {
    if (rank == 0)
        MPI_Send(out, bytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
}

static void swap_nonblocking(int rank, int bytes) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
    /* A program could compute here, as long as it left both buffers alone. */
    MPI_Waitall(2, requests, statuses);
}

/* Returns the time of one swap in microseconds, or -1 if the wrong bytes came. */
static double measure(void (*swap)(int, int), int rank, int bytes) {
    memset(in, 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        swap(rank, bytes);
    double time = (MPI_Wtime() - start) / ROUNDS * 1e6;

    /* Rank 0 sends the letter a, and rank 1 the letter b. */
    char expected = rank == 0 ? 'b' : 'a';
    return in[0] == expected && in[bytes - 1] == expected ? time : -1;
}

int main(int argc, char **argv) {
    int rank, size, is_wrong = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2) {
        fprintf(stderr, "This program needs exactly 2 ranks.\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    memset(out, 'a' + rank, sizeof out);

    if (rank == 0)
        printf("   bytes    blocking  nonblocking\n");
    for (int bytes = 8; bytes <= LARGEST; bytes *= 8) {
        double blocking = measure(swap_blocking, rank, bytes);
        double nonblocking = measure(swap_nonblocking, rank, bytes);
        is_wrong |= blocking < 0 || nonblocking < 0;
        if (rank == 0)
            printf("%8d %8.1f us  %8.1f us\n", bytes, blocking, nonblocking);
    }
    printf("What rank %d received: %s\n", rank, is_wrong ? "WRONG" : "correct");

    MPI_Finalize();
    return is_wrong;
}
