#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, value = 0, *cells = calloc(4, sizeof *cells);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *how = argv[1];
    if (!strcmp(how, "later"))
        while (access(argv[2], F_OK))
            usleep(20000);
    if (!strcmp(how, "receive") || !strcmp(how, "later"))
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* receive */
    if (!strcmp(how, "crowd") && rank == 0)
        MPI_Recv(&value, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "crowd") && rank < size - 1)
        MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(how, "buffered")) {
        MPI_Send(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD); /* buffered */
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (!strcmp(how, "unsynchronised")) {
        if (rank == 1)
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD); /* unsynchronised */
        if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    if (!strcmp(how, "exchanged")) {
        MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* exchanged */
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (!strcmp(how, "overrun") && rank == 1)
        ((volatile int *)cells)[size + 2] = 1; /* overrun */
    if (!strcmp(how, "overflow") && rank == 1)
        *(volatile int *)cells = 0x7fffffff - rank + size; /* overflow */
    if (!strcmp(how, "unreceived") && rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 3, MPI_COMM_WORLD); /* unreceived */
    while (!strcmp(how, "polls") && rank == 0) {
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE); /* polls */
        usleep(20000);
    }
    if (!strcmp(how, "polls"))
        pause();
    MPI_Finalize();
    return 0;
}
