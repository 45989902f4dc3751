/* Talks to AddressSanitizer. It keeps a shadow byte for every 8 bytes of memory, which says how
 * many of their first bytes may be used. So it cannot poison bytes that usable ones follow in the
 * same 8, such as the first int of an array alone. */
#include "poison.h"
#include <dlfcn.h>

enum { MAX_POISONED_RUNS = 4096, MAX_POISONED_RUN = 64 << 20 };

/* These values of a shadow byte are those in the legend of the sanitizer's reports. */
enum {
    FIRST_STACK_REDZONE = 0xf1,
    LAST_STACK_REDZONE = 0xf3,
    AFTER_RETURN = 0xf5,
    AFTER_SCOPE = 0xf8,
    FREED = 0xfd,
};

static struct {
    void (*poison_memory_region)(Word, size_t);
    void (*unpoison_memory_region)(Word, size_t);
    Word (*region_is_poisoned)(Word, size_t);
    void (*get_shadow_mapping)(size_t *, size_t *);
    size_t scale, offset;
} asan;

static bool has_sanitizer(void) {
    static bool has_looked;
    if (!has_looked) {
        has_looked = true;
#define FIND(name) (asan.name = dlsym(RTLD_DEFAULT, "__asan_" #name))
        if (is_strict && FIND(poison_memory_region) && FIND(unpoison_memory_region) &&
            FIND(region_is_poisoned) && FIND(get_shadow_mapping)) {
            asan.get_shadow_mapping(&asan.scale, &asan.offset);
        }
    }
    return asan.scale != 0;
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
        if (asan.region_is_poisoned(run.offset, run.length)) {
            return false;
        }
    }
    return true;
}

/* The last run comes first, since a run can be poisoned only once what follows it is. */
void poison(const Footprint *footprint) {
    for (Number i = poisoned_run_count(footprint) - 1; i >= 0; i--) {
        Run run = poisoned_run(footprint, i);
        asan.poison_memory_region(run.offset, run.length);
    }
}

void unpoison(const Footprint *footprint) {
    for (Number i = 0; i < poisoned_run_count(footprint); i++) {
        Run run = poisoned_run(footprint, i);
        asan.unpoison_memory_region(run.offset, run.length);
    }
}

/* Returns the shadow of the footprint's first byte, or 0 if that byte may be used. */
static int shadow_of(const Footprint *footprint) {
    Word address = run_at(footprint, 0).offset;
    if (!has_sanitizer() || !asan.region_is_poisoned(address, 1)) {
        return 0;
    }
    return *(const unsigned char *)((address >> asan.scale) + asan.offset);
}

bool is_gone(const Footprint *footprint) {
    int shadow = shadow_of(footprint);
    return shadow == FREED || shadow == AFTER_SCOPE || shadow == AFTER_RETURN;
}

bool is_reused(const Footprint *footprint) {
    int shadow = shadow_of(footprint);
    return shadow >= FIRST_STACK_REDZONE && shadow <= LAST_STACK_REDZONE;
}
