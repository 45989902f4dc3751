/* Guards a buffer that MPI may write to, for as long as the program is outside MPI.
 *
 * Over shared memory and TCP, MPI moves a message into a rank's memory only while that rank is in a
 * call, unless the message is large. So the guards are lowered as each call begins, and raised as
 * it ends. A small buffer that has changed in between was changed by the program. In strict mode a
 * raised guard also poisons its buffer, so that the sanitizer stops any access. */
#pragma once
#include "../memory/footprints.h"
#pragma GCC visibility push(hidden)

/* One buffer of an operation that has begun. */
typedef struct {
    Footprint footprint;
    /* The words for the buffer, and the call that has handed it to MPI. */
    const char *name;
    const CallSite *site;
    bool is_written, is_guarded;
    /* Its guard has found that the program changed it, or that it no longer exists. */
    bool was_changed, is_gone;
} UsedBuffer;

/* The record must be locked for these two, and the buffer must stay where it is between them. */
void guard(UsedBuffer *buffer);
void unguard(UsedBuffer *buffer);

/* This is true if there is a guard, and throughout in strict mode. There, a guard must know of the
 * calls that other threads had begun before it existed. */
extern bool has_guards;

/* The record must not be locked for the rest. */
void lower_guards(void);
void raise_guards(bool has_lowered);

enum Guarding { NESTED_CALL, UNGUARDED_CALL, GUARDED_CALL };

static inline enum Guarding begin_guarded_call(void) {
    if (__builtin_expect(!has_guards || depth, true)) {
        return depth ? NESTED_CALL : UNGUARDED_CALL;
    }
    lower_guards();
    return GUARDED_CALL;
}

static inline void end_guarded_call(const enum Guarding *guarding) {
    if (*guarding == GUARDED_CALL || (has_guards && *guarding == UNGUARDED_CALL)) {
        raise_guards(*guarding == GUARDED_CALL);
    }
}

#pragma GCC visibility pop
