/* Buffers that do not fit the variables that they are. The compiler cannot see these mistakes,
 * so only the debug information can tell. */
#include "suite.h"
#include <stddef.h>

typedef struct {
    int id;
    double mass;
    double spare;
} Particle;

#define HELPER static __attribute__((noipa)) void
static char room[1024];

static MPI_Datatype pair_type(MPI_Aint second, MPI_Aint extent) {
    MPI_Datatype pair, resized;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, second}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &pair);
    MPI_Type_create_resized(pair, 0, extent, &resized);
    MPI_Type_free(&pair);
    MPI_Type_commit(&resized);
    return resized;
}

HELPER add_up(void *value);
PROGRAM(double_as_float, 2, "buffer_type", "`total`, a double, to MPI_Allreduce as MPI_FLOAT") {
    double total = rank;
    add_up(&total);
}
HELPER add_up(void *value) {
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_FLOAT, MPI_MAX, WORLD); /* here */
}

HELPER receive_eight(int *values);
PROGRAM(receive_beyond_array, 2, "buffer_overrun", "8 elements of MPI_INT, but it has room for only 3") {
    int values[3];
    receive_eight(values);
}
HELPER receive_eight(int *values) {
    MPI_Sendrecv(&one, 1, MPI_INT, other, 0, values, 8, MPI_INT, other, 0, WORLD, IGNORE); /* here */
}

PROGRAM(extent_short_of_struct, 2, "datatype_layout", "extent is 16 bytes, but the elements of `particles` are 24") {
    Particle *volatile particles = calloc(4, sizeof *particles);
    MPI_Datatype type = pair_type(offsetof(Particle, mass), 16);
    MPI_Bcast(particles, 4, type, 0, WORLD); /* here */
    MPI_Type_free(&type);
    free(particles);
}

HELPER broadcast(void *buffer, int count, MPI_Datatype type) {
    MPI_Bcast(buffer, count, type, 0, WORLD);
}

PROGRAM(structs_and_raw_bytes, 2) {
    Particle particles[4] = {{0}};
    MPI_Datatype type = pair_type(offsetof(Particle, mass), sizeof(Particle));
    broadcast(particles, 4, type);
    broadcast(room, 4, type);
    broadcast(&particles[1].mass, 2, MPI_DOUBLE);
    broadcast(particles, sizeof particles, MPI_CHAR);
    MPI_Type_free(&type);
}

PROGRAM(variables_that_share_a_slot, 2) {
    {
        int counts[32] = {0};
        MPI_Bcast(counts, 32, MPI_INT, 0, WORLD);
    }
    double sums[8] = {0};
    MPI_Bcast(sums, 8, MPI_DOUBLE, 0, WORLD);
}

PROGRAM(literal_in_a_variables_slot, 2) {
    double later;
    if (size > 1) {
        MPI_Bcast(&(int){1}, 1, MPI_INT, 0, WORLD);
    }
    later = size;
    MPI_Bcast(&later, 1, MPI_DOUBLE, 0, WORLD);
}

PROGRAM(one_datatype_for_two_variables, 2) {
    int steps = 0;
    double width = 0;
    MPI_Aint first, second;
    MPI_Get_address(&steps, &first);
    MPI_Get_address(&width, &second);
    MPI_Datatype type = pair_type(second - first, 16);
    MPI_Bcast(&steps, 1, type, 0, WORLD);
    MPI_Type_free(&type);
}
