/* MPI may not be asked to write to a byte that the same call also reads, or to write to it twice.
 */
#include "overlaps.h"
#include "../arguments/usage.h"
#include "../memory/footprints.h"
#include "busy_buffers.h"
#include "datatypes.h"
#include "violations.h"

static const char *advice_for(const Call *call) {
    const Signature *signature = call->symbol->signature;
    switch (signature->flow) {
    case FLOW_PLAIN:
        return signature->sides[OUTGOING].peer != ABSENT
                   ? "Use two buffers, or MPI_Sendrecv_replace."
                   : "Use two buffers.";
    case FLOW_ONE_SIDED:
    case FLOW_NEIGHBOR_GATHER:
    case FLOW_NEIGHBOR_ALL_TO_ALL:
        return "Use two buffers.";
    case FLOW_SCATTER:
        return "Use two buffers, or let the root pass MPI_IN_PLACE as its receive buffer.";
    case FLOW_GATHER:
    case FLOW_REDUCE:
        return "Use two buffers, or let the root pass MPI_IN_PLACE as its send buffer.";
    default:
        return "Use two buffers, or pass MPI_IN_PLACE as the send buffer.";
    }
}

static COLD void report_pair(const Call *call, const Buffer *read, const Buffer *written) {
    Mistake mistake = {.rule = OVERLAPPING_BUFFERS, .site = call->site, .advice = advice_for(call)};
    if (!follows_from_another(&mistake)) {
        report(mistake, "called %s{here} with %s for its %s and its %s.",
               call->symbol->function->name,
               read->address == written->address ? "the same memory" : "overlapping memory",
               read->name, written->name);
    }
}

/* Names two blocks whose elements overlap, if there are such. */
static bool report_blocks(const Call *call, Mistake mistake) {
    enum { MAX_BLOCKS = 2048 };

    const Signature *signature = call->symbol->signature;
    const SidePositions *at = &signature->sides[INCOMING];
    Usage usage;
    find_usage(call, &usage);
    const SideUsage *used = &usage.sides[INCOMING];
    for (int second = 1; second < used->blocks && second < MAX_BLOCKS; second++) {
        Number start = element_of(call, at->displacements, second);
        Number count = element_of(call, at->counts, second);
        for (int first = 0; first < second && count > 0; first++) {
            Number other_start = element_of(call, at->displacements, first);
            Number other_count = element_of(call, at->counts, first);
            if (other_count > 0 && start < other_start + other_count &&
                other_start < start + count && has_block(used, first) && has_block(used, second)) {
                const char *name = signature->parameters[at->displacements].name;
                report(mistake,
                       "called %s{here} with blocks that overlap: %s[%d] is %ld with a count of "
                       "%ld, and %s[%d] is %ld with a count of %ld.",
                       call->symbol->function->name, name, first, (long)other_start,
                       (long)other_count, name, second, (long)start, (long)count);
                return true;
            }
        }
    }
    return false;
}

static COLD void report_repeated_bytes(const Call *call, const Buffer *buffer) {
    const SidePositions *at = &call->symbol->signature->sides[INCOMING];
    const char *name = call->symbol->function->name;
    Mistake mistake = {
        .rule = OVERLAPPING_BUFFERS,
        .site = call->site,
        .advice = "A call may write to each place in its buffer only once.",
    };
    if (follows_from_another(&mistake)) {
        return;
    }
    if (at->displacements == ABSENT) {
        report(mistake, "called %s{here} to receive %ld of %s, whose elements overlap in memory.",
               name, (long)buffer->count, type_name(buffer->type).text);
    } else if (at->datatypes != ABSENT || !report_blocks(call, mistake)) {
        report(mistake, "called %s{here} with displacements and datatypes that overlap in its %s.",
               name, buffer->name);
    }
}

static void check_written(const Call *call, const Buffer *written, const Buffer *buffers,
                          int count) {
    Footprint footprint;
    if (!find_footprint(call, written, &footprint)) {
        return;
    }
    if (overlaps_itself(&footprint)) {
        report_repeated_bytes(call, written);
    }
    for (const Buffer *read = buffers; read < buffers + count; read++) {
        Footprint other;
        if (read != written && read->start < written->end && written->start < read->end &&
            find_footprint(call, read, &other)) {
            if (footprints_overlap(&footprint, &other)) {
                report_pair(call, read, written);
            }
            drop_layout(other.layout);
        }
    }
    drop_layout(footprint.layout);
}

void check_overlaps(const Call *call, const Buffer *buffers, int count) {
    for (int i = 0; i < count && is_examined(call->site); i++) {
        if (buffers[i].is_written) {
            check_written(call, &buffers[i], buffers, count);
        }
    }
}
