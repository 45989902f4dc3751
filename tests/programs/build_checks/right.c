/* Each of these calls looks like a mistake, and gets no warning. This is never run. */
#include <complex.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

typedef double real;
double *current, *next;
MPI_Request pending;
void finish(void), keep(MPI_Request *request);

void fitting_types(int n, void *any, real *reals, char *raw, double complex *waves) {
    enum { RED } colour = RED;
    struct { double x, y; } points[3] = {{0}};
    int cells[10] = {0}, cube[2][3][4] = {{{0}}}, pair[2] = {0};
    const int64_t wide = 0;
    MPI_Send(any, n, MPI_INT, 0, 0, WORLD);
    MPI_Send(0, 0, MPI_INT, 0, 0, WORLD);
    MPI_Send(reals, n, sizeof(real) == 4 ? MPI_FLOAT : MPI_DOUBLE, 0, 0, WORLD);
    if (sizeof(real) == 4)
        MPI_Send(reals, n, MPI_FLOAT, 0, 0, WORLD);
    MPI_Send(raw, n, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Send(&wide, 1, MPI_LONG_LONG, 0, 0, WORLD);
    MPI_Send(&colour, 1, MPI_INT, 0, 0, WORLD);
    MPI_Send(&points[0].x, 6, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Send(cells, sizeof cells, MPI_CHAR, 0, 0, WORLD);
    MPI_Send(cube[1], 12, MPI_INT, 0, 0, WORLD);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, 0, 0, WORLD);
    MPI_Send(&any, 1, MPI_AINT, 0, 0, WORLD);
    MPI_Send(waves, n, MPI_DOUBLE, 0, 0, WORLD);
    MPI_Send(reals, n, MPI_C_DOUBLE_COMPLEX, 0, 0, WORLD);
    MPI_Send((float *)cells, 10, MPI_FLOAT, 0, 0, WORLD);
    MPI_Send(reals, 0, MPI_INT, 0, 0, WORLD);
    MPI_Recv(pair, 99, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD, IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INT, MPI_MAXLOC, WORLD);
    MPI_Gather(cells, 10, MPI_INT, pair, 10, MPI_INT, 0, WORLD);
}

void timely_uses(int rank, int left, int n, double *line) {
    int table[3][4] = {{0}}, value = 0, is_done = 0;
    MPI_Request request;

    MPI_Irecv(table[1], 4, MPI_INT, 0, 0, WORLD, &request);
    table[0][3] = table[2][0];
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(&line[0], 1, MPI_DOUBLE, left, 0, WORLD, &request);
    if (rank == 0)
        line[0] = 1;
    for (int i = 1; i < n; i++)
        line[i] = 2;
    MPI_Wait(&request, IGNORE);

    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
    if (rank == 1)
        value = 3;
    while (!is_done)
        MPI_Test(&request, &is_done, IGNORE);

    MPI_Ibcast(&value, 1, MPI_INT, 0, WORLD, &request);
    if (rank == 0)
        printf("%d\n", value);
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(current, 4, MPI_DOUBLE, 0, 0, WORLD, &request);
    current = next;
    MPI_Barrier(WORLD);
    current[0] = 1;
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &pending);
    finish();
    printf("%d\n", value);
}

void completed_elsewhere(void) {
    int value;
    MPI_Request request;
    keep(&request);
    MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
    finish();
    printf("%d\n", value);
}

void each_branch_spares_its_own_buffer(int rank) {
    int sent = 1, received = 0;
    MPI_Request request;
    if (rank == 0) MPI_Irecv(&received, 1, MPI_INT, 1, 0, WORLD, &request);
    else MPI_Isend(&sent, 1, MPI_INT, 0, 0, WORLD, &request);
    if (rank != 0) received = 4;
    else sent = 5;
    MPI_Wait(&request, IGNORE);
    printf("%d %d\n", sent, received);
}
