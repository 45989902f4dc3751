/* BROKEN ON PURPOSE, though it works. Both ranks send first, which succeeds only while MPI buffers the message.
 * Strict mode takes that luck away, and so would a COUNT of a million. Fix it with MPI_Sendrecv. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 10 };
static int out[COUNT], in[COUNT];

int main(int argc, char **argv) {
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size;
    int left = (rank + size - 1) % size;
    out[0] = rank;

    MPI_Send(out, COUNT, MPI_INT, right, 0, MPI_COMM_WORLD);
    MPI_Recv(in, COUNT, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    printf("Rank %d received %d: %s\n", rank, in[0], in[0] == left ? "correct" : "WRONG");
    MPI_Finalize();
    return in[0] != left;
}
