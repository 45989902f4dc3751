/* Follows the buffer of the buffered sends. MPI may send a small message without using the buffer,
 * so a program that has too little can pass with one MPI and fail with the next. */
#include "attached_buffer.h"
#include "busy_buffers.h"
#include "violations.h"

#ifdef OPEN_MPI
enum { BSEND_OVERHEAD = 128 };
#else
enum { BSEND_OVERHEAD = 96 };
#endif

static const char ADVICE[] = "MPI_Buffer_attach must provide room for all the buffered messages "
                             "that are under way, and MPI_BSEND_OVERHEAD more for each.";

/* This is NULL while there is no buffer. */
static const CallSite *attacher;
static Number attached_bytes;
/* The room that the messages since then would need, if none of them had left. */
static Number needed_bytes;

int watch_buffer_attach(Call *call) {
    enter(call);
    int error = run(call, FOR_SOMETHING);
    if (!error) {
        attacher = call->site;
        attached_bytes = count_of(call, call->args[1]);
        needed_bytes = 0;
    }
    return leave(call, error);
}

int watch_buffer_detach(Call *call) {
    enter(call);
    int error = run(call, FOR_BUFFERED_SENDS);
    if (!error) {
        attacher = NULL;
    }
    return leave(call, error);
}

/* Returns true if the message fits only once earlier ones have left. Only MPI knows whether they
 * have. */
COLD bool check_buffered_send(const CallSite *site, const Operation *send) {
    Mistake mistake = {INVALID_ARGUMENT, site, attacher, ADVICE};
    const char *name = site->function->name;
    Number needed = send->bytes + BSEND_OVERHEAD;
    needed_bytes += needed;
    /* From version 4.1 of the standard on, a communicator or a session may have a buffer too. */
    static int has_other_buffers = UNKNOWN;
    if (has_other_buffers == UNKNOWN) {
        has_other_buffers = find_variable("PMPI_Comm_attach_buffer") != NULL;
    }
    if (send->kind != SEND || (attacher && needed_bytes <= attached_bytes) ||
        record->header.lost_at || follows_from_another(&mistake)) {
        return false;
    }

    if (!attacher) {
        report(mistake, "made a buffered send in %s{here}, but had attached no buffer.", name);
        return has_other_buffers;
    }
    if (needed > attached_bytes) {
        report(mistake,
               "made a buffered send in %s{here} that needs %ld bytes, but had attached only "
               "%ld{there}.",
               name, (long)needed, (long)attached_bytes);
        return has_other_buffers;
    }
    /* A correct loop comes here for ever, and writing the sentence takes longer than the send. */
    if (!is_examined(site)) {
        return false;
    }
    report(mistake,
           "made a buffered send in %s{here} that needs %ld bytes, but earlier messages had "
           "filled the %ld that it attached{there}.",
           name, (long)needed, (long)attached_bytes);
    return true;
}

void end_buffered_send(const CallSite *site, bool was_suspected, int error) {
    if (was_suspected || error) {
        withdraw(INVALID_ARGUMENT, site);
    }
}
