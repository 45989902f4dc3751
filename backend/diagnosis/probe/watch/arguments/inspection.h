/* Inspects the arguments of one call, before MPI gets them. The record must be locked. */
#pragma once
#include "../handles/handles.h"
#include "usage.h"
#pragma GCC visibility push(hidden)

/* Every MPI allows the tags up to this one. */
enum { LARGEST_PORTABLE_TAG = 32767 };

enum Verdict {
    SOUND,
    /* The argument may be valid after all, or so many programs count on MPI letting it pass that it
     * is a mistake only if the rank fails in the call. */
    DOUBTFUL,
    INVALID,
};

struct Inspection {
    const Call *call;
    const Word *args;
    Usage usage;
    /* The rest describes the first argument that got the worst verdict. */
    enum Verdict verdict;
    /* MPI returns the error although the program has not asked for that, and does not look. */
    bool is_ignored_error;
    /* This is an earlier call that the message refers to as {there}. */
    Place other_place;
    const char *advice;
    char message[MAX_SENTENCE];
};

/* A few words, returned by value. */
typedef struct {
    char text[96];
} Words;

void inspect(Inspection *inspection, const Call *call);

/* Gives a verdict, unless there is one as bad already. The message is a sentence as `report` takes
 * it. `advice` may be NULL. Returns whether the verdict was taken. */
bool flag_call(Inspection *inspection, enum Verdict verdict, const char *advice,
               const char *message, ...) __attribute__((format(printf, 4, 5)));
/* Does the same with a message that follows the words "called MPI_Send at ring.c:9 with". */
bool flag_argument(Inspection *inspection, enum Verdict verdict, const char *advice,
                   const char *message, ...) __attribute__((format(printf, 4, 5)));

/* Returns words such as "the ranks are 0 to 3", or "the ranks of the group are 0 to 3". */
Words valid_ranks(int size, const char *owner);
Words valid_peers(const Inspection *inspection);
/* Returns the value of an argument that is a count or a length. */
Number number_at(const Inspection *inspection, int position);
/* Returns whether an argument may be read through, and flags it if not. */
bool check_pointer(Inspection *inspection, int position);

static inline const Parameter *parameter_at(const Inspection *inspection, int position) {
    return &inspection->call->symbol->signature->parameters[position];
}

static inline const char *name_at(const Inspection *inspection, int position) {
    return parameter_at(inspection, position)->name;
}

/* data_checks.c */
void check_side(Inspection *inspection, enum Side side);
void check_peer(Inspection *inspection, int position);
void check_tag(Inspection *inspection, int position);
void check_root(Inspection *inspection, int position);
void check_member(Inspection *inspection, int position);

/* handle_checks.c */
/* `index` is ABSENT unless the argument is an array. `worst` limits the verdict. */
HandleFacts check_handle(Inspection *inspection, int position, int index, enum Verdict worst);
void check_committed(Inspection *inspection, int position, int index, enum Verdict worst);
void check_freed_handle(Inspection *inspection, int position);
void check_supply(Inspection *inspection, int position);

/* reduction_checks.c */
void check_reduction(Inspection *inspection, int position);

#pragma GCC visibility pop
