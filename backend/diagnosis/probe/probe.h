/* The declarations that the probe's files share. None of them is exported. */
#pragma once
#include <stdint.h>
#pragma GCC visibility push(hidden)

/* Appends the line "WHAT CODE" to the rank's file of marks. */
void mark(const char *what, int code);
/* Returns the definition of `name` that `caller` would have got without the probe. */
void *find_real(const char *name, const void *caller);

/* Returns false in a process that the rank has started, whose end is not the rank's. */
int is_the_rank(void);
/* Marks where the calling thread is. If that would hang, it exits with `code`. */
void mark_stack(int code);
/* Installs the crash handler. It must be called again after a library may have installed handlers
 * of its own. */
void catch_crashes(void);
/* This is true while SIGSEGV goes to that handler, and not to one of the program's. */
extern int catches_faults;

/* These are defined either in the folder "watch" or in unwatched.c. */
void watch_before_init(void);
/* `asked_level` is the thread level that the program asked for, or -1 after a plain MPI_Init. */
void watch_after_init(const void *caller, int asked_level, int status);
int watch_finalize(int (*real)(void), const void *caller);
/* Lets the watcher read the variables of a rank that is about to end, and returns the milliseconds
 * that this has taken. `context` is that of a signal, or NULL. */
int watch_failure(const void *context);
/* This does not return if the watch itself has caused the fault, by reading the program's memory.
 */
void watch_on_fault(void);
/* This runs when AddressSanitizer is about to stop the rank. */
void watch_on_bad_access(void);
/* The sampler gives up its signal if the program wants it, and its handler passes for the default.
 */
void before_handler_change(int signal_number);
int is_sampling_handler(const void *handler);
/* These time a call that may use a regular file. The second takes what the first has returned. */
int64_t begin_file_call(void);
void end_file_call(int64_t began, int file);

#pragma GCC visibility pop
