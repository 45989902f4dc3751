/* Follows the communicators and windows that a rank belongs to. Each gets an id that all of its
 * members work out alike. */
#include "watch.h"
#include <stdlib.h>
#include <string.h>

/* The id of a communicator without a parent begins from one of these. */
enum { WORLD_SEED = 1, SELF_SEED, GROUP_SEED };

static Context contexts[MAX_COMMUNICATORS];
static int context_count;

/* Programs make the same few groups again and again, so each is kept once, and for good. */
typedef struct {
    Group group;
    uint64_t hash;
    /* The number of communicators that the group has made by itself, with no parent to count them.
     */
    uint64_t creations;
} KeptGroup;

static int members[MAX_MEMBERS];

/* Returns the one copy of a group, or NULL if it does not fit or has a rank outside the world. */
static KeptGroup *keep_group(const int *ranks, int size) {
    enum { GROUPS = 1024 };

    static KeptGroup groups[GROUPS];
    static int count, used;
    uint64_t hash = SEED;
    for (int i = 0; i < size; i++) {
        if (ranks[i] < 0 || ranks[i] >= world_size) {
            return NULL;
        }
        hash = mix(hash, ranks[i] + 1);
    }

    for (int i = 0; i < count; i++) {
        const Group *known = &groups[i].group;
        if (groups[i].hash == hash && known->size == size &&
            memcmp(known->ranks, ranks, size * sizeof *ranks) == 0) {
            return &groups[i];
        }
    }

    if (count == GROUPS || size > MAX_MEMBERS - used) {
        return NULL;
    }
    memcpy(members + used, ranks, size * sizeof *ranks);
    memcpy(record->members + used, ranks, size * sizeof *ranks);
    groups[count] = (KeptGroup){.group = {size, members + used}, .hash = hash};
    used += size;
    record->header.members = used;
    return &groups[count++];
}

/* Returns NULL if the group does not fit, or reaches beyond MPI_COMM_WORLD. */
static KeptGroup *keep_mpi_group(Handle group) {
    static Handle world;
    int size;
    if (!world) {
        mpi.Comm_group(mpi.world, &world);
    }
    if (mpi.Group_size(group, &size) != 0) {
        return NULL;
    }

    /* The first half holds the ranks in the group, and the second gets those in the world. */
    int *ranks = calloc(2 * size + 1, sizeof *ranks);
    KeptGroup *kept = NULL;
    if (ranks) {
        int *world_ranks = ranks + size;
        for (int i = 0; i < size; i++) {
            ranks[i] = i;
        }
        if (mpi.Group_translate_ranks(group, size, ranks, world, world_ranks) == 0) {
            kept = keep_group(world_ranks, size);
        }
    }
    free(ranks);
    return kept;
}

/* Keeps the group that `get` gives for a communicator. */
static KeptGroup *group_of(Handle communicator, int (*get)(Handle, Handle *)) {
    Handle group;
    get(communicator, &group);
    KeptGroup *kept = keep_mpi_group(group);
    mpi.Group_free(&group);
    return kept;
}

const Group *members_of_group(Handle group) {
    bool is_valid = may_be_group(group) && group != PREDEFINED("mpi_group_null", 0x08000000);
    const KeptGroup *kept = is_valid ? keep_mpi_group(group) : NULL;
    return kept ? &kept->group : NULL;
}

int own_rank_in(Group group) {
    const Context *world = &contexts[0];
    for (int i = 0; i < group.size; i++) {
        if (group.ranks[i] == world->rank) {
            return i;
        }
    }
    return -1;
}

/* Joins the two groups of an intercommunicator, in the same order on both of its sides. */
static KeptGroup *union_of(Group one, Group other) {
    bool is_in_order = one.ranks[0] < other.ranks[0];
    Group first = is_in_order ? one : other;
    Group second = is_in_order ? other : one;
    int *ranks = calloc(one.size + other.size, sizeof *ranks);
    if (!ranks) {
        return NULL;
    }
    memcpy(ranks, first.ranks, first.size * sizeof *ranks);
    memcpy(ranks + first.size, second.ranks, second.size * sizeof *ranks);
    KeptGroup *kept = keep_group(ranks, one.size + other.size);
    free(ranks);
    return kept;
}

/* Returns -1 if all slots are in use. A freed context stays in the record until its slot is needed.
 */
static int free_slot(void) {
    static int next_to_reuse;
    if (context_count < MAX_COMMUNICATORS) {
        return context_count++;
    }
    for (int tries = 0; tries < MAX_COMMUNICATORS; tries++) {
        next_to_reuse = (next_to_reuse + 1) % MAX_COMMUNICATORS;
        if (!contexts[next_to_reuse].handle) {
            return next_to_reuse;
        }
    }
    return -1;
}

/* The handle is set last, which makes the context visible. */
Context *add_context(Handle handle, uint64_t id, const Context *like, CallSite *origin) {
    /* The handle's earlier owner was freed without the watch seeing it, as a callback may do. */
    Context *stale = context_of(handle);
    if (stale) {
        stale->handle = 0;
    }

    int slot = free_slot();
    if (slot < 0) {
        return NULL;
    }

    Context made = {
        .id = id,
        .peers = like->peers,
        .members = like->members,
        .rank = like->rank,
        .is_inter = like->is_inter,
        .origin = origin,
        .published = &record->communicators[slot],
    };
    *made.published = (Communicator){
        .id = id,
        .origin = origin ? origin->index : UNKNOWN,
        .first_member = made.members.ranks - members,
        .members = made.members.size,
    };
    contexts[slot] = made;
    contexts[slot].handle = handle;
    record->header.communicators = context_count;
    return &contexts[slot];
}

/* Returns false if there is no room for the communicator. */
static bool add_communicator(Handle handle, uint64_t seed, bool has_parent, CallSite *origin) {
    if (handle == mpi.no_communicator) {
        return true;
    }
    int is_inter, rank;
    mpi.Comm_test_inter(handle, &is_inter);
    mpi.Comm_rank(handle, &rank);
    KeptGroup *local = group_of(handle, mpi.Comm_group);
    const KeptGroup *peers = is_inter ? group_of(handle, mpi.Comm_remote_group) : local;
    if (!local || !peers) {
        return false;
    }
    KeptGroup *all = is_inter ? union_of(local->group, peers->group) : local;
    if (!all) {
        return false;
    }

    uint64_t creation = has_parent ? 0 : ++all->creations;
    Context groups = {
        .peers = peers->group,
        .members = all->group,
        .rank = rank,
        .is_inter = is_inter,
    };
    return add_context(handle, mix(mix(seed, all->hash), creation), &groups, origin) != NULL;
}

bool add_parentless(Handle communicator, CallSite *origin) {
    return add_communicator(communicator, GROUP_SEED, false, origin);
}

Context *add_meeting(Group ranks, uint64_t seed, CallSite *origin) {
    KeptGroup *kept = keep_group(ranks.ranks, ranks.size);
    if (!kept) {
        return NULL;
    }
    Context groups = {.peers = kept->group, .members = kept->group, .rank = own_rank_in(ranks)};
    return add_context(0, mix(mix(seed, kept->hash), ++kept->creations), &groups, origin);
}

void add_predefined_contexts(void) {
    add_communicator(mpi.world, WORLD_SEED, true, NULL);
    add_communicator(mpi.self, SELF_SEED, true, NULL);
}

Context *context_of(Word word) {
    Handle handle = word;
    for (int i = 0; handle && i < context_count; i++) {
        if (contexts[i].handle == handle) {
            return &contexts[i];
        }
    }
    return NULL;
}

Context *context_with_id(uint64_t id) {
    for (int i = 0; i < context_count; i++) {
        if (contexts[i].id == id) {
            return &contexts[i];
        }
    }
    return NULL;
}

void add_child(const Call *call, const Context *parent) {
    const Function *function = call->symbol->function;
    Handle child = *(Handle *)call->args[function->arity - (has_trait(call, NONBLOCKING) ? 2 : 1)];
    uint64_t seed = mix(parent->id, parent->steps);
    /* MPI cannot be asked about a window or a file, or about a copy that is still being made. */
    if (has_trait(call, NONBLOCKING | WINDOW)) {
        add_context(child, seed, parent, call->site);
    } else {
        add_communicator(child, seed, true, call->site);
    }
}

/* Unlike MPI_Comm_free, this call may wait for the other members. */
int watch_disconnect(Call *call) {
    enter(call);
    Context *context = call->args[0] ? context_of(*(Handle *)call->args[0]) : NULL;
    if (!context) {
        lose_track(call);
        return leave(call, run(call, FOR_SOMETHING));
    }

    uint64_t id = context->id;
    Operation step = begin_collective(call->site, context, UNKNOWN);
    copy_operation(next_blocking_operation(), &step);
    int error = run(call, FOR_ALL);
    if (!error && context->id == id) {
        context->handle = 0;
    }
    return leave(call, error);
}

int watch_communicator_free(Call *call) {
    Context *context = call->args[0] ? context_of(*(Handle *)call->args[0]) : NULL;
    uint64_t id = context ? context->id : 0;
    /* The context is forgotten only afterwards, since the callbacks of its attributes may still use
     * it. */
    int status = call_real(call);
    if (context && !status && context->id == id) {
        context->handle = 0;
    }
    return status;
}
