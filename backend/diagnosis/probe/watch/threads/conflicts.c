/* Finds what two threads must not do at once, even with MPI_THREAD_MULTIPLE. */
#include "../checks/buffers.h"
#include "../checks/violations.h"
#include "../polls.h"
#include "threads.h"
#include <stdio.h>

/* The buffers of a site are compared with those of other threads this many times. */
enum { MAX_BUFFER_CHECKS = 32 };

static COLD void report_conflict(const OpenCall *one, const OpenCall *other, const char *what,
                                 const char *advice) {
    const CallSite *site = one->call->site;
    const CallSite *other_site = other->call->site;
    report((Mistake){THREAD_MISUSE, site, other_site, advice}, "had two threads %s at once, %s.",
           what, name_places(site, other_site).text);
}

TwoPlaces name_places(const CallSite *site, const CallSite *other_site) {
    TwoPlaces places;
    if (site == other_site) {
        snprintf(places.text, sizeof places.text, "both in %s{here}", site->function->name);
    } else {
        snprintf(places.text, sizeof places.text, "in %s{here} and in %s{there}",
                 site->function->name, other_site->function->name);
    }
    return places;
}

typedef struct {
    const Handle *first, *end;
} RequestVariables;

/* MPI_Wait has two arguments, and the others begin with a count. */
static RequestVariables variables_of(const Call *call) {
    enum Completion which = call->symbol->function->arity == 2 ? SINGLE : ALL;
    const Handle *first = requests_in(call->args, which);
    return (RequestVariables){first, first + request_count_in(call->args, which)};
}

/* Handles cannot be compared, since MPI reuses one before the wait that freed it has returned. */
static bool share_requests(const OpenCall *one, const OpenCall *other) {
    if (!one->awaits_requests || !other->awaits_requests) {
        return false;
    }
    RequestVariables ones = variables_of(one->call);
    RequestVariables others = variables_of(other->call);
    return ones.first < others.end && others.first < ones.end;
}

static bool share_written_memory(const Call *one, const Call *other) {
    static int checks[MAX_SITES];
    if (checks[one->site->index] >= MAX_BUFFER_CHECKS &&
        checks[other->site->index] >= MAX_BUFFER_CHECKS) {
        return false;
    }
    checks[one->site->index]++;
    checks[other->site->index]++;

    Buffer ones[MAX_BUFFERS], others[MAX_BUFFERS];
    int one_count = buffers_of(one, ones);
    int other_count = one_count ? buffers_of(other, others) : 0;
    for (const Buffer *left = ones; left < ones + one_count; left++) {
        for (const Buffer *right = others; right < others + other_count; right++) {
            bool overlap = left->start < right->end && right->start < left->end;
            if (overlap && left->is_dense && right->is_dense &&
                (left->is_written || right->is_written)) {
                return true;
            }
        }
    }
    return false;
}

/* The buffers of requests have checks of their own, and a one-sided call may be atomic. */
static bool is_blocking_transfer(const Call *call) {
    return !has_trait(call, NONBLOCKING | NO_MESSAGES | CREATES);
}

bool check_conflict(const OpenCall *one, const OpenCall *other) {
    if (one->collective && one->collective == other->collective) {
        report_conflict(one, other, "call collectives on one communicator",
                        "The ranks may then match these calls in different orders. Let one thread "
                        "make them, or give each thread a communicator of its own.");
    } else if (share_requests(one, other)) {
        report_conflict(one, other, "wait for the same request",
                        "Only one thread may complete a request.");
    } else if (is_blocking_transfer(one->call) && is_blocking_transfer(other->call) &&
               share_written_memory(one->call, other->call)) {
        report_conflict(one, other, "use the same buffer",
                        "While MPI writes to a buffer, no other call may use it. Give each thread "
                        "a buffer of its own.");
    } else {
        return false;
    }
    return true;
}

/* The message that a thread's MPI_Probe has found. The row lasts until that thread's next call. */
typedef struct {
    /* This is NULL in a free row. */
    const CallSite *site;
    Number communicator, peer, tag;
    /* MPI_Iprobe may have looked again, if the rank's number of polls is no longer this. */
    Number polls;
    /* Another thread has found the same message, and has begun to receive it. */
    bool is_taken;
} ProbedMessage;

static ProbedMessage probed[MAX_THREAD_CALLS];
static THREAD_LOCAL ProbedMessage *own_probed;
static THREAD_LOCAL bool is_probing;

static bool would_receive(const Operation *receive, const ProbedMessage *message) {
    return receive && receive->kind == RECEIVE && receive->communicator == message->communicator &&
           (receive->peer == ANY || receive->peer == message->peer) &&
           (receive->tag == ANY || receive->tag == message->tag);
}

static void use_probed_message(const CallSite *site, const Operation *first) {
    ProbedMessage message = *own_probed;
    own_probed->site = NULL;
    own_probed = NULL;
    if (message.polls != record->header.polls || !would_receive(first, &message)) {
        return;
    }

    if (message.is_taken) {
        Mistake mistake = {
            THREAD_MISUSE, message.site, site,
            "MPI_Probe does not reserve the message that it finds. With threads, use "
            "MPI_Mprobe and MPI_Mrecv."};
        report(mistake,
               "found a message with MPI_Probe{here}, but another thread found the same one and "
               "received it first. So %s{there} got another message than the one that was found.",
               site->function->name);
        return;
    }
    for (ProbedMessage *other = probed; other < probed + MAX_THREAD_CALLS; other++) {
        other->is_taken |= other->communicator == message.communicator &&
                           other->peer == message.peer && other->tag == message.tag;
    }
}

bool check_probed_message(const CallSite *site, const Operation *first) {
    if (own_probed) {
        use_probed_message(site, first);
    }
    is_probing = first && first->kind == PROBE && thread_level >= THREAD_SERIALIZED;
    return is_probing;
}

__attribute__((noinline)) void after_thread_call(const Call *call) {
    enum { SOURCE, TAG, COMMUNICATOR, STATUS };

    if (!is_probing) {
        return;
    }
    is_probing = false;
    const Context *context = context_of(call->args[COMMUNICATOR]);
    const Status *status = (const Status *)call->args[STATUS];
    if (!context || status->source < 0 || status->source >= context->peers.size) {
        return;
    }

    for (int i = 0; !own_probed && i < MAX_THREAD_CALLS; i++) {
        if (!probed[i].site) {
            own_probed = &probed[i];
            *own_probed = (ProbedMessage){
                .site = call->site,
                .communicator = context->id,
                .peer = context->peers.ranks[status->source],
                .tag = status->tag,
                .polls = record->header.polls,
            };
        }
    }

    /* The race is between the probe and its receive, so this is where a pause shows it. */
    if (takes_pause(call->site)) {
        unlock();
        let_others_run();
        lock();
    }
}
