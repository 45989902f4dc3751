/* Sends, receives and probes. */
#include "watch.h"

Number next_sequence(void) {
    static Number sequence;
    return ++sequence;
}

typedef struct {
    Word count, type, peer, tag, communicator;
} Message;

static inline void describe(Transfer *transfer, const Call *call, enum Kind kind, Message message) {
    int peer = message.peer, tag = message.tag;
    const Context *context = context_of(message.communicator);
    bool is_any = kind != SEND && peer == ANY_SOURCE;
    if (peer == PROC_NULL || !context || (!is_any && (peer < 0 || peer >= context->peers.size))) {
        if (peer != PROC_NULL)
            lose_track(call);
        *transfer = (Transfer){.shown = {.kind = LOCAL, .site = call->place->index}, .site = call->place->shown};
        return;
    }
    transfer->type = type_of(message.type);
    transfer->peers = context->peers;
    transfer->site = call->place->shown;
    transfer->shown = (Operation){
        .kind = kind,
        .is_synchronous = kind != SEND || has(call, SYNCHRONOUS) || call->real == call->symbol->synchronous,
        .sequence = next_sequence(),
        .site = call->place->index,
        .communicator = context->id,
        .peer = is_any ? ANY : context->peers.ranks[peer],
        .tag = tag == ANY_TAG ? ANY : tag,
        .bytes = count_of(call, message.count) * transfer->type.size,
    };
}

static inline Message usual_message(const Word *args) { return (Message){args[1], args[2], args[3], args[4], args[5]}; }

static inline void post(Transfer *transfer) {
    if (transfer->shown.kind == SEND)
        count_sent(transfer);
    copy_operation(own_operation(), &transfer->shown);
}

HOT int watch_send(Call *call) {
    Transfer transfer;
    enter(call);
    describe(&transfer, call, SEND, usual_message(call->args));
    if (has(call, NONBLOCKING))
        return leave(call, run_nonblocking(call, &transfer));
    post(&transfer);
    return leave(call, run(call, has(call, BUFFERED) ? FOR_SOMETHING : FOR_ALL));
}

/* The call's last argument is its status. */
static inline int run_receiving(Call *call, Transfer *transfer) {
    Status spare;
    const Status *status = status_in(last_argument(call), &spare);
    post(transfer);
    int error = run(call, FOR_ALL);
    if (!error && transfer->shown.kind == RECEIVE)
        count_received(transfer, status);
    return error;
}

HOT int watch_receive(Call *call) {
    Transfer transfer;
    enter(call);
    describe(&transfer, call, RECEIVE, usual_message(call->args));
    return leave(call, has(call, NONBLOCKING) ? run_nonblocking(call, &transfer) : run_receiving(call, &transfer));
}

/* MPI_Sendrecv, for strict mode. */
int exchange_synchronously(Word out, Word out_count, Word out_type, Word to, Word out_tag, Word in, Word in_count,
                           Word in_type, Word from, Word in_tag, Word communicator, Word status, Word unused) {
    (void)unused;
    Handle send;
    int error = mpi.Issend(out, out_count, out_type, to, out_tag, communicator, &send);
    error = error ? error : mpi.Recv(in, in_count, in_type, from, in_tag, communicator, status);
    return error ? error : mpi.Wait(&send, IGNORED_STATUS);
}

/* MPI_Sendrecv has a count and a type for each way, and MPI_Sendrecv_replace one for both. */
HOT int watch_exchange(Call *call) {
    const Word *args = call->args, *end = last_argument(call);
    const Word *incoming = call->symbol->function->arity == 12 ? args + 5 : args;
    Transfer out, in;
    enter(call);
    describe(&out, call, SEND, (Message){args[1], args[2], args[3], args[4], end[-1]});
    describe(&in, call, RECEIVE, (Message){incoming[1], incoming[2], end[-3], end[-2], end[-1]});
    post(&out);
    return leave(call, run_receiving(call, &in));
}

static void describe_probe(Transfer *transfer, const Call *call) {
    const Word *args = call->args;
    describe(transfer, call, has(call, MATCHING) ? RECEIVE : PROBE, (Message){0, 0, args[0], args[1], args[2]});
    transfer->shown.bytes = UNKNOWN;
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
    int error = run_poll(call);
    /* MPI_Iprobe can find the same message for ever, which is no progress. */
    if (error || !has(call, MATCHING) || !*(int *)call->args[3])
        return error;
    Transfer transfer;
    enter_found();
    describe_probe(&transfer, call);
    if (transfer.shown.kind == RECEIVE)
        count_received(&transfer, status);
    unlock();
    return 0;
}
