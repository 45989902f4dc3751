/* Follows collectives: which one of its communicator each is, what must be alike on all members,
 * and what it moves.
 *
 * An argument that MPI ignores on this rank may hold anything, and is never looked at. */
#include "watch.h"

typedef struct {
    Handle handle;
    const char *name;
    Number text;
} Reduction;

enum { REDUCTIONS = 13 };

static Reduction reductions[REDUCTIONS];

void name_reductions(void) {
#define OPERATION(symbol, name, number) \
    {PREDEFINED("mpi_op_" symbol, 0x58000000 + number), "MPI_" name, 0}
    const Reduction all[REDUCTIONS] = {
        OPERATION("sum", "SUM", 3),        OPERATION("max", "MAX", 1),
        OPERATION("min", "MIN", 2),        OPERATION("prod", "PROD", 4),
        OPERATION("land", "LAND", 5),      OPERATION("band", "BAND", 6),
        OPERATION("lor", "LOR", 7),        OPERATION("bor", "BOR", 8),
        OPERATION("lxor", "LXOR", 9),      OPERATION("bxor", "BXOR", 10),
        OPERATION("minloc", "MINLOC", 11), OPERATION("maxloc", "MAXLOC", 12),
        {0, "an operation of its own", 0},
    };
    for (int i = 0; i < REDUCTIONS; i++) {
        reductions[i] = all[i];
        reductions[i].text = intern_text(all[i].name);
    }
}

typedef struct {
    Call *call;
    const Word *args;
    Context *context;
    Step step;
    /* The position of the call's reduction in `reductions`, counted from 1. It is 0 if there is
     * none. */
    int reduction;
    Number bytes;
} Collective;

/* Enters the call, and returns whether its other arguments are to be read. An intercommunicator
 * gives them other meanings. */
static bool begin_on(Collective *collective, Call *call, Word communicator) {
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
static bool begin(Collective *collective, Call *call) {
    return begin_on(collective, call, last_argument(call)[has_trait(call, NONBLOCKING) ? -1 : 0]);
}

static void log_step(Collective *collective) {
    Context *context = collective->context;
    CallSite *site = collective->call->site;
    Step *step = &collective->step;

    context->steps++;
    context->published->steps = context->steps;
    step->ordinal = context->steps;
    step->site = site->index;
    context->digest =
        mix(mix(context->digest, site->name_hash), step->root * 16 + collective->reduction);
    context->published->digest = context->digest;

    context->published->recent[context->steps % RECENT_STEPS] = *step;
    bool is_early = context->steps <= RECENT_STEPS || !site->has_logged_step;
    if (is_early && context->early_steps < EARLY_STEPS) {
        context->published->early[context->early_steps++] = *step;
    }
    site->has_logged_step = true;
    site->published->bytes += collective->bytes;
}

static int finish(Collective *collective) {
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
    return leave(call, error);
}

static Block block_of(const Collective *collective, Word count, Word type) {
    Number elements = count_of(collective->call, count);
    Type known = elements > 0 ? type_of(type) : (Type){0};
    return (Block){known.size ? known.text : 0, elements * known.size};
}

/* Returns the block that `args` describes by a buffer, a count and a type. */
static Block block_at(const Collective *collective, const Word *args) {
    return args[0] == (Word)IN_PLACE ? (Block){0, UNKNOWN} : block_of(collective, args[1], args[2]);
}

static Word count_at(const Collective *collective, Word counts, int i) {
    if (!counts) {
        return 0;
    }
    if (collective->call->symbol->has_large_counts) {
        return ((Word *)counts)[i];
    }
    return ((int *)counts)[i];
}

/* Each member has a size of its own, so only the type can be compared. */
static Block type_only(Block block) {
    return (Block){block.datatype, UNKNOWN};
}

/* Counts bytes that go from this rank to one member. */
static void send_to(Collective *collective, int member, Number bytes) {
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

/* Counts a block for each member, and returns the type that those blocks share. */
static Block send_varied(Collective *collective, Word counts, Word type) {
    Block common = {0, UNKNOWN};
    for (int member = 0; member < collective->context->members.size; member++) {
        Block block = block_of(collective, count_at(collective, counts, member), type);
        send_to(collective, member, block.bytes);
        if (block.bytes) {
            common.datatype = block.datatype;
        }
    }
    return common;
}

static Block receive_varied(const Collective *collective, Word counts, Word type) {
    for (int member = 0; member < collective->context->members.size; member++) {
        if (count_at(collective, counts, member)) {
            return type_only(block_of(collective, 1, type));
        }
    }
    return (Block){0, UNKNOWN};
}

/* Returns whether the root is this rank. */
static bool set_root(Collective *collective, Word root) {
    collective->step.root = (int)root;
    return collective->step.root == collective->context->rank;
}

static void set_reduction(Collective *collective, Word count, Word type, Word operation) {
    int i = 0;
    while (i < REDUCTIONS - 1 && reductions[i].handle != (Handle)operation) {
        i++;
    }
    collective->reduction = i + 1;
    collective->step.reduction = reductions[i].text;
    collective->step.received = block_of(collective, count, type);
}

/* This handles a collective whose only argument of interest is the first, its communicator. */
int watch_on_first(Call *call) {
    Collective collective;
    begin_on(&collective, call, call->args[0]);
    return finish(&collective);
}

int watch_on_last(Call *call) {
    Collective collective;
    begin(&collective, call);
    return finish(&collective);
}

/* This handles MPI_Win_create and MPI_Win_create_dynamic. */
int watch_window_creation(Call *call) {
    Collective collective;
    begin_on(&collective, call, last_argument(call)[-1]);
    return finish(&collective);
}

int watch_window_allocation(Call *call) {
    enum { SIZE, UNIT, INFO, COMMUNICATOR };

    Collective collective;
    begin_on(&collective, call, call->args[COMMUNICATOR]);
    return finish(&collective);
}

int watch_window_free(Call *call) {
    Collective collective;
    begin_on(&collective, call, call->args[0] ? *(Handle *)call->args[0] : 0);
    uint64_t id = collective.context ? collective.context->id : 0;
    int error = finish(&collective);
    if (!error && collective.context && collective.context->id == id) {
        collective.context->handle = 0;
    }
    return error;
}

int watch_broadcast(Call *call) {
    enum { BUFFER, COUNT, TYPE, ROOT };

    Collective collective;
    if (begin(&collective, call)) {
        Block block = block_of(&collective, call->args[COUNT], call->args[TYPE]);
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.sent = block;
            send_to_all(&collective, block.bytes);
        } else {
            collective.step.received = block;
        }
    }
    return finish(&collective);
}

int watch_gather(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE, ROOT };

    Collective collective;
    if (begin(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.received =
                block_of(&collective, call->args[RECEIVE_COUNT], call->args[RECEIVE_TYPE]);
        }
        collective.step.sent = block_at(&collective, &call->args[SEND_BUFFER]);
        send_to(&collective, collective.step.root, collective.step.sent.bytes);
    }
    return finish(&collective);
}

int watch_gather_varied(Call *call) {
    enum {
        SEND_BUFFER,
        SEND_COUNT,
        SEND_TYPE,
        RECEIVE_BUFFER,
        RECEIVE_COUNTS,
        DISPLACEMENTS,
        RECEIVE_TYPE,
        ROOT
    };

    Collective collective;
    if (begin(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.received =
                receive_varied(&collective, call->args[RECEIVE_COUNTS], call->args[RECEIVE_TYPE]);
        }
        Block own = block_at(&collective, &call->args[SEND_BUFFER]);
        collective.step.sent = type_only(own);
        send_to(&collective, collective.step.root, own.bytes);
    }
    return finish(&collective);
}

int watch_scatter(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE, ROOT };

    Collective collective;
    if (begin(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.sent =
                block_of(&collective, call->args[SEND_COUNT], call->args[SEND_TYPE]);
            send_to_all(&collective, collective.step.sent.bytes);
        }
        collective.step.received = block_at(&collective, &call->args[RECEIVE_BUFFER]);
    }
    return finish(&collective);
}

int watch_scatter_varied(Call *call) {
    enum {
        SEND_BUFFER,
        SEND_COUNTS,
        DISPLACEMENTS,
        SEND_TYPE,
        RECEIVE_BUFFER,
        RECEIVE_COUNT,
        RECEIVE_TYPE,
        ROOT
    };

    Collective collective;
    if (begin(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            collective.step.sent =
                send_varied(&collective, call->args[SEND_COUNTS], call->args[SEND_TYPE]);
        }
        collective.step.received = type_only(block_at(&collective, &call->args[RECEIVE_BUFFER]));
    }
    return finish(&collective);
}

/* This also handles MPI_Alltoall, whose blocks are as many and as large. */
int watch_all_gather(Call *call) {
    enum { SEND_BUFFER, SEND_COUNT, SEND_TYPE, RECEIVE_BUFFER, RECEIVE_COUNT, RECEIVE_TYPE };

    Collective collective;
    if (begin(&collective, call)) {
        collective.step.sent = block_at(&collective, &call->args[SEND_BUFFER]);
        collective.step.received =
            block_of(&collective, call->args[RECEIVE_COUNT], call->args[RECEIVE_TYPE]);
        bool is_in_place = collective.step.sent.bytes == UNKNOWN;
        send_to_all(&collective,
                    is_in_place ? collective.step.received.bytes : collective.step.sent.bytes);
    }
    return finish(&collective);
}

int watch_all_gather_varied(Call *call) {
    enum {
        SEND_BUFFER,
        SEND_COUNT,
        SEND_TYPE,
        RECEIVE_BUFFER,
        RECEIVE_COUNTS,
        DISPLACEMENTS,
        RECEIVE_TYPE
    };

    Collective collective;
    if (begin(&collective, call)) {
        collective.step.sent = type_only(block_at(&collective, &call->args[SEND_BUFFER]));
        collective.step.received =
            receive_varied(&collective, call->args[RECEIVE_COUNTS], call->args[RECEIVE_TYPE]);
        Word own_count =
            count_at(&collective, call->args[RECEIVE_COUNTS], collective.context->rank);
        send_to_all(&collective, block_of(&collective, own_count, call->args[RECEIVE_TYPE]).bytes);
    }
    return finish(&collective);
}

/* In place, what goes out is described by what comes in. */
static const Word *outgoing_args(const Collective *collective) {
    return collective->args + (collective->args[0] == (Word)IN_PLACE ? 4 : 0);
}

int watch_all_to_all_varied(Call *call) {
    enum { BUFFER, COUNTS, DISPLACEMENTS, TYPE };

    Collective collective;
    if (begin(&collective, call)) {
        send_varied(&collective, outgoing_args(&collective)[COUNTS],
                    outgoing_args(&collective)[TYPE]);
    }
    return finish(&collective);
}

int watch_all_to_all_typed(Call *call) {
    enum { BUFFER, COUNTS, DISPLACEMENTS, TYPES };

    Collective collective;
    if (begin(&collective, call)) {
        const Handle *types = (Handle *)outgoing_args(&collective)[TYPES];
        for (int member = 0; types && member < collective.context->members.size; member++) {
            Word count = count_at(&collective, outgoing_args(&collective)[COUNTS], member);
            send_to(&collective, member, block_of(&collective, count, types[member]).bytes);
        }
    }
    return finish(&collective);
}

int watch_reduce(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNT, TYPE, REDUCTION, ROOT };

    Collective collective;
    if (begin(&collective, call)) {
        set_reduction(&collective, call->args[COUNT], call->args[TYPE], call->args[REDUCTION]);
        set_root(&collective, call->args[ROOT]);
        send_to(&collective, collective.step.root, collective.step.received.bytes);
    }
    return finish(&collective);
}

/* This also handles the scans. Which rank sends to which is up to MPI. */
int watch_all_reduce(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNT, TYPE, REDUCTION };

    Collective collective;
    if (begin(&collective, call)) {
        set_reduction(&collective, call->args[COUNT], call->args[TYPE], call->args[REDUCTION]);
        collective.bytes = collective.step.received.bytes;
    }
    return finish(&collective);
}

int watch_reduce_scatter(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNTS, TYPE, REDUCTION };

    Collective collective;
    if (begin(&collective, call)) {
        Word total = 0;
        for (int member = 0; member < collective.context->members.size; member++) {
            total += count_at(&collective, call->args[COUNTS], member);
        }
        set_reduction(&collective, total, call->args[TYPE], call->args[REDUCTION]);
        collective.bytes = collective.step.received.bytes;
    }
    return finish(&collective);
}
