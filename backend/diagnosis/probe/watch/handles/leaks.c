/* Reports the handles that the program never freed. */
#include "../checks/violations.h"
#include "handles.h"
#include <stdio.h>
#include <string.h>

/* A program may well keep a datatype for each of the 26 neighbours in a cube, or two for each rank,
 * until it ends. It keeps even more persistent requests. */
enum { MANY_HANDLES = 32, MANY_REQUESTS = 256, HANDLES_PER_RANK = 2, MANY_OVERWRITTEN = 2 };

/* The watch does not see each use of a request, so it cannot tell that one is no longer used. */
static bool is_overwritten(const Leak *leak) {
    return leak->kind != REQUEST_HANDLE && leak->overwritten >= MANY_OVERWRITTEN;
}

static bool is_from_a_loop(const Leak *leak) {
    Number many = leak->kind == REQUEST_HANDLE ? MANY_REQUESTS : MANY_HANDLES;
    return is_overwritten(leak) ||
           (leak->handles > many && leak->handles > HANDLES_PER_RANK * world_size);
}

static void report_leak(const Leak *leak, const CallSite *site) {
    const HandleWords *words = &HANDLE_WORDS[leak->kind];
    const char *maker = leak->place.function->name;
    char advice[MAX_SENTENCE];
    snprintf(advice, sizeof advice, "%sCall %s once you no longer need %s.",
             is_overwritten(leak) ? "Each call overwrote the handle of the one before. " : "",
             words->destructor, leak->references == 1 ? "it" : "one");

    Mistake mistake = {.rule = LEAKED_HANDLE, .site = site, .advice = advice};
    lock();
    if (leak->references == 1) {
        report(mistake, "never freed the %s that it got from %s{here}.", words->noun, maker);
    } else {
        report(mistake, "never freed %ld %s that it got from %s{here}.", leak->references,
               words->plural, maker);
    }
    unlock();
}

void report_leaks(void) {
    const Leak *leaks;
    int count = find_leaks(&leaks);
    for (int i = 0; i < count; i++) {
        const Leak *leak = &leaks[i];
        if (leak->references == 0 || !(is_strict || is_from_a_loop(leak))) {
            continue;
        }
        /* The leaks of an installed library would crowd out those of the program. */
        const CallSite *site = is_installed_code(leak->place.caller) ? NULL : site_at(leak->place);
        if (site) {
            report_leak(leak, site);
        }
    }
}
