/* Measures for how long a rank was ready to run, but had no processor. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* A job may be stopped before MPI_Finalize, so the first call after this time measures too. */
extern Number next_starvation_reading;

/* Call this at the end of MPI_Init, from the thread that called that. */
void begin_starvation(void);
/* Publishes the wait of the thread that has waited for longest. The record must be locked. */
void measure_starvation(Number time);

#pragma GCC visibility pop
