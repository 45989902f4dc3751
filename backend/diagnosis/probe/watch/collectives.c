/* Follows collectives: which one of its communicator each is, what must be alike on all members,
 * and what it moves.
 *
 * An argument that MPI ignores on this rank may hold anything, and is never looked at. */

#include "collectives.h"
#include "arguments/parameters.h"
#include "windows/windows.h"

typedef struct {
    Handle handle;
    const char *name;
    Number text;
} Reduction;

enum { REDUCTIONS = 14 };

static Reduction reductions[REDUCTIONS];

void name_reductions(void) {
#define OPERATION(symbol, name, number) \
    {PREDEFINED("mpi_op_" symbol, 0x58000000 + number), "MPI_" name, 0}
    const Reduction all[REDUCTIONS] = {
        OPERATION("sum", "SUM", 3),          OPERATION("max", "MAX", 1),
        OPERATION("min", "MIN", 2),          OPERATION("prod", "PROD", 4),
        OPERATION("land", "LAND", 5),        OPERATION("band", "BAND", 6),
        OPERATION("lor", "LOR", 7),          OPERATION("bor", "BOR", 8),
        OPERATION("lxor", "LXOR", 9),        OPERATION("bxor", "BXOR", 10),
        OPERATION("minloc", "MINLOC", 11),   OPERATION("maxloc", "MAXLOC", 12),
        OPERATION("replace", "REPLACE", 13), {0, "an operation of its own", 0},
    };
    for (int i = 0; i < REDUCTIONS; i++) {
        reductions[i] = all[i];
        reductions[i].text = intern_text(all[i].name);
    }
}

static int reduction_index(Word operation) {
    int i = 0;
    while (i < REDUCTIONS - 1 && reductions[i].handle != (Handle)operation) {
        i++;
    }
    return i;
}

Number reduction_text(Word operation) {
    return reductions[reduction_index(operation)].text;
}

/* Enters the call, and returns whether its other arguments are to be read. An intercommunicator
 * gives them other meanings. */
bool enter_collective_on(Collective *collective, Call *call, Word communicator) {
    enter(call);
    *collective = (Collective){
        .call = call,
        .args = call->args,
        .context = context_of(communicator),
        .step = {.root = UNKNOWN, .sent.bytes = UNKNOWN, .received.bytes = UNKNOWN},
    };
    return collective->context && !collective->context->is_inter;
}

/* Most collectives have their communicator last, or just before their request. */
bool enter_collective(Collective *collective, Call *call) {
    return enter_collective_on(collective, call,
                               last_argument(call)[has_trait(call, NONBLOCKING) ? -1 : 0]);
}

int finish_collective(Collective *collective) {
    Call *call = collective->call;
    Context *context = collective->context;
    if (!context) {
        /* Others may know this communicator, and would take the rank for absent. */
        lose_track(call);
        return leave(call, run(call, FOR_SOMETHING));
    }
    log_step(collective);

    /* Strict mode puts a barrier before a collective, so that no program can rely on buffering. */
    bool adds_barrier = is_strict && !has_trait(call, NONBLOCKING | CREATES | NO_MESSAGES);
    bool is_empty = collective->step.received.bytes == 0;
    bool synchronizes = has_trait(call, SYNCHRONOUS) && !is_empty && !context->is_inter;
    Transfer transfer = {
        .operation =
            {
                .kind = COLLECTIVE,
                .is_synchronous = adds_barrier || synchronizes,
                .site = call->site->index,
                .communicator = context->id,
                .ordinal = context->steps,
                .bytes = collective->bytes,
            },
    };

    const Context parent = *context;
    int error = 0;
    if (has_trait(call, NONBLOCKING)) {
        error = run_nonblocking(call, &transfer);
    } else {
        copy_operation(next_blocking_operation(), &transfer.operation);
        if (adds_barrier) {
            Call barrier = {
                .symbol = call->symbol,
                .real = (Real *)(void *)mpi.Barrier,
                .args = {context->handle},
            };
            error = run(&barrier, FOR_ALL);
        }
        if (!error) {
            error = run(call, FOR_ALL);
        }
    }
    if (!error && has_trait(call, CREATES)) {
        add_child(call, &parent);
    }
    if (is_strict && !error && !has_trait(call, NONBLOCKING)) {
        begin_window_phase(&parent);
    }
    return leave(call, error);
}

Block block_of(const Collective *collective, Word count, Word type) {
    Number elements = count_of(collective->call, count);
    Type known = elements > 0 ? type_of(type) : (Type){0};
    return (Block){known.size ? known.text : 0, elements * known.size, known.row};
}

Block block_at(const Collective *collective, const Word *args) {
    return args[0] == (Word)IN_PLACE ? (Block){0, UNKNOWN} : block_of(collective, args[1], args[2]);
}

void send_to(Collective *collective, int member, Number bytes) {
    const Context *context = collective->context;
    if (member != context->rank && member >= 0 && member < context->members.size && bytes > 0) {
        record->peers[context->members.ranks[member]].collective_bytes += bytes;
        collective->bytes += bytes;
    }
}

static void send_to_all(Collective *collective, Number bytes) {
    for (int member = 0; member < collective->context->members.size; member++) {
        send_to(collective, member, bytes);
    }
}

bool set_root(Collective *collective, Word root) {
    collective->step.root = (int)root;
    return collective->step.root == collective->context->rank;
}

void set_reduction(Collective *collective, Word count, Word type, Word operation) {
    int i = reduction_index(operation);
    collective->reduction = i + 1;
    collective->step.reduction = reductions[i].text;
    if (i == REDUCTIONS - 1) {
        name_own_reduction(&collective->step, operation);
    }
    collective->step.received = block_of(collective, count, type);
}

/* This handles a collective whose only argument of interest is the first, its communicator. */
int watch_on_first(Call *call) {
    Collective collective;
    enter_collective_on(&collective, call, call->args[0]);
    return finish_collective(&collective);
}

int watch_on_last(Call *call) {
    Collective collective;
    enter_collective(&collective, call);
    return finish_collective(&collective);
}

/* This handles MPI_Win_create and MPI_Win_create_dynamic. */
int watch_window_creation(Call *call) {
    Collective collective;
    enter_collective_on(&collective, call, last_argument(call)[-1]);
    return finish_collective(&collective);
}

int watch_window_allocation(Call *call) {
    enum { SIZE, UNIT, INFO, COMMUNICATOR };

    Collective collective;
    enter_collective_on(&collective, call, call->args[COMMUNICATOR]);
    return finish_collective(&collective);
}

int watch_window_free(Call *call) {
    Collective collective;
    enter_collective_on(&collective, call, call->args[0] ? *(Handle *)call->args[0] : 0);
    uint64_t id = collective.context ? collective.context->id : 0;
    int error = finish_collective(&collective);
    if (!error && collective.context && collective.context->id == id) {
        collective.context->handle = 0;
    }
    return error;
}

int watch_broadcast(Call *call) {
    enum { BUFFER, COUNT, TYPE, ROOT };

    Collective collective;
    if (enter_collective(&collective, call)) {
        Block block = block_of(&collective, call->args[COUNT], call->args[TYPE]);
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.sent = block;
            send_to_all(&collective, block.bytes);
        } else {
            collective.step.received = block;
        }
    }
    return finish_collective(&collective);
}

int watch_gather(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE, ROOT };

    Collective collective;
    if (enter_collective(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.received =
                block_of(&collective, call->args[RECEIVE_COUNT], call->args[RECEIVE_TYPE]);
        }
        collective.step.sent = block_at(&collective, &call->args[SEND_BUFFER]);
        send_to(&collective, collective.step.root, collective.step.sent.bytes);
    }
    return finish_collective(&collective);
}

int watch_scatter(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE, ROOT };

    Collective collective;
    if (enter_collective(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.sent =
                block_of(&collective, call->args[SEND_COUNT], call->args[SEND_TYPE]);
            send_to_all(&collective, collective.step.sent.bytes);
        }
        collective.step.received = block_at(&collective, &call->args[RECEIVE_BUFFER]);
    }
    return finish_collective(&collective);
}

/* This also handles MPI_Alltoall, whose blocks are as many and as large. */
int watch_all_gather(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE };

    Collective collective;
    if (enter_collective(&collective, call)) {
        collective.step.sent = block_at(&collective, &call->args[SEND_BUFFER]);
        collective.step.received =
            block_of(&collective, call->args[RECEIVE_COUNT], call->args[RECEIVE_TYPE]);
        if (collective.step.received.bytes > 0) {
            note_in_place(&collective);
        }
        bool is_in_place = collective.step.sent.bytes == UNKNOWN;
        send_to_all(&collective,
                    is_in_place ? collective.step.received.bytes : collective.step.sent.bytes);
    }
    return finish_collective(&collective);
}

int watch_reduce(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNT, TYPE, REDUCTION, ROOT };

    Collective collective;
    if (enter_collective(&collective, call)) {
        set_reduction(&collective, call->args[COUNT], call->args[TYPE], call->args[REDUCTION]);
        set_root(&collective, call->args[ROOT]);
        send_to(&collective, collective.step.root, collective.step.received.bytes);
    }
    return finish_collective(&collective);
}

/* This also handles the scans. Which rank sends to which is up to MPI. */
int watch_all_reduce(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNT, TYPE, REDUCTION };

    Collective collective;
    if (enter_collective(&collective, call)) {
        set_reduction(&collective, call->args[COUNT], call->args[TYPE], call->args[REDUCTION]);
        collective.bytes = collective.step.received.bytes;
        /* In a scan, each member may choose for itself. */
        enum Flow flow = call->symbol->signature->flow;
        if (collective.bytes > 0 && flow != FLOW_SCAN && flow != FLOW_EXCLUSIVE_SCAN) {
            note_in_place(&collective);
        }
    }
    return finish_collective(&collective);
}
