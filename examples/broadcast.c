/* Times MPI_Bcast against a loop of sends. In the loop the root does all the work. In a broadcast, ranks that
 * have the data pass it on, so it gains with more ranks and more nodes. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 100000, ROUNDS = 100 };
enum { BY_SENDS, BY_BROADCAST };
static int data[COUNT];

static void by_sends(int rank, int size) {
    if (rank == 0) {
        for (int to = 1; to < size; to++)
            MPI_Send(data, COUNT, MPI_INT, to, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(data, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    int rank, size, is_wrong = 0;
    double microseconds[2] = {0, 0};

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int round = 0; round < 2 * ROUNDS; round++) {
        int method = round % 2 == 0 ? BY_SENDS : BY_BROADCAST;
        data[COUNT - 1] = rank == 0 ? round : -1;
        /* Without the barriers the root would be timed only until its own part was done. */
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        if (method == BY_SENDS)
            by_sends(rank, size);
        else
            MPI_Bcast(data, COUNT, MPI_INT, 0, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        microseconds[method] += (MPI_Wtime() - start) / ROUNDS * 1e6;
        is_wrong |= data[COUNT - 1] != round;
    }

    MPI_Allreduce(MPI_IN_PLACE, &is_wrong, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    if (rank == 0)
        printf("Sends take %.0f us, and MPI_Bcast %.0f us. The data: %s\n", microseconds[BY_SENDS],
               microseconds[BY_BROADCAST], is_wrong ? "WRONG" : "correct");

    MPI_Finalize();
    return is_wrong;
}
