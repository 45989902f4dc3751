/* Follows a message from the MPI_Mprobe that takes it to the MPI_Mrecv that gives it a type. */
#include "checks/datatypes.h"
#include "checks/violations.h"
#include "requests.h"

enum { MAX_MATCHED = 256 };

typedef struct {
    Handle handle;
    const CallSite *site;
    /* This has the message's own sender, tag, ordinal and size. */
    Operation operation;
} MatchedMessage;

static MatchedMessage matched[MAX_MATCHED];
static int matched_count;

COLD void add_matched_message(Call *probe, const Operation *message) {
    if (matched_count < MAX_MATCHED) {
        Handle handle = *(const Handle *)last_argument(probe)[-1];
        matched[matched_count++] = (MatchedMessage){handle, probe->site, *message};
    }
}

/* Removes the message that a receive names from the table. Returns false if it is not there. */
static bool take_message(const Call *call, MatchedMessage *message) {
    const Handle *handle = (const Handle *)call->args[3];
    for (int i = matched_count - 1; handle && i >= 0; i--) {
        if (matched[i].handle == *handle) {
            *message = matched[i];
            matched[i] = matched[--matched_count];
            return true;
        }
    }
    return false;
}

static COLD void report_no_room(const Call *call, const MatchedMessage *message) {
    Mistake mistake = {INVALID_ARGUMENT, call->site, message->site,
                       "MPI_Get_count gives the count that a probed message needs."};
    Number size = type_of(call->args[2]).size;
    report(mistake,
           "had room for only %ld of %s in %s{here}, but the message from %s{there} needs %ld.",
           (long)count_of(call, call->args[1]), type_name(call->args[2]).text,
           call->symbol->function->name, message->site->function->name,
           (long)((message->operation.bytes + size - 1) / size));
}

int watch_matched_receive(Call *call) {
    enter(call);
    MatchedMessage message;
    bool lacks_room = false;
    if (take_message(call, &message)) {
        Type type = type_of(call->args[2]);
        Number count = count_of(call, call->args[1]);
        give_type(&message.operation, call->site, type);
        lacks_room = type.size > 0 && count >= 0 && count * type.size < message.operation.bytes;
    }
    if (lacks_room) {
        report_no_room(call, &message);
    }

    int error;
    if (has_trait(call, NONBLOCKING)) {
        error = run_other_nonblocking(call);
    } else {
        error = run(call, FOR_SOMETHING);
    }
    /* The program has asked for errors to be returned, and may deal with this one. */
    if (lacks_room && error) {
        withdraw(INVALID_ARGUMENT, call->site);
    }
    return leave(call, error);
}

void check_matched_messages(void) {
    for (int i = 0; i < matched_count && !record->header.lost_at; i++) {
        const MatchedMessage *message = &matched[i];
        Mistake mistake = {UNRECEIVED_MESSAGE, message->site, NULL,
                           "Only MPI_Mrecv or MPI_Imrecv can receive a message that was taken."};
        report(mistake,
               "took a message from rank %ld (tag %ld) with %s{here}, but never received it.",
               (long)message->operation.peer, (long)message->operation.tag,
               message->site->function->name);
    }
}
