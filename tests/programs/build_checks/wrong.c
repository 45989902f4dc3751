/* Each line that is marked gets a warning while this is built. It is never run. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

double *field;
void compute(void);

struct Grid {
    double *values;
    int corners[4];
};

void wrong_types(int n, int **rows, struct Grid *grid, MPI_Win window) {
    long wide = 0;
    unsigned natural = 0;
    bool flag = false;
    int table[3][4] = {{0}}, *numbers = calloc(n, sizeof(int));
    char *text = calloc(n, 1);
    MPI_Datatype chosen = MPI_DOUBLE, triple;
    MPI_Send(&wide, 1, MPI_INT, 0, 0, WORLD); /* warned */
    MPI_Send(&natural, 1, MPI_INT, 0, 0, WORLD); /* warned */
    MPI_Send(&flag, 1, MPI_INT, 0, 0, WORLD); /* warned */
    MPI_Send(table, 12, MPI_FLOAT, 0, 0, WORLD); /* warned */
    MPI_Send(numbers, n, chosen, 0, 0, WORLD); /* warned */
    MPI_Send(numbers, n, MPI_INTEGER, 0, 0, WORLD); /* warned */
    MPI_Send(numbers, n, MPI_CHAR, 0, 0, WORLD); /* warned */
    MPI_Send(rows, n, MPI_INT, 0, 0, WORLD); /* warned */
    MPI_Send(&text, strlen(text) + 1, MPI_CHAR, 0, 0, WORLD); /* warned */
    MPI_Gatherv(field, n, MPI_DOUBLE, numbers, *table, table[1], MPI_DOUBLE, 0, WORLD); /* warned */
    MPI_Put(grid->values, n, MPI_FLOAT, 1, 0, n, MPI_FLOAT, window); /* warned */
    MPI_Type_contiguous(3, MPI_FLOAT, &triple);
    MPI_Type_commit(&triple);
    MPI_Send(field, 1, triple, 0, 0, WORLD); /* warned */
}

void wrong_counts(void) {
    int cells[10], *too_few = malloc(10);
    MPI_Recv(cells + 2, 9, MPI_INT, 0, 0, WORLD, IGNORE); /* warned */
    MPI_Recv(too_few, 10, MPI_INT, 0, 0, WORLD, IGNORE); /* warned */
}

void early_uses(int n, int peer, double *given, struct Grid *grid, MPI_Win window) {
    int table[3][4] = {{0}}, value = 0, sized[n];
    MPI_Request request, pair[2];

    MPI_Isend(table[1], 4, MPI_INT, peer, 0, WORLD, &request);
    compute();
    table[1][2] = 1; /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(given, n, MPI_DOUBLE, peer, 0, WORLD, &request);
    for (int i = 0; i < n; i++)
        printf("%f\n", given[i]); /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(sized, n, MPI_INT, 0, 0, WORLD, &request);
    if (peer)
        sized[n - 1] = 0; /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(field, 4, MPI_DOUBLE, 0, 0, WORLD, &request);
    field[2] = 1; /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &pair[0]);
    MPI_Irecv(table, 1, MPI_INT, 0, 0, WORLD, &pair[1]);
    MPI_Wait(&pair[1], IGNORE);
    printf("%d\n", value); /* warned */
    MPI_Wait(&pair[0], IGNORE);

    MPI_Recv_init(grid->corners, 4, MPI_INT, 0, 0, WORLD, &request);
    MPI_Start(&request);
    grid->corners[3]++; /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Ibcast(table, 12, MPI_INT, 0, WORLD, &request);
    memset(table, 0, sizeof table); /* warned */
    MPI_Wait(&request, IGNORE);

    MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    printf("%d\n", value); /* warned */
    MPI_Win_fence(0, window);
}
