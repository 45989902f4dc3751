/* Checks which thread makes a call, against the thread level that MPI has granted. */
#include "../checks/violations.h"
#include "threads.h"
#include <stdio.h>

THREAD_LOCAL bool is_main_thread;
int thread_level;

static int asked_level;
/* These words end a sentence, and say which level the rank has. */
static char level_words[80];
/* A level that is too low is one mistake, however many calls it affects. */
static bool is_level_reported;
static const CallSite *first_region;

static const char ASK_FOR_FUNNELED[] =
    "A program with several threads must begin with MPI_Init_thread, and ask for at least "
    "MPI_THREAD_FUNNELED.";
static const char CALL_FROM_MAIN[] =
    "Below MPI_THREAD_SERIALIZED, only the thread that began MPI may call it. In OpenMP, that "
    "takes \"master\", since any thread may run a \"single\", a section or a task. Or ask "
    "MPI_Init_thread for a higher level.";

void set_thread_level(int asked, int granted) {
    static const char *const NAMES[] = {"SINGLE", "FUNNELED", "SERIALIZED", "MULTIPLE"};
    bool is_known = granted >= THREAD_SINGLE && granted <= THREAD_MULTIPLE;
    is_main_thread = true;
    asked_level = asked;
    thread_level = is_known ? granted : THREAD_MULTIPLE;

    const char *how = "it asked only for";
    if (asked == UNKNOWN) {
        how = "MPI_Init gave it only";
    } else if (asked > thread_level) {
        how = "MPI granted it only";
    }
    snprintf(level_words, sizeof level_words, "%s MPI_THREAD_%s", how, NAMES[thread_level]);
}

void note_parallel_region(const void *caller) {
    static const Function REGION = {.name = "omp parallel"};
    if (!first_region) {
        first_region = site_of(&REGION, caller);
    }
}

static COLD void report_level(const CallSite *site, const char *circumstance, const char *advice) {
    /* MPI may have threads of its own that call its functions. */
    if (is_level_reported || (!site->line && is_mpi_itself(site->key))) {
        return;
    }
    is_level_reported = true;
    report((Mistake){THREAD_MISUSE, site, .advice = advice}, "called %s{here} %s, but %s.",
           site->function->name, circumstance, level_words);
}

void check_thread_level(const CallSite *site) {
    if (thread_level > THREAD_FUNNELED || is_level_reported) {
        return;
    }
    if (!is_main_thread) {
        report_level(site, "from a second thread", CALL_FROM_MAIN);
    } else if (is_in_shared_section()) {
        report_level(site, "in an OpenMP section, which any thread may run", CALL_FROM_MAIN);
    } else if (thread_level == THREAD_SINGLE && is_in_parallel_region()) {
        report_level(site, "inside a parallel region of several threads", ASK_FOR_FUNNELED);
    }
}

COLD void report_overlap(const CallSite *site, const CallSite *other_site) {
    if (is_level_reported) {
        return;
    }
    is_level_reported = true;
    Mistake mistake = {
        THREAD_MISUSE, site, other_site,
        "Only one thread at a time may then be inside MPI. Put the calls in a critical section, or "
        "ask MPI_Init_thread for MPI_THREAD_MULTIPLE."};
    report(mistake, "had two threads inside MPI at once, %s, but %s.",
           name_places(site, other_site).text, level_words);
}

/* Many programs that work well use OpenMP after a plain MPI_Init, and call MPI only outside their
 * parallel regions. Only strict mode objects to those. */
static void check_single_thread(void) {
    bool has_promised = asked_level != UNKNOWN || is_strict;
    if (first_region && thread_level == THREAD_SINGLE && has_promised && !is_level_reported) {
        report((Mistake){THREAD_MISUSE, first_region, .advice = ASK_FOR_FUNNELED},
               "started several OpenMP threads{here}, but %s.", level_words);
    }
}

void check_finalizing_thread(const CallSite *site) {
    /* mpi4py ends MPI by itself, on whichever thread ends Python. */
    if (site->is_in_mpi4py) {
        return;
    }
    Mistake mistake = {THREAD_MISUSE, site,
                       .advice = "The thread that began MPI must end it, at every thread level. "
                                 "Call MPI_Finalize after the other threads have finished."};
    if (!is_main_thread) {
        report(mistake,
               "called MPI_Finalize{here} from another thread than the one that began MPI.");
    } else if (is_in_shared_section()) {
        report(mistake,
               "called MPI_Finalize{here} in an OpenMP section, which any thread may run.");
    } else {
        check_thread_level(site);
        check_single_thread();
    }
}
