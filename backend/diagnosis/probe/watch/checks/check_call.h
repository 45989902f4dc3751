/* This is where the checks of a single call's arguments begin. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* What was checked in an earlier generation must be checked again. */
extern _Atomic Number check_generation;

/* This must be called when equal arguments may have changed their meaning, as when a handle has
 * been freed. */
static inline void forget_checked_calls(void) {
    check_generation++;
}

/* Returns whether the call has the same arguments as the last that was checked at its site. */
static inline bool is_checked_already(const Call *call) {
    const CallSite *site = call->site;
    Word difference =
        site->checked_generation ^ atomic_load_explicit(&check_generation, memory_order_relaxed);
    for (int i = call->symbol->function->arity - 1; i >= 0; i--) {
        difference |= site->checked_args[i] ^ call->args[i];
    }
    return difference == 0;
}

/* Checks a call before MPI gets it. The record must not be locked. */
void check_call(Call *call);

#pragma GCC visibility pop
