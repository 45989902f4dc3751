/* Works out which of a call's arguments MPI uses on this rank. The others may hold anything. */
#pragma once
#include "../checks/buffers.h"
#include "parameters.h"
#pragma GCC visibility push(hidden)

typedef struct {
    /* MPI looks at the side's counts and datatypes. */
    bool is_used;
    /* MPI also touches its buffer. It does not for MPI_PROC_NULL. */
    bool is_touched;
    /* The side's buffer may be MPI_IN_PLACE on this rank. */
    bool may_be_in_place;
    /* The side has a block for each of this many ranks or neighbours, or else one. */
    int blocks;
    /* This has a bit for each block that belongs to a neighbour beyond the edge of a grid. */
    uint64_t missing_blocks;
} SideUsage;

typedef struct {
    /* This is NULL if the call has no communicator or window, or one that the watch does not know.
     */
    const Context *context;
    SideUsage sides[SIDES];
} Usage;

enum Topology { NO_TOPOLOGY, GRID_TOPOLOGY, GRAPH_TOPOLOGY, DISTRIBUTED_GRAPH_TOPOLOGY };

/* A collective has no side in use if its communicator is unknown, or if its root is invalid. */
void find_usage(const Call *call, Usage *usage);
enum Topology topology_of(const Context *context);
/* Returns whether the call touches a buffer on this side. Unlike `buffers_of`, it also describes
 * one that is NULL. It is defined in buffers.c. */
bool find_buffer(const Call *call, const Usage *usage, enum Side side, Buffer *buffer);

/* Returns the size of the group that this rank belongs to. */
static inline int local_size_of(const Context *context) {
    return context->is_inter ? context->members.size - context->peers.size : context->peers.size;
}

static inline bool has_block(const SideUsage *side, int block) {
    return block >= 64 || !(side->missing_blocks >> block & 1);
}

/* No variable lies in the first page of memory. */
static inline bool may_be_address(Word address) {
    return (intptr_t)address >= 4096;
}

/* Returns an element of an array of counts or displacements. */
static inline Number element_of(const Call *call, int position, int index) {
    const Signature *signature = call->symbol->signature;
    bool is_wide = call->symbol->has_large_counts ||
                   signature->parameters[position].role == ROLE_WIDE_DISPLACEMENTS;
    Word array = call->args[position];
    return is_wide ? ((const Number *)array)[index] : ((const int *)array)[index];
}

#pragma GCC visibility pop
