/* Collectives: which one of its communicator each is, what must be alike on all members, and what it moves.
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

void name_operations(void) {
#define OPERATION(symbol, name, number) {PREDEFINED("mpi_op_" symbol, 0x58000000 + number), "MPI_" name, 0}
    const Reduction all[REDUCTIONS] = {
        OPERATION("sum", "SUM", 3),        OPERATION("max", "MAX", 1),        OPERATION("min", "MIN", 2),
        OPERATION("prod", "PROD", 4),      OPERATION("land", "LAND", 5),      OPERATION("band", "BAND", 6),
        OPERATION("lor", "LOR", 7),        OPERATION("bor", "BOR", 8),        OPERATION("lxor", "LXOR", 9),
        OPERATION("bxor", "BXOR", 10),     OPERATION("minloc", "MINLOC", 11), OPERATION("maxloc", "MAXLOC", 12),
        {0, "an operation of its own", 0},
    };
    for (int at = 0; at < REDUCTIONS; at++) {
        reductions[at] = all[at];
        reductions[at].text = text(all[at].name);
    }
}

typedef struct {
    Call *call;
    const Word *args;
    Context *context;
    Step step;
    /* Its place in `reductions`, from 1. */
    int reduction;
    Number bytes;
} Collective;

/* Whether the other arguments are to be read. An intercommunicator gives them other meanings. */
static bool begin_on(Collective *collective, Call *call, Word communicator) {
    enter(call);
    *collective = (Collective){call, call->args, context_of(communicator),
                               {.root = UNKNOWN, .sent.bytes = UNKNOWN, .received.bytes = UNKNOWN}, 0, 0};
    return collective->context && !collective->context->is_inter;
}

static bool begin(Collective *collective, Call *call) {
    return begin_on(collective, call, last_argument(call)[has(call, NONBLOCKING) ? -1 : 0]);
}

static void log_step(Collective *collective) {
    Context *context = collective->context;
    Place *place = collective->call->place;
    Step *step = &collective->step;
    step->ordinal = context->shown->steps = ++context->steps;
    step->site = place->index;
    context->digest = mix(mix(context->digest, place->name_hash), step->root * 16 + collective->reduction);
    context->shown->digest = context->digest;
    context->shown->recent[context->steps % RECENT_STEPS] = *step;
    if ((context->steps <= RECENT_STEPS || !place->has_stepped) && context->early_steps < EARLY_STEPS)
        context->shown->early[context->early_steps++] = *step;
    place->has_stepped = true;
    place->shown->bytes += collective->bytes;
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
    bool is_forced = is_strict && !has(call, NONBLOCKING | CREATES | APART);
    bool is_empty = collective->step.received.bytes == 0;
    Transfer transfer = {.shown = {.kind = COLLECTIVE,
                                   .is_synchronous = is_forced || (has(call, SYNCHRONOUS) && !is_empty && !context->is_inter),
                                   .site = call->place->index,
                                   .communicator = context->id,
                                   .ordinal = context->steps,
                                   .bytes = collective->bytes}};
    const Context before = *context;
    int error = 0;
    if (has(call, NONBLOCKING)) {
        error = run_nonblocking(call, &transfer);
    } else {
        copy_operation(own_operation(), &transfer.shown);
        if (is_forced)
            error = run(&(Call){call->symbol, (Real *)(void *)mpi.Barrier, .args = {context->handle}}, FOR_ALL);
        if (!error)
            error = run(call, FOR_ALL);
    }
    if (!error && has(call, CREATES))
        add_child(call, &before);
    return leave(call, error);
}

static Block block_of(const Collective *collective, Word count, Word type) {
    Number elements = count_of(collective->call, count);
    Type known = elements > 0 ? type_of(type) : (Type){0};
    return (Block){known.size ? known.text : 0, elements * known.size};
}

/* The block at `args`: a buffer, a count and a type. */
static Block block_at(const Collective *collective, const Word *args) {
    return args[0] == (Word)IN_PLACE ? (Block){0, UNKNOWN} : block_of(collective, args[1], args[2]);
}

static Word count_at(const Collective *collective, Word counts, int at) {
    return !counts ? 0 : collective->call->symbol->has_large_counts ? ((Word *)counts)[at] : (Word)((int *)counts)[at];
}

/* Each member has a size of its own, so only the type can be compared. */
static Block type_only(Block block) { return (Block){block.type, UNKNOWN}; }

static void send_to(Collective *collective, int member, Number bytes) {
    const Context *context = collective->context;
    if (member != context->rank && member >= 0 && member < context->members.size && bytes > 0) {
        record->peers[context->members.ranks[member]].collective_bytes += bytes;
        collective->bytes += bytes;
    }
}

static void send_to_all(Collective *collective, Number bytes) {
    for (int member = 0; member < collective->context->members.size; member++)
        send_to(collective, member, bytes);
}

/* Returns their common type. */
static Block send_varied(Collective *collective, Word counts, Word type) {
    Block common = {0, UNKNOWN};
    for (int member = 0; member < collective->context->members.size; member++) {
        Block block = block_of(collective, count_at(collective, counts, member), type);
        send_to(collective, member, block.bytes);
        common.type = block.bytes ? block.type : common.type;
    }
    return common;
}

static Block expect_varied(const Collective *collective, Word counts, Word type) {
    for (int member = 0; member < collective->context->members.size; member++)
        if (count_at(collective, counts, member))
            return type_only(block_of(collective, 1, type));
    return (Block){0, UNKNOWN};
}

/* Returns whether it is this rank. */
static bool set_root(Collective *collective, Word root) {
    return (collective->step.root = (int)root) == collective->context->rank;
}

static void set_reduction(Collective *collective, Word count, Word type, Word operation) {
    int at = 0;
    while (at < REDUCTIONS - 1 && reductions[at].handle != (Handle)operation)
        at++;
    collective->reduction = at + 1;
    collective->step.operation = reductions[at].text;
    collective->step.received = block_of(collective, count, type);
}

int watch_on_first(Call *call) {
    Collective it;
    begin_on(&it, call, call->args[0]);
    return finish(&it);
}

int watch_on_last(Call *call) {
    Collective it;
    begin(&it, call);
    return finish(&it);
}

/* For MPI_Win_create and MPI_Win_create_dynamic. */
int watch_window_creation(Call *call) {
    Collective it;
    begin_on(&it, call, last_argument(call)[-1]);
    return finish(&it);
}

int watch_window_allocation(Call *call) {
    Collective it;
    begin_on(&it, call, call->args[3]);
    return finish(&it);
}

int watch_window_free(Call *call) {
    Collective it;
    begin_on(&it, call, call->args[0] ? *(Handle *)call->args[0] : 0);
    uint64_t id = it.context ? it.context->id : 0;
    int error = finish(&it);
    if (!error && it.context && it.context->id == id)
        it.context->handle = 0;
    return error;
}

int watch_broadcast(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        bool is_root = set_root(&it, it.args[3]);
        *(is_root ? &it.step.sent : &it.step.received) = block_of(&it, it.args[1], it.args[2]);
        if (is_root)
            send_to_all(&it, it.step.sent.bytes);
    }
    return finish(&it);
}

int watch_gather(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        if (set_root(&it, it.args[6]))
            it.step.received = block_of(&it, it.args[4], it.args[5]);
        it.step.sent = block_at(&it, it.args);
        send_to(&it, it.step.root, it.step.sent.bytes);
    }
    return finish(&it);
}

int watch_gather_varied(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        if (set_root(&it, it.args[7]))
            it.step.received = expect_varied(&it, it.args[4], it.args[6]);
        Block own = block_at(&it, it.args);
        it.step.sent = type_only(own);
        send_to(&it, it.step.root, own.bytes);
    }
    return finish(&it);
}

int watch_scatter(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        if (set_root(&it, it.args[6]))
            send_to_all(&it, (it.step.sent = block_of(&it, it.args[1], it.args[2])).bytes);
        it.step.received = block_at(&it, it.args + 3);
    }
    return finish(&it);
}

int watch_scatter_varied(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        if (set_root(&it, it.args[7]))
            it.step.sent = send_varied(&it, it.args[1], it.args[3]);
        it.step.received = type_only(block_at(&it, it.args + 4));
    }
    return finish(&it);
}

/* And MPI_Alltoall, whose blocks are as many and as large. */
int watch_all_gather(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        it.step.sent = block_at(&it, it.args);
        it.step.received = block_of(&it, it.args[4], it.args[5]);
        send_to_all(&it, it.step.sent.bytes == UNKNOWN ? it.step.received.bytes : it.step.sent.bytes);
    }
    return finish(&it);
}

int watch_all_gather_varied(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        it.step.sent = type_only(block_at(&it, it.args));
        it.step.received = expect_varied(&it, it.args[4], it.args[6]);
        send_to_all(&it, block_of(&it, count_at(&it, it.args[4], it.context->rank), it.args[6]).bytes);
    }
    return finish(&it);
}

/* In place, what goes out is described by what comes in. */
static const Word *outgoing(const Collective *collective) {
    return collective->args + (collective->args[0] == (Word)IN_PLACE ? 4 : 0);
}

int watch_all_to_all_varied(Call *call) {
    Collective it;
    if (begin(&it, call))
        send_varied(&it, outgoing(&it)[1], outgoing(&it)[3]);
    return finish(&it);
}

int watch_all_to_all_typed(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        const Handle *types = (Handle *)outgoing(&it)[3];
        for (int member = 0; types && member < it.context->members.size; member++)
            send_to(&it, member, block_of(&it, count_at(&it, outgoing(&it)[1], member), types[member]).bytes);
    }
    return finish(&it);
}

int watch_reduce(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        set_reduction(&it, it.args[2], it.args[3], it.args[4]);
        set_root(&it, it.args[5]);
        send_to(&it, it.step.root, it.step.received.bytes);
    }
    return finish(&it);
}

/* And the scans. Which rank sends to which is up to MPI. */
int watch_all_reduce(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        set_reduction(&it, it.args[2], it.args[3], it.args[4]);
        it.bytes = it.step.received.bytes;
    }
    return finish(&it);
}

int watch_reduce_scatter(Call *call) {
    Collective it;
    if (begin(&it, call)) {
        Word total = 0;
        for (int member = 0; member < it.context->members.size; member++)
            total += count_at(&it, it.args[2], member);
        set_reduction(&it, total, it.args[3], it.args[4]);
        it.bytes = it.step.received.bytes;
    }
    return finish(&it);
}
