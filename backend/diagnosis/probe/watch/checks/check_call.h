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

/* Returns whether the call has the same arguments as the last that was checked. */
static inline bool is_checked_already(const Call *call, const CheckedCall *checked) {
    Word difference =
        checked->generation ^ atomic_load_explicit(&check_generation, memory_order_relaxed);
    for (int i = call->symbol->function->arity - 1; i >= 0; i--) {
        difference |= checked->args[i] ^ call->args[i];
    }
    return difference == 0;
}

/* Checks a call, and then runs it through its handler. The call needs a site only if it has
 * buffers. The record must not be locked. */
int check_call(Call *call, CheckedCall *checked);

#pragma GCC visibility pop
