/* Follows sends, receives and probes. */
#include "checks/attached_buffer.h"
#include "checks/wildcards.h"
#include "watch.h"

Number next_sequence(void) {
    static Number sequence;
    return ++sequence;
}

typedef struct {
    Word count, type, peer, tag, communicator;
} Message;

/* Fills in `transfer`. A message to or from MPI_PROC_NULL is LOCAL, and so is one that the watch
 * cannot follow. */
static inline void describe(Transfer *transfer, const Call *call, enum Kind kind, Message message) {
    int peer = message.peer;
    int tag = message.tag;
    const Context *context = context_of(message.communicator);
    bool is_any = kind != SEND && peer == ANY_SOURCE;
    bool is_known = context && (is_any || (peer >= 0 && peer < context->peers.size));
    if (peer == PROC_NULL || !is_known) {
        if (peer == PROC_NULL) {
            call->site->published->special_peers |= kind == SEND ? NULL_DESTINATION : NULL_SOURCE;
        } else {
            lose_track(call);
        }
        *transfer = (Transfer){.operation = {.kind = LOCAL, .site = call->site->index},
                               .site = call->site->published};
        return;
    }

    transfer->type = type_of(message.type);
    if (is_any) {
        call->site->published->special_peers |= WILDCARD_SOURCE;
    }
    transfer->peers = context->peers;
    transfer->site = call->site->published;
    transfer->posted_at = call->began;
    transfer->operation = (Operation){
        .kind = kind,
        .is_synchronous =
            kind != SEND || has_trait(call, SYNCHRONOUS) || call->real == call->symbol->synchronous,
        .sequence = next_sequence(),
        .site = call->site->index,
        .communicator = context->id,
        .peer = is_any ? ANY : context->peers.ranks[peer],
        .tag = tag == ANY_TAG ? ANY : tag,
        .bytes = count_of(call, message.count) * transfer->type.size,
        .datatype_row = transfer->type.row,
    };
}

/* Most sends and receives have these five arguments after their buffer. */
static inline Message usual_message(const Word *args) {
    return (Message){args[1], args[2], args[3], args[4], args[5]};
}

static inline void post(Transfer *transfer) {
    if (transfer->operation.kind == SEND) {
        count_sent(transfer);
    }
    copy_operation(next_blocking_operation(), &transfer->operation);
}

static COLD int run_buffered(Call *call, Transfer *transfer) {
    bool is_suspect = check_buffered_send(call->site, &transfer->operation);
    int error;
    if (has_trait(call, NONBLOCKING)) {
        error = run_nonblocking(call, transfer);
    } else {
        post(transfer);
        error = run(call, FOR_SOMETHING);
    }
    end_buffered_send(call->site, is_suspect, error);
    return error;
}

HOT int watch_send(Call *call) {
    Transfer transfer;
    enter(call);
    describe(&transfer, call, SEND, usual_message(call->args));
    if (has_trait(call, BUFFERED) && !has_trait(call, PERSISTENT)) {
        return leave(call, run_buffered(call, &transfer));
    }
    if (has_trait(call, NONBLOCKING)) {
        return leave(call, run_nonblocking(call, &transfer));
    }
    post(&transfer);
    return leave(call, run(call, FOR_ALL));
}

/* Counts a message that a matching probe has taken, and keeps it until it is received. */
static COLD void count_matched(Call *call, const Transfer *transfer, const Status *status) {
    Operation message = transfer->operation;
    if (status->source < 0 || status->source >= transfer->peers.size) {
        return;
    }
    message.ordinal = count_received(transfer, status);
    message.peer = transfer->peers.ranks[status->source];
    message.tag = status->tag;
    message.bytes = bytes_of(status);
    add_matched_message(call, &message);
}

/* Runs a blocking call whose last argument is its status. */
static inline int run_receiving(Call *call, Transfer *transfer) {
    Status spare;
    const Status *status = status_in(last_argument(call), &spare);
    post(transfer);
    int error = run(call, FOR_ALL);
    if (error || transfer->operation.kind != RECEIVE) {
        return error;
    }
    if (has_trait(call, MATCHING)) {
        count_matched(call, transfer, status);
    } else {
        count_received(transfer, status);
    }
    return 0;
}

/* The sender is chosen before the receive is published. A wait for several requests could otherwise
 * seem able to take any other rank's message, and no deadlock would be proven. */
static COLD void steer_nonblocking_receive(Call *call) {
    unlock();
    steer_wildcard(call);
    lock();
}

HOT int watch_receive(Call *call) {
    Transfer transfer;
    enter(call);
    if (is_strict && has_trait(call, NONBLOCKING)) {
        steer_nonblocking_receive(call);
    }
    describe(&transfer, call, RECEIVE, usual_message(call->args));
    if (has_trait(call, NONBLOCKING)) {
        return leave(call, run_nonblocking(call, &transfer));
    }
    return leave(call, run_receiving(call, &transfer));
}

/* In strict mode, this stands in for MPI_Sendrecv. */
int exchange_synchronously(Word out, Word out_count, Word out_type, Word to, Word out_tag, Word in,
                           Word in_count, Word in_type, Word from, Word in_tag, Word communicator,
                           Word status, Word unused) {
    (void)unused;
    Handle send;
    int error = mpi.Issend(out, out_count, out_type, to, out_tag, communicator, &send);
    if (!error) {
        error = mpi.Recv(in, in_count, in_type, from, in_tag, communicator, status);
    }
    if (!error) {
        error = mpi.Wait(&send, IGNORED_STATUS);
    }
    return error;
}

/* MPI_Sendrecv has a count and a type for each way, and MPI_Sendrecv_replace one for both. */
static inline void describe_exchange(Transfer *out, Transfer *in, Call *call) {
    const Word *args = call->args;
    const Word *incoming = call->symbol->function->arity == 12 ? args + 5 : args;
    /* Both end in the source, its tag, the communicator, and a status or a request. */
    const Word *end = last_argument(call);
    Word communicator = end[-1];

    describe(out, call, SEND,
             (Message){.count = args[1],
                       .type = args[2],
                       .peer = args[3],
                       .tag = args[4],
                       .communicator = communicator});
    describe(in, call, RECEIVE,
             (Message){.count = incoming[1],
                       .type = incoming[2],
                       .peer = end[-3],
                       .tag = end[-2],
                       .communicator = communicator});
}

HOT int watch_exchange(Call *call) {
    Transfer out, in;
    enter(call);
    describe_exchange(&out, &in, call);
    post(&out);
    return leave(call, run_receiving(call, &in));
}

/* The request of MPI_Isendrecv stands for its receive, and the send is only counted. MPICH leaves
 * that request's status empty, so nobody learns which message a wildcard has matched. */
int watch_nonblocking_exchange(Call *call) {
    Transfer out, in;
    enter(call);
    describe_exchange(&out, &in, call);
    bool is_receiving = in.operation.kind == RECEIVE;
    if (is_receiving && (in.operation.peer == ANY || in.operation.tag == ANY)) {
        lose_track(call);
    }
    if (is_receiving && out.operation.kind == SEND) {
        count_sent(&out);
    }
    return leave(call, run_nonblocking(call, is_receiving ? &in : &out));
}

static void describe_probe(Transfer *transfer, const Call *call) {
    const Word *args = call->args;
    Message message = {.peer = args[0], .tag = args[1], .communicator = args[2]};
    describe(transfer, call, has_trait(call, MATCHING) ? RECEIVE : PROBE, message);
    transfer->operation.bytes = UNKNOWN;
}

int watch_probe(Call *call) {
    Transfer transfer;
    enter(call);
    describe_probe(&transfer, call);
    return leave(call, run_receiving(call, &transfer));
}

HOT int watch_polling_probe(Call *call) {
    Status spare;
    const Status *status = status_in(last_argument(call), &spare);
    if (is_strict) {
        steer_wildcard(call);
    }
    int error = run_poll(call);
    /* MPI_Iprobe can find the same message for ever, which is no progress. */
    if (error || !has_trait(call, MATCHING) || !*(int *)call->args[3]) {
        return error;
    }
    Transfer transfer;
    call->began = 0;
    enter_found();
    describe_probe(&transfer, call);
    if (transfer.operation.kind == RECEIVE) {
        count_matched(call, &transfer, status);
    }
    unlock();
    return 0;
}
