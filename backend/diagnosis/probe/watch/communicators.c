/* The communicators and windows that a rank belongs to. Each gets an id that all of its members work out alike. */
#include "watch.h"
#include <stdlib.h>
#include <string.h>

static Context contexts[MAX_COMMUNICATORS];
static int context_count;

/* Programs make the same few groups again and again, so each is kept once, and for good. */
typedef struct {
    Group group;
    uint64_t hash;
    /* How many communicators it has made by itself, with no parent to count them. */
    uint64_t creations;
} KeptGroup;

static int members[MAX_MEMBERS];

static KeptGroup *keep(const int *ranks, int size) {
    enum { GROUPS = 1024 };
    static KeptGroup groups[GROUPS];
    static int count, used;
    uint64_t hash = SEED;
    for (int at = 0; at < size; at++) {
        if (ranks[at] < 0 || ranks[at] >= world_size)
            return NULL;
        hash = mix(hash, ranks[at] + 1);
    }
    for (int at = 0; at < count; at++)
        if (groups[at].hash == hash && groups[at].group.size == size && !memcmp(groups[at].group.ranks, ranks, size * sizeof *ranks))
            return &groups[at];
    if (count == GROUPS || size > MAX_MEMBERS - used)
        return NULL;
    memcpy(members + used, ranks, size * sizeof *ranks);
    memcpy(record->members + used, ranks, size * sizeof *ranks);
    groups[count] = (KeptGroup){{size, members + used}, hash, 0};
    record->header.members = used += size;
    return &groups[count++];
}

/* Null if it does not fit, or reaches beyond MPI_COMM_WORLD. */
static KeptGroup *group_of(Handle communicator, int (*get)(Handle, Handle *)) {
    static Handle world;
    Handle group;
    int size;
    if (!world)
        mpi.Comm_group(mpi.world, &world);
    get(communicator, &group);
    mpi.Group_size(group, &size);
    int *ranks = calloc(2 * size + 1, sizeof *ranks);
    for (int at = 0; ranks && at < size; at++)
        ranks[at] = at;
    KeptGroup *kept = ranks && !mpi.Group_translate_ranks(group, size, ranks, world, ranks + size) ? keep(ranks + size, size) : NULL;
    free(ranks);
    mpi.Group_free(&group);
    return kept;
}

/* In the same order on both sides. */
static KeptGroup *union_of(Group one, Group other) {
    Group first = *one.ranks < *other.ranks ? one : other, second = *one.ranks < *other.ranks ? other : one;
    int *ranks = calloc(one.size + other.size, sizeof *ranks);
    if (!ranks)
        return NULL;
    memcpy(ranks, first.ranks, first.size * sizeof *ranks);
    memcpy(ranks + first.size, second.ranks, second.size * sizeof *ranks);
    KeptGroup *kept = keep(ranks, one.size + other.size);
    free(ranks);
    return kept;
}

/* A freed one stays in the record until its slot is needed. */
static void add(Handle handle, uint64_t id, const Context *like) {
    static int next_to_reuse;
    int slot = context_count < MAX_COMMUNICATORS ? context_count++ : -1;
    for (int tries = 0; slot < 0 && tries < MAX_COMMUNICATORS; tries++) {
        next_to_reuse = (next_to_reuse + 1) % MAX_COMMUNICATORS;
        slot = contexts[next_to_reuse].handle ? -1 : next_to_reuse;
    }
    if (slot < 0)
        return;
    Context made = {.id = id, .peers = like->peers, .members = like->members, .rank = like->rank,
                    .is_inter = like->is_inter, .shown = &record->communicators[slot]};
    *made.shown = (Communicator){.id = id, .first_member = made.members.ranks - members, .members = made.members.size};
    contexts[slot] = made;
    contexts[slot].handle = handle;
    record->header.communicators = context_count;
}

static void add_communicator(Handle handle, uint64_t seed, bool has_parent) {
    if (handle == mpi.no_communicator)
        return;
    int is_inter, rank;
    mpi.Comm_test_inter(handle, &is_inter);
    mpi.Comm_rank(handle, &rank);
    KeptGroup *local = group_of(handle, mpi.Comm_group);
    const KeptGroup *peers = is_inter ? group_of(handle, mpi.Comm_remote_group) : local;
    KeptGroup *all = !local || !peers ? NULL : is_inter ? union_of(local->group, peers->group) : local;
    if (all)
        add(handle, mix(mix(seed, all->hash), has_parent ? 0 : ++all->creations),
            &(Context){.peers = peers->group, .members = all->group, .rank = rank, .is_inter = is_inter});
}

void add_predefined_contexts(void) {
    add_communicator(mpi.world, 1, true);
    add_communicator(mpi.self, 2, true);
}

Context *context_of(Word word) {
    Handle handle = word;
    for (int at = 0; handle && at < context_count; at++)
        if (contexts[at].handle == handle)
            return &contexts[at];
    return NULL;
}

void add_child(const Call *call, const Context *parent) {
    const Function *function = call->symbol->function;
    Handle child = *(Handle *)call->args[function->arity - (has(call, NONBLOCKING) ? 2 : 1)];
    uint64_t seed = mix(parent->id, parent->steps);
    /* MPI cannot be asked about a window, or about a copy that is still being made. */
    if (has(call, NONBLOCKING | WINDOW))
        add(child, seed, parent);
    else
        add_communicator(child, seed, true);
}

/* For calls that only the new members make. */
int watch_group_creation(Call *call) {
    enter(call);
    int status = run(call, FOR_SOMETHING);
    /* Threads may make theirs in a different order on each rank. */
    if (record->header.may_use_threads)
        lose_track(call);
    else if (!status)
        add_communicator(*(Handle *)*last_argument(call), 3, false);
    return leave(call, status);
}

int watch_communicator_free(Call *call) {
    Context *context = call->args[0] ? context_of(*(Handle *)call->args[0]) : NULL;
    uint64_t id = context ? context->id : 0;
    /* Afterwards, since its attributes' callbacks may still use it. */
    int status = call_real(call);
    if (context && !status && context->id == id)
        context->handle = 0;
    return status;
}
