/* Follows the collectives in which each pair of members has a count of its own. */
#include "collectives.h"

/* The blocks that one side of a call has for the members. They have one type, or else one each. */
typedef struct {
    Word counts, type;
    const Handle *types;
} Blocks;

static Word count_at(const Collective *collective, Word counts, int i) {
    if (collective->call->symbol->has_large_counts) {
        return ((Word *)counts)[i];
    }
    return ((int *)counts)[i];
}

static Block block_for(const Collective *collective, Blocks blocks, int member) {
    if (!blocks.counts) {
        return (Block){0, UNKNOWN};
    }
    return block_of(collective, count_at(collective, blocks.counts, member),
                    blocks.types ? blocks.types[member] : blocks.type);
}

static void send_block(Collective *collective, int member, Block block) {
    send_to(collective, member, block.bytes);
    log_pair(collective, SEND, member, block);
}

/* With `skips_self`, the rank's own block stays in place. */
static void send_blocks(Collective *collective, Blocks blocks, bool skips_self) {
    for (int member = 0; member < collective->context->members.size; member++) {
        if (!skips_self || member != collective->context->rank) {
            send_block(collective, member, block_for(collective, blocks, member));
        }
    }
}

static void receive_blocks(Collective *collective, Blocks blocks, bool skips_self) {
    for (int member = 0; member < collective->context->members.size; member++) {
        if (!skips_self || member != collective->context->rank) {
            log_pair(collective, RECEIVE, member, block_for(collective, blocks, member));
        }
    }
}

/* Returns the blocks that `args` describes by a buffer, counts, displacements and one type. */
static Blocks blocks_at(const Word *args) {
    return (Blocks){.counts = args[1], .type = args[3]};
}

/* The last of `args` is an array of types here. */
static Blocks typed_blocks_at(const Word *args) {
    return (Blocks){.counts = args[3] ? args[1] : 0, .types = (const Handle *)args[3]};
}

int watch_gather_varied(Call *call) {
    enum { SENT = 0, RECEIVED = 3, ROOT = 7 };

    Collective collective;
    if (enter_collective(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            receive_blocks(&collective, blocks_at(&call->args[RECEIVED]),
                           call->args[SENT] == (Word)IN_PLACE);
        }
        send_block(&collective, collective.step.root, block_at(&collective, &call->args[SENT]));
    }
    return finish_collective(&collective);
}

int watch_scatter_varied(Call *call) {
    enum { SENT = 0, RECEIVED = 4, ROOT = 7 };

    Collective collective;
    if (enter_collective(&collective, call)) {
        if (set_root(&collective, call->args[ROOT])) {
            send_blocks(&collective, blocks_at(&call->args[SENT]),
                        call->args[RECEIVED] == (Word)IN_PLACE);
        }
        log_pair(&collective, RECEIVE, collective.step.root,
                 block_at(&collective, &call->args[RECEIVED]));
    }
    return finish_collective(&collective);
}

int watch_all_gather_varied(Call *call) {
    enum { SENT = 0, RECEIVED = 3 };

    Collective collective;
    if (enter_collective(&collective, call)) {
        Blocks received = blocks_at(&call->args[RECEIVED]);
        Block own = call->args[SENT] == (Word)IN_PLACE
                        ? block_for(&collective, received, collective.context->rank)
                        : block_at(&collective, &call->args[SENT]);
        if (own.bytes > 0) {
            note_in_place(&collective);
        }
        for (int member = 0; member < collective.context->members.size; member++) {
            send_block(&collective, member, own);
        }
        receive_blocks(&collective, received, false);
    }
    return finish_collective(&collective);
}

static int watch_all_to_all(Call *call, Blocks (*describe)(const Word *)) {
    enum { SENT = 0, RECEIVED = 4 };

    Collective collective;
    if (enter_collective(&collective, call)) {
        /* In place, what goes out is described by what comes in. */
        int outgoing = call->args[SENT] == (Word)IN_PLACE ? RECEIVED : SENT;
        send_blocks(&collective, describe(&call->args[outgoing]), false);
        receive_blocks(&collective, describe(&call->args[RECEIVED]), false);
        if (collective.bytes > 0) {
            note_in_place(&collective);
        }
    }
    return finish_collective(&collective);
}

int watch_all_to_all_varied(Call *call) {
    return watch_all_to_all(call, blocks_at);
}

int watch_all_to_all_typed(Call *call) {
    return watch_all_to_all(call, typed_blocks_at);
}

/* Every member contributes to each member's part of the result. */
int watch_reduce_scatter(Call *call) {
    enum { SEND_BUFFER, RECEIVE_BUFFER, COUNTS, TYPE, REDUCTION };

    Collective collective;
    if (enter_collective(&collective, call)) {
        Blocks parts = {.counts = call->args[COUNTS], .type = call->args[TYPE]};
        Block own = block_for(&collective, parts, collective.context->rank);
        Word total = 0;
        for (int member = 0; parts.counts && member < collective.context->members.size; member++) {
            total += count_at(&collective, parts.counts, member);
            log_pair(&collective, SEND, member, block_for(&collective, parts, member));
            log_pair(&collective, RECEIVE, member, own);
        }
        set_reduction(&collective, total, call->args[TYPE], call->args[REDUCTION]);
        collective.bytes = collective.step.received.bytes;
    }
    return finish_collective(&collective);
}
