/* Rank 0 tests in vain 200 times with each kind of test, lets rank 1 send, and tests on from the same line.
 * The argument says how many of its two requests each test looks at. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEST, TEST_ALL, TEST_ANY, TEST_SOME, KINDS };

/* Returns how many of the two requests it has completed. */
static int test(int kind, int count, MPI_Request requests[2]) {
    int done = 0, which[2];
    MPI_Request *next = &requests[requests[0] == MPI_REQUEST_NULL], *tested = count == 1 ? next : requests;
    if (kind == TEST)
        MPI_Test(next, &done, MPI_STATUS_IGNORE);
    else if (kind == TEST_ALL)
        MPI_Testall(count, tested, &done, MPI_STATUSES_IGNORE);
    else if (kind == TEST_ANY)
        MPI_Testany(count, tested, which, &done, MPI_STATUS_IGNORE);
    else
        MPI_Testsome(count, tested, &done, which, MPI_STATUSES_IGNORE);
    return kind == TEST_ALL ? count * done : done;
}

int main(int argc, char **argv) {
    int rank, values[2][4] = {{0}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int kind = 0; kind < KINDS; kind++) {
        MPI_Request requests[2];
        int polls = 0;
        if (rank == 1) {
            MPI_Barrier(MPI_COMM_WORLD);
            for (int tag = 0; tag < 2; tag++)
                MPI_Send(values, 1 + tag, MPI_INT, 0, tag, MPI_COMM_WORLD);
            continue;
        }
        for (int at = 0; at < 2; at++)
            MPI_Irecv(values[at], 4, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[at]);
        for (int left = 2; left; left -= test(kind, atoi(argv[1]), requests))
            if (polls++ == 200)
                MPI_Barrier(MPI_COMM_WORLD);
        printf("%d\n", polls);
    }
    return MPI_Finalize();
}
