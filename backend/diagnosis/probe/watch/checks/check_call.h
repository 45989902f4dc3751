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

enum { SEND_ARITY = 6 };

/* Returns whether the call has the same arguments as the last that was checked. */
static inline bool is_checked_already(const Call *call, const CheckedCall *checked) {
    Word difference =
        checked->generation ^ atomic_load_explicit(&check_generation, memory_order_relaxed);
    int remaining = call->symbol->function->arity;
    for (; remaining > SEND_ARITY; remaining--) {
        difference |= checked->args[remaining - 1] ^ call->args[remaining - 1];
    }

    /* A send or a receive takes this way. A loop would be a tenth of all that the watch costs it.
     */
    if (__builtin_expect(remaining == SEND_ARITY, true)) {
#pragma GCC unroll 6
        for (int i = 0; i < SEND_ARITY; i++) {
            difference |= checked->args[i] ^ call->args[i];
        }
        return difference == 0;
    }
    for (int i = 0; i < remaining; i++) {
        difference |= checked->args[i] ^ call->args[i];
    }
    return difference == 0;
}

/* Checks a call, and then runs it through its handler. The call needs a site only if it has
 * buffers. The record must not be locked. */
int check_call(Call *call, CheckedCall *checked);

#pragma GCC visibility pop
