/* Samples where a rank's threads compute, from MPI_Init to MPI_Finalize.
 *
 * Each thread has a timer on its own processor clock, which sends it a signal (timers.c and
 * signals.c). The handler finds the user's line (attribution.c and python_lines.c), and adds to its
 * row in the record (samples.c). A blocked thread gets no signal, so calls on files are timed
 * instead (files.c). */
#pragma once
#include "../watch.h"
#include <pthread.h>
#pragma GCC visibility push(hidden)

/* This is called as MPI_Init begins. */
void note_init_call(void);
void begin_sampling(void);
void end_sampling(void);

typedef int ThreadCreator(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* Does what `create` does, and has the new thread sampled unless it is MPI's own. */
int create_sampled_thread(ThreadCreator *create, pthread_t *thread,
                          const pthread_attr_t *attributes, void *(*routine)(void *),
                          void *argument);

#pragma GCC visibility pop
