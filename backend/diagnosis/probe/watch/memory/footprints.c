/* Finds the bytes that a call touches, and compares them with those of another. */
#include "footprints.h"
#include "../arguments/usage.h"
#include "../checks/datatypes.h"
#include <stdlib.h>

/* Returns the side that a buffer belongs to. */
static enum Side side_of(const Call *call, const Buffer *buffer) {
    const SidePositions *sides = call->symbol->signature->sides;
    if (buffer->is_written) {
        return INCOMING;
    }
    return sides[OUTGOING].buffer == buffer->position ? OUTGOING : COMPARED;
}

/* Returns the layout of all the blocks of a side together. */
static Layout *layout_of_blocks(const Call *call, const SidePositions *at, const SideUsage *used) {
    RunList list = {0};
    for (int block = 0; block < used->blocks && !is_list_full(&list); block++) {
        Number count = at->counts == ABSENT ? count_of(call, call->args[at->count])
                                            : element_of(call, at->counts, block);
        if (count == 0 || !has_block(used, block)) {
            continue;
        }
        bool has_many_types = at->datatypes != ABSENT;
        Layout *element = layout_of(has_many_types ? ((Handle *)call->args[at->datatypes])[block]
                                                   : (Handle)call->args[at->datatype]);
        if (!element) {
            continue;
        }
        Number displacement = at->displacements == ABSENT
                                  ? block * count
                                  : element_of(call, at->displacements, block);
        append_elements(&list, element, displacement * (has_many_types ? 1 : element->extent),
                        count);
        drop_layout(element);
    }
    return layout_from(list, 0);
}

static COLD bool find_layout(const Call *call, const Buffer *buffer, Footprint *footprint) {
    enum Side side = side_of(call, buffer);
    const SidePositions *at = &call->symbol->signature->sides[side];
    Usage usage;
    find_usage(call, &usage);

    if (at->displacements != ABSENT || usage.sides[side].missing_blocks) {
        footprint->layout = layout_of_blocks(call, at, &usage.sides[side]);
        footprint->count = 1;
    } else {
        footprint->layout = layout_of(buffer->type);
    }
    return footprint->layout != NULL;
}

bool find_footprint(const Call *call, const Buffer *buffer, Footprint *footprint) {
    *footprint = (Footprint){
        .start = (Word)buffer->start,
        .end = (Word)buffer->end,
        .address = (Word)buffer->address,
        .count = buffer->count,
    };
    /* A derived datatype can seem dense because it has as many repeated bytes as holes. */
    Shape shape;
    if (buffer->is_dense && find_shape(buffer->type, &shape) && shape.is_predefined) {
        return true;
    }
    if (!find_layout(call, buffer, footprint)) {
        return false;
    }

    const RunList *list = &footprint->layout->list;
    if (list->count == 1 &&
        footprint->count * list->runs[0].length == buffer->end - buffer->start &&
        (footprint->count == 1 || list->runs[0].length == footprint->layout->extent)) {
        drop_layout(footprint->layout);
        footprint->layout = NULL;
    }
    return true;
}

Number run_count_of(const Footprint *footprint) {
    return footprint->layout ? footprint->count * footprint->layout->list.count : 1;
}

Run run_at(const Footprint *footprint, Number index) {
    const Layout *layout = footprint->layout;
    if (!layout) {
        return (Run){footprint->start, footprint->end - footprint->start};
    }
    Run run = layout->list.runs[index % layout->list.count];
    run.offset += footprint->address + index / layout->list.count * layout->extent;
    return run;
}

/* Outside strict mode, a rank compares this many runs in all. That takes about 20 ms. */
static Number runs_left = 1 << 20;

/* Returns the first runs of a footprint, in the order of their addresses. */
static RunList sorted_runs_of(const Footprint *footprint) {
    RunList list = {0};
    if (!footprint->layout) {
        append_run(&list, run_at(footprint, 0));
    } else if (is_strict || runs_left > 0) {
        append_elements(&list, footprint->layout, footprint->address, footprint->count);
    }
    runs_left -= list.count;
    sort_runs(&list);
    return list;
}

static uint64_t hash_footprint(uint64_t hash, const Footprint *footprint) {
    hash = mix(mix(hash, footprint->start), footprint->end);
    return footprint->layout ? mix(mix(hash, footprint->layout->hash), footprint->count) : hash;
}

/* A loop compares the same footprints again and again, so those without an overlap are remembered.
 */
static uint64_t *memo_for(uint64_t hash) {
    enum { SLOTS = 1024 };

    static uint64_t harmless[SLOTS];
    return &harmless[hash % SLOTS];
}

static bool lists_overlap(const RunList *one, const RunList *other) {
    int i = 0, j = 0;
    while (i < one->count && j < other->count) {
        const Run *first = &one->runs[i];
        const Run *second = &other->runs[j];
        if (first->offset + first->length <= second->offset) {
            i++;
        } else if (second->offset + second->length <= first->offset) {
            j++;
        } else {
            return true;
        }
    }
    return false;
}

static COLD bool runs_overlap(const Footprint *one, const Footprint *other) {
    uint64_t hash = hash_footprint(hash_footprint(SEED, one), other);
    if (*memo_for(hash) == hash) {
        return false;
    }
    RunList first = sorted_runs_of(one);
    RunList second = sorted_runs_of(other);
    bool overlap = lists_overlap(&first, &second);
    free(first.runs);
    free(second.runs);
    if (!overlap) {
        *memo_for(hash) = hash;
    }
    return overlap;
}

bool footprints_overlap(const Footprint *one, const Footprint *other) {
    if (one->end <= other->start || other->end <= one->start) {
        return false;
    }
    return (!one->layout && !other->layout) || runs_overlap(one, other);
}

bool overlaps_itself(const Footprint *footprint) {
    if (!footprint->layout) {
        return false;
    }
    uint64_t hash = mix(footprint->layout->hash, footprint->count);
    if (*memo_for(hash) == hash) {
        return false;
    }

    RunList list = sorted_runs_of(footprint);
    bool overlaps = false;
    for (int i = 1; i < list.count; i++) {
        overlaps |= list.runs[i].offset < list.runs[i - 1].offset + list.runs[i - 1].length;
    }
    free(list.runs);
    if (!overlaps) {
        *memo_for(hash) = hash;
    }
    return overlaps;
}
