/* What the probe's files share. None of it is exported. */
#pragma once
#include <stdint.h>
#pragma GCC visibility push(hidden)

void mark(const char *what, int code);
/* What `name` would be without us. */
void *behind(const char *name, const void *caller);

/* Marks where the calling thread is. If that would hang, it exits with `code`. */
void mark_stack(int code);
/* To be called again after a library may have installed handlers of its own. */
void catch_crashes(void);

/* Either the folder "watch" or unwatched.c has these. */
void watch_before_init(void);
void watch_after_init(const void *caller, int status);
int watch_finalize(int (*real)(void), const void *caller);

#pragma GCC visibility pop
