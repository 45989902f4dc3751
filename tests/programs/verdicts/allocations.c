/* Buffers against the blocks that were allocated for them, and what only the build can see. */
#include "suite.h"
#include <malloc.h>
#include <stdio.h>

PROGRAM(allocated_without_sizeof, 2, "buffer_overrun", "has room for 5. The buffer is an allocated block of 20 bytes. The number of bytes equals") {
    int count = 10 * size, *cells = malloc(count);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(cells, count, MPI_INT, 0, 0, WORLD, IGNORE); /* here */
}

PROGRAM(column_leaves_its_block, 2, "buffer_overrun", "1 element of a derived datatype") {
    MPI_Datatype column;
    MPI_Type_vector(4, 1, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    int *table;
    MPI_Alloc_mem(12 * sizeof *table, MPI_INFO_NULL, &table);
    MPI_Sendrecv(out, 1, MPI_INT, other, 0, table, 1, column, other, 0, WORLD, IGNORE); /* here */
    MPI_Type_free(&column);
}

PROGRAM(sent_after_free, 2, "buffer_overrun", "send buffer had been freed") {
    int *volatile cells = calloc(4, sizeof *cells);
    free(cells);
    MPI_Sendrecv(cells, 4, MPI_INT, other, 0, in, 4, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(strict_receive_never_filled, 2, "buffer_overrun", "has room for 3. The buffer is an allocated block of 12 bytes") {
    int *cells = malloc(3 * sizeof *cells);
    MPI_Sendrecv(out, 1, MPI_INT, other, 0, cells, 2 * size, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(strict_element_past_the_end, 1, "failed_check", "the variable cells, of 20 bytes. That has room for 5 elements") {
    int cells[5], *volatile start = cells;
    start[4 + size] = 1; /* here */
}

PROGRAM(ints_as_doubles_overrun_too, 2, "buffer_type", "is given MPI_DOUBLE for") {
    int *cells = calloc(size, sizeof *cells);
    MPI_Bcast(cells, size, MPI_DOUBLE, 0, WORLD); /* here */
}

PROGRAM(read_before_the_wait, 2, "buffer_in_use", "the program reads the buffer") {
    MPI_Request request;
    MPI_Irecv(&got, 1, MPI_INT, other, 0, WORLD, &request);
    MPI_Send(&one, 1, MPI_INT, other, 0, WORLD);
    printf("%d\n", got); /* here */
    MPI_Wait(&request, IGNORE);
}

PROGRAM(blocks_grow_and_are_used_again, 2) {
    int *cells = calloc(2, sizeof *cells);
    for (int count = 2; count < 100000; count *= 3) {
        cells = realloc(cells, count * sizeof *cells);
        MPI_Bcast(cells, count, MPI_INT, 0, WORLD);
    }
    free(cells);

    /* The C library gets the memory that the program has just freed. */
    char *volatile freed = malloc(8);
    free(freed);
    char *copy = strdup(programs[0].name + strlen(programs[0].name) - 7);
    MPI_Bcast(copy, 8, MPI_CHAR, 0, WORLD);
    free(copy);

    char *roomy = malloc(1);
    MPI_Bcast(roomy, malloc_usable_size(roomy), MPI_CHAR, 0, WORLD);
    free(roomy);
}

PROGRAM(one_call_reaches_two_blocks, 2) {
    int *first = calloc(2, sizeof *first), *second = calloc(2, sizeof *second);
    MPI_Datatype both;
    MPI_Aint offsets[] = {0, (char *)second - (char *)first};
    MPI_Type_create_hindexed_block(2, 2, offsets, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Bcast(first, 1, both, 0, WORLD);

    MPI_Datatype wrapped;
    MPI_Type_contiguous(1, both, &wrapped);
    MPI_Type_free(&both);
    MPI_Type_commit(&wrapped);
    MPI_Bcast(first, 1, wrapped, 0, WORLD);
    MPI_Type_free(&wrapped);

    int counts[] = {2, 2}, displacements[] = {0, offsets[1] / (int)sizeof(int)};
    MPI_Allgatherv(out, 2, MPI_INT, first, counts, displacements, MPI_INT, WORLD);
    MPI_Sendrecv(first + 2, 0, MPI_INT, other, 0, second + 2, 0, MPI_INT, other, 0, WORLD, IGNORE);
    free(first);
    free(second);
}
