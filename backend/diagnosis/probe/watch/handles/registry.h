/* The registry knows the handles that the program has made and freed, and where it did so.
 *
 * It has a lock of its own, since a callback may free a handle while MPI holds one of its locks. */
#pragma once
#include "predefined.h"
#pragma GCC visibility push(hidden)

/* A call's place. Most never need a row among the record's sites, which are few. */
typedef struct {
    const Function *function;
    const void *caller;
} Place;

enum HandleState {
    UNKNOWN_HANDLE,
    LIVE_HANDLE,
    /* MPI has handed it out, but the program may hold references that were not counted. */
    BORROWED_HANDLE,
    FREED_HANDLE,
};

typedef struct {
    enum HandleState state;
    enum HandleKind kind;
    bool is_committed;
    /* This is NULL for a handle of the program's own. */
    const Predefined *predefined;
    /* This is where the handle was made or, once it is freed, where that happened. */
    Place place;
} HandleFacts;

/* The handles that one place has made, and that are not freed. */
typedef struct {
    Place place;
    enum HandleKind kind;
    /* MPI may return the same group many times, and each time it must be freed. */
    Number references, handles;
    /* These were replaced in their variable by the place's next handle, and never used again. */
    Number overwritten;
} Leak;

void add_predefined(Word handle, const Predefined *predefined);
/* `variable` is the address at which the program keeps the handle. */
void add_handle(Word handle, enum HandleKind kind, Place place, Word variable);
void add_borrowed(Word handle, enum HandleKind kind);
void commit_handle(Word handle);
void release_handle(Word handle, enum HandleKind kind, Place place, Word variable);

/* Returns what is known of a handle that the program is using. */
HandleFacts use_handle(Word handle);
/* Returns the number of references that a place has made, and that are not freed. */
Number references_from(Place place);
/* Returns the number of places that have made handles, and points `leaks` to a row for each. */
int find_leaks(const Leak **leaks);

/* MPICH's files are pointers, unlike its other handles. */
static inline Word handle_in(enum HandleKind kind, Word argument) {
    return kind == FILE_HANDLE ? argument : (Handle)argument;
}

static inline Word handle_at(enum HandleKind kind, Word address) {
    return kind == FILE_HANDLE ? *(const Word *)address : *(const Handle *)address;
}

#pragma GCC visibility pop
