/* Publishes what the members of a collective must agree on.
 *
 * Only some calls can be published in full. So each rank also keeps two balances for all of them,
 * one of sizes and one of types. If the members agree, their balances add up to zero. */
#include "collectives.h"
#include "threads/threads.h"

/* The first calls from a site keep their pairs for good, if they fit into this many rows. The other
 * rows are a ring. */
enum { KEPT_PAIRS = MAX_PAIRS / 2, KEPT_CALLS = 2 };

/* Adds a block to the balances `weight` times. `key` is the same on all members that have it. */
static void add_to_balances(const Context *context, uint64_t key, Block block, Number weight) {
    Communicator *published = context->published;
    uint64_t signature = block.bytes ? signature_hash_of(block.datatype_row) : 0;
    published->size_balance += weight * mix(key, block.bytes);
    published->type_balance += weight * mix(key, signature);
    if (block.bytes && !signature) {
        published->has_untyped_data = true;
    }
}

void log_pair(const Collective *collective, enum Kind direction, int member, Block block) {
    static int kept_count, ring_count;
    const Context *context = collective->context;
    const CallSite *site = collective->call->site;
    if (member < 0 || member >= context->members.size || block.bytes < 0) {
        return;
    }
    int sender = direction == SEND ? context->rank : member;
    int receiver = direction == SEND ? member : context->rank;
    uint64_t key = mix(mix(mix(SEED, context->steps), sender), receiver);
    add_to_balances(context, key, block, direction == SEND ? 1 : -1);

    int row;
    if (site->published->calls <= KEPT_CALLS && kept_count < KEPT_PAIRS) {
        row = kept_count++;
    } else {
        row = KEPT_PAIRS + ring_count;
        ring_count = (ring_count + 1) % (MAX_PAIRS - KEPT_PAIRS);
    }
    record->pairs[row] = (Pair){
        .kind = direction,
        .communicator = context->id,
        .ordinal = context->steps + 1,
        .site = site->index,
        .peer = context->members.ranks[member],
        .block = block,
    };
    if (row >= record->header.pairs) {
        record->header.pairs = row + 1;
    }
}

/* Returns whether the step differs from the one before it at its site. */
static bool has_changed(const Collective *collective) {
    static uint64_t last_hashes[MAX_SITES];
    const Step *step = &collective->step;
    uint64_t hash = mix(collective->context->id, step->root * 16 + collective->reduction);
    hash = mix(mix(hash, step->sent.bytes), step->sent.datatype);
    hash = mix(mix(hash, step->received.bytes), step->received.datatype);

    uint64_t *last = &last_hashes[collective->call->site->index];
    bool is_new = *last != hash;
    *last = hash;
    return is_new;
}

/* Keeps the first few steps, the first from each site, and the first few that differ from the one
 * before them at their site. */
static void keep_step(const Collective *collective) {
    Context *context = collective->context;
    CallSite *site = collective->call->site;
    Communicator *published = context->published;
    bool is_early = context->steps <= RECENT_STEPS || !site->has_logged_step;
    bool is_change = has_changed(collective);
    site->has_logged_step = true;

    if (is_early && context->early_steps < EARLY_STEPS) {
        published->early[context->early_steps++] = collective->step;
    } else if (is_change && context->changed_steps < CHANGED_STEPS) {
        published->changed[context->changed_steps++] = collective->step;
    } else if (is_change && !published->first_lost_change) {
        published->first_lost_change = context->steps;
    }
}

void log_step(Collective *collective) {
    Context *context = collective->context;
    const CallSite *site = collective->call->site;
    Step *step = &collective->step;

    /* On MPI_COMM_SELF, no other rank can see the calls of two threads in another order. */
    if (has_threads && context->handle != mpi.self) {
        claim_collective(context->id);
    }
    /* All members have the same block, so rank 0 weighs as much as the others together. */
    Block block = step->received.bytes != UNKNOWN ? step->received : step->sent;
    if (block.bytes != UNKNOWN) {
        add_to_balances(context, mix(SEED, context->steps), block,
                        context->rank == 0 ? 1 - context->members.size : 1);
    }

    context->steps++;
    context->published->steps = context->steps;
    step->ordinal = context->steps;
    step->site = site->index;
    context->digest =
        mix(mix(context->digest, site->name_hash), step->root * 16 + collective->reduction);
    context->published->digest = context->digest;

    context->published->recent[context->steps % RECENT_STEPS] = *step;
    keep_step(collective);
    site->published->bytes += collective->bytes;
}

Operation begin_collective(CallSite *site, Context *context, Number root) {
    Call call = {.site = site};
    log_step(&(Collective){
        .call = &call,
        .context = context,
        .step = {.root = root, .sent.bytes = UNKNOWN, .received.bytes = UNKNOWN},
    });
    return (Operation){
        .kind = COLLECTIVE,
        .site = site->index,
        .communicator = context->id,
        .ordinal = context->steps,
    };
}
