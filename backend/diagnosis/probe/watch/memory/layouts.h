/* Works out which bytes a datatype touches. The record must be locked. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Bytes that follow each other. */
typedef struct {
    Number offset, length;
} Run;

/* A list has a limited length, so it may lack runs. It never has a byte too many. */
typedef struct {
    Run *runs;
    int count, capacity;
    /* The number of runs that were offered to the list, which bounds the work of filling it. */
    int offered;
} RunList;

/* The bytes of one element. A layout is shared, since a request may outlive its datatype. */
typedef struct {
    RunList list;
    /* The distance from one element to the next. */
    Number extent;
    uint64_t hash;
    int references;
} Layout;

bool is_list_full(const RunList *list);
void append_run(RunList *list, Run run);
/* Appends `count` elements, the first of which is at `offset`. */
void append_elements(RunList *list, const Layout *element, Number offset, Number count);
void sort_runs(RunList *list);

/* Both return a reference that the caller must drop, or NULL if nothing is known. The second takes
 * over the list's memory. */
Layout *layout_of(Handle type);
Layout *layout_from(RunList list, Number extent);
void drop_layout(Layout *layout);

/* This must be called when a datatype is freed. It needs no lock. */
void forget_layout(Handle type);

#pragma GCC visibility pop
