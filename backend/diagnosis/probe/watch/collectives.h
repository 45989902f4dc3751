/* What the handlers of the collectives share. The record is locked from `enter_collective` to
 * `finish_collective`. */
#pragma once
#include "watch.h"
#pragma GCC visibility push(hidden)

typedef struct {
    Call *call;
    const Word *args;
    Context *context;
    Step step;
    /* The position of the call's reduction among MPI's own, counted from 1. It is 0 if there is
     * none. */
    int reduction;
    Number bytes;
} Collective;

/* Enters the call, and returns whether its other arguments are to be read. */
bool enter_collective(Collective *collective, Call *call);
bool enter_collective_on(Collective *collective, Call *call, Word communicator);
/* Runs the call, and leaves it. */
int finish_collective(Collective *collective);

Block block_of(const Collective *collective, Word count, Word type);
/* Returns the block that `args` describes by a buffer, a count and a type. */
Block block_at(const Collective *collective, const Word *args);
/* Counts bytes that go from this rank to one member. */
void send_to(Collective *collective, int member, Number bytes);
/* Returns whether the root is this rank. */
bool set_root(Collective *collective, Word root);
void set_reduction(Collective *collective, Word count, Word type, Word operation);

/* own_reductions.c */
void name_own_reduction(Step *step, Handle operation);

/* shared_arguments.c */
/* Call this for a collective in which either all members pass MPI_IN_PLACE, or none does. */
void note_in_place(Collective *collective);

/* collective_log.c */
void log_step(Collective *collective);
/* Publishes a block that goes to a member or comes from one, before the step is logged. */
void log_pair(const Collective *collective, enum Kind direction, int member, Block block);

#pragma GCC visibility pop
