/* Chooses the sender for a call that names MPI_ANY_SOURCE, in strict mode's trial runs.
 *
 * MPI may match such a call with any message that has arrived. So the watch waits a little for
 * messages to arrive, and then names the lowest or the highest of their senders in the call. The
 * program could have met that order in any run. */
#include "wildcards.h"
#include "violations.h"
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* Each wait that runs out halves the next one, so a rank loses twice this much in all. */
    FIRST_PATIENCE_NS = 400000000,
    POLL_PAUSE_US = 200,
};

/* The positions of a call's arguments. */
typedef struct {
    const char *function;
    int source, tag, communicator;
    /* The call cannot return before a message has come, so nothing is lost by waiting for one. */
    bool is_blocking;
} Layout;

static const Layout LAYOUTS[] = {
    {"MPI_Recv", 3, 4, 5, true},       {"MPI_Probe", 0, 1, 2, true},
    {"MPI_Mprobe", 0, 1, 2, true},     {"MPI_Irecv", 3, 4, 5, false},
    {"MPI_Iprobe", 0, 1, 2, false},    {"MPI_Improbe", 0, 1, 2, false},
    {"MPI_Sendrecv", 8, 9, 10, false}, {"MPI_Sendrecv_replace", 5, 6, 7, false},
};

typedef struct {
    const Context *context;
    int tag;
} Wildcard;

/* What has arrived for a wildcard. */
typedef struct {
    int senders;
    int lowest, highest;
    /* Some rank has no message waiting, and has not had its turn either. */
    bool may_grow;
} Arrivals;

static int (*probe_for)(int, int, Handle, int *, Status *);
/* These ranks have been chosen since all last had their turn. Nobody waits for their messages. */
static bool had_turn[MAX_RANKS];

static const Layout *layout_of(const Call *call) {
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++) {
        if (strcmp(LAYOUTS[i].function, call->symbol->function->name) == 0) {
            return &LAYOUTS[i];
        }
    }
    return NULL;
}

static bool has_message_from(Wildcard wildcard, int source) {
    int is_there = false;
    Status status;
    probe_for(source, wildcard.tag, wildcard.context->handle, &is_there, &status);
    return is_there;
}

static bool is_this_rank(const Context *context, int source) {
    return !context->is_inter && source == context->rank;
}

static Arrivals arrivals_for(Wildcard wildcard) {
    const Group *peers = &wildcard.context->peers;
    Arrivals arrivals = {0};
    for (int source = 0; source < peers->size; source++) {
        if (has_message_from(wildcard, source)) {
            arrivals.lowest = arrivals.senders ? arrivals.lowest : source;
            arrivals.highest = source;
            arrivals.senders++;
        } else if (!had_turn[peers->ranks[source]] && !is_this_rank(wildcard.context, source)) {
            arrivals.may_grow = true;
        }
    }
    return arrivals;
}

static Arrivals await_arrivals(Wildcard wildcard) {
    static Number patience = FIRST_PATIENCE_NS;
    Number deadline = now() + patience;
    Arrivals arrivals = arrivals_for(wildcard);
    while (arrivals.may_grow || !arrivals.senders) {
        if (now() >= deadline) {
            patience /= 2;
            break;
        }
        usleep(POLL_PAUSE_US);
        arrivals = arrivals_for(wildcard);
    }
    return arrivals;
}

static void end_turn_of(const Context *context, int chosen) {
    const Group *peers = &context->peers;
    had_turn[peers->ranks[chosen]] = true;
    for (int source = 0; source < peers->size; source++) {
        if (!had_turn[peers->ranks[source]] && !is_this_rank(context, source)) {
            return;
        }
    }
    memset(had_turn, 0, world_size * sizeof *had_turn);
}

/* Once a rank has had a choice, each of its wildcards leaves a line in its output. Whatever it
 * prints between those lines is progress, and no result. src/races/outputs.rs looks for them. */
static void note_choice(const Call *call, Arrivals arrivals) {
    static bool has_had_choice;
    if (arrivals.senders > 1) {
        has_had_choice = true;
        lock();
        report((Mistake){.rule = MESSAGE_RACE, .site = call->site},
               "names MPI_ANY_SOURCE in %s{here}, where the messages of %d ranks could match.",
               call->symbol->function->name, arrivals.senders);
        unlock();
    }
    if (has_had_choice) {
        fputs("\n\x1e\n", stdout);
        fflush(stdout);
    }
}

static void choose_sender(Call *call, const Layout *layout, Wildcard wildcard, bool takes_highest) {
    bool is_poll = !layout->is_blocking && layout->source == 0;
    if (is_poll && !has_message_from(wildcard, ANY_SOURCE)) {
        return;
    }
    while (layout->is_blocking && !has_message_from(wildcard, ANY_SOURCE)) {
        sched_yield();
    }

    Arrivals arrivals = await_arrivals(wildcard);
    if (!arrivals.senders) {
        return;
    }
    int chosen = takes_highest ? arrivals.highest : arrivals.lowest;
    call->args[layout->source] = chosen;
    end_turn_of(wildcard.context, chosen);
    note_choice(call, arrivals);
}

COLD void steer_wildcard(Call *call) {
    static bool is_marked;
    const Layout *layout = layout_of(call);
    if (!layout || (int)call->args[layout->source] != ANY_SOURCE) {
        return;
    }
    /* Another thread could take the chosen message, and leave this call waiting for its sender. */
    const Context *context = context_of(call->args[layout->communicator]);
    if (!context || context->peers.size < 2 || record->header.may_use_threads) {
        return;
    }

    if (!is_marked) {
        is_marked = true;
        probe_for = find_real("PMPI_Iprobe", call->caller);
        mark("wildcard", 0);
    }
    const char *order = getenv("SKEP_SENDER_ORDER");
    if (order && probe_for) {
        Wildcard wildcard = {context, (int)call->args[layout->tag]};
        choose_sender(call, layout, wildcard, strcmp(order, "highest") == 0);
    }
}
