/* Sums the ranks with Allreduce, then passes 1 MB round a ring and checks every number. */
#include <mpi.h>
#include <stdio.h>

#define COUNT (1048576 / (int)sizeof(int))
static int out[COUNT], in[COUNT];

int main(int argc, char **argv) {
    int rank, size, length, sum, wrong = 0;
    char node[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int i = 0; i < COUNT; i++)
        out[i] = rank * COUNT + i;
    MPI_Sendrecv(out, COUNT, MPI_INT, right, 0, in, COUNT, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        wrong += in[i] != left * COUNT + i;

    printf("rank %d on %s: sum %d, wrong %d\n", rank, node, sum, wrong);
    MPI_Finalize();
    return 0;
}
