#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Strict mode calls this just before MPI's own function, with the record unlocked. It marks that
 * the rank uses MPI_ANY_SOURCE. In a trial run it may also put a sender in the place of that. */
void steer_wildcard(Call *call);

#pragma GCC visibility pop
