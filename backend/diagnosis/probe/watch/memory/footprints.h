/* A footprint is the bytes that a call touches in one buffer, without the holes between them. The
 * record must be locked. */
#pragma once
#include "../checks/buffers.h"
#include "layouts.h"
#pragma GCC visibility push(hidden)

typedef struct {
    /* All of the bytes lie from `start` to just before `end`. */
    Word start, end;
    /* The footprint is `count` elements from `address` on. If there is no layout, it has no holes.
     */
    Layout *layout;
    Word address;
    Number count;
} Footprint;

/* Returns false if the bytes are not known. Otherwise the caller must drop the footprint's layout.
 */
bool find_footprint(const Call *call, const Buffer *buffer, Footprint *footprint);

/* The runs of a footprint have addresses for offsets. */
Number run_count_of(const Footprint *footprint);
Run run_at(const Footprint *footprint, Number index);

/* Both may miss an overlap between very many runs. */
bool footprints_overlap(const Footprint *one, const Footprint *other);
bool overlaps_itself(const Footprint *footprint);

#pragma GCC visibility pop
