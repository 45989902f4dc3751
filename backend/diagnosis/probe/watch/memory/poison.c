/* Talks to AddressSanitizer. It keeps a shadow byte for every 8 bytes of memory, which says how
 * many of their first bytes may be used. So it cannot poison bytes that usable ones follow in the
 * same 8, such as the first int of an array alone. */
#include "poison.h"
#include "../../sanitizers.h"

enum { MAX_POISONED_RUNS = 4096, MAX_POISONED_RUN = 64 << 20 };

static bool has_sanitizer(void) {
    return is_strict && has_address_sanitizer;
}

static Number poisoned_run_count(const Footprint *footprint) {
    Number runs = run_count_of(footprint);
    return runs < MAX_POISONED_RUNS ? runs : MAX_POISONED_RUNS;
}

static Run poisoned_run(const Footprint *footprint, Number index) {
    Run run = run_at(footprint, index);
    run.length = run.length < MAX_POISONED_RUN ? run.length : MAX_POISONED_RUN;
    return run;
}

bool can_poison(const Footprint *footprint) {
    if (!has_sanitizer()) {
        return false;
    }
    for (Number i = 0; i < poisoned_run_count(footprint); i++) {
        Run run = poisoned_run(footprint, i);
        if (first_poisoned((const char *)run.offset, run.length)) {
            return false;
        }
    }
    return true;
}

/* The last run comes first, since a run can be poisoned only once what follows it is. */
void poison(const Footprint *footprint) {
    for (Number i = poisoned_run_count(footprint) - 1; i >= 0; i--) {
        Run run = poisoned_run(footprint, i);
        poison_bytes((const char *)run.offset, run.length);
    }
}

void unpoison(const Footprint *footprint) {
    for (Number i = 0; i < poisoned_run_count(footprint); i++) {
        Run run = poisoned_run(footprint, i);
        unpoison_bytes((const char *)run.offset, run.length);
    }
}

/* Returns the shadow of the footprint's first byte, or 0 if that byte may be used. */
static int shadow_of(const Footprint *footprint) {
    return has_sanitizer() ? shadow_at((const char *)run_at(footprint, 0).offset) : 0;
}

bool is_gone(const Footprint *footprint) {
    int shadow = shadow_of(footprint);
    return shadow == FREED_HEAP || shadow == AFTER_SCOPE || shadow == AFTER_RETURN;
}

bool is_reused(const Footprint *footprint) {
    int shadow = shadow_of(footprint);
    return shadow >= FIRST_STACK_REDZONE && shadow <= LAST_STACK_REDZONE;
}
