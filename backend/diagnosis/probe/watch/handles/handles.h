/* Follows handles through the calls that make, commit and free them, and reports the leaked. */
#pragma once
#include "registry.h"
#pragma GCC visibility push(hidden)

/* The words for one kind of handle. */
typedef struct {
    const char *noun, *with_article, *plural;
    /* The function that frees it. */
    const char *destructor;
} HandleWords;

extern const HandleWords HANDLE_WORDS[HANDLE_KINDS];
/* This is above 0 while MPI frees a handle, and may be running the callbacks of its attributes. */
extern THREAD_LOCAL int frees_under_way;

/* Runs a call through `handler`, and tells the registry what it has done to handles. */
int follow_handles(Call *call, Handler *handler);
/* Returns the site of an earlier call, or NULL in Python, whose line is no longer known. The record
 * must not be locked. */
const CallSite *site_at(Place place);
/* This must be called once, when MPI_Finalize has returned. The record must not be locked. */
void report_leaks(void);

#pragma GCC visibility pop
