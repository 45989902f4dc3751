/* Flattens a datatype into runs of bytes, by following the calls that built it. */
#include "layouts.h"
#include "../checks/datatypes.h"
#include "recipes.h"
#include <stdlib.h>

enum { MAX_RUNS = 1 << 12, MAX_STRICT_RUNS = 1 << 17, MAX_NESTING = 12, CACHE_SLOTS = 64 };

bool is_list_full(const RunList *list) {
    return list->offered >= (is_strict ? MAX_STRICT_RUNS : MAX_RUNS);
}

void append_run(RunList *list, Run run) {
    list->offered++;
    if (run.length <= 0) {
        return;
    }
    Run *last = list->count ? &list->runs[list->count - 1] : NULL;
    if (last && last->offset + last->length == run.offset) {
        last->length += run.length;
        return;
    }

    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 4;
        Run *larger = realloc(list->runs, capacity * sizeof *larger);
        if (!larger) {
            return;
        }
        list->runs = larger;
        list->capacity = capacity;
    }
    list->runs[list->count++] = run;
}

void append_elements(RunList *list, const Layout *element, Number offset, Number count) {
    const Run *runs = element->list.runs;
    if (count <= 0 || element->list.count == 0) {
        list->offered++;
        return;
    }
    if (element->list.count == 1 && runs[0].length == element->extent) {
        append_run(list, (Run){offset + runs[0].offset, count * element->extent});
        return;
    }

    for (Number i = 0; i < count && !is_list_full(list); i++) {
        for (int j = 0; j < element->list.count && !is_list_full(list); j++) {
            append_run(list, (Run){offset + i * element->extent + runs[j].offset, runs[j].length});
        }
    }
}

static int compare_runs(const void *one, const void *other) {
    Number first = ((const Run *)one)->offset;
    Number second = ((const Run *)other)->offset;
    return (first > second) - (first < second);
}

void sort_runs(RunList *list) {
    for (int i = 1; i < list->count; i++) {
        if (list->runs[i].offset < list->runs[i - 1].offset) {
            qsort(list->runs, list->count, sizeof *list->runs, compare_runs);
            return;
        }
    }
}

static Layout flatten(Handle type, int level);

static void append_struct(RunList *list, const Recipe *recipe, int level) {
    for (int i = 0; i < recipe->type_count && !is_list_full(list); i++) {
        Layout member = flatten(recipe->types[i], level + 1);
        append_elements(list, &member, recipe->addresses[i], recipe->integers[1 + i]);
        free(member.list.runs);
    }
}

/* Appends the rows of a subarray. A row lies along the dimension that varies fastest. */
static void append_subarray(RunList *list, const int *integers, const Layout *element) {
    int dimensions = integers[0];
    const int *sizes = integers + 1;
    const int *subsizes = sizes + dimensions;
    const int *starts = subsizes + dimensions;
    bool is_c_order = starts[dimensions] == ORDER_C;
    int fastest = is_c_order ? dimensions - 1 : 0;

    for (Number row = 0; dimensions > 0 && !is_list_full(list); row++) {
        Number index = starts[fastest];
        Number stride = sizes[fastest];
        Number rest = row;
        for (int step = 1; step < dimensions; step++) {
            int dimension = is_c_order ? fastest - step : step;
            if (subsizes[dimension] <= 0) {
                return;
            }
            index += (starts[dimension] + rest % subsizes[dimension]) * stride;
            rest /= subsizes[dimension];
            stride *= sizes[dimension];
        }
        if (rest > 0) {
            return;
        }
        append_elements(list, element, index * element->extent, subsizes[fastest]);
    }
}

/* Appends the runs of a datatype that was built from one other. */
static void append_repeated(RunList *list, const Recipe *recipe, int level) {
    Layout element = flatten(recipe->types[0], level + 1);
    if (recipe->combiner == DUPLICATE || recipe->combiner == RESIZED) {
        append_elements(list, &element, 0, 1);
    } else if (recipe->combiner == CONTIGUOUS) {
        append_elements(list, &element, 0, recipe->integers[0]);
    } else if (recipe->combiner == SUBARRAY) {
        append_subarray(list, recipe->integers, &element);
    } else {
        for (int i = 0; i < recipe->integers[0] && !is_list_full(list); i++) {
            Elements block = block_in(recipe, i, element.extent);
            append_elements(list, &element, block.offset, block.count);
        }
    }
    free(element.list.runs);
}

static Layout flatten(Handle type, int level) {
    Layout layout = {0};
    Number size = 0, lower_bound, true_start, true_extent;
    mpi.Type_size_x(type, &size);
    mpi.Type_get_extent_x(type, &lower_bound, &layout.extent);
    mpi.Type_get_true_extent_x(type, &true_start, &true_extent);
    if (size <= 0 || level > MAX_NESTING) {
        return layout;
    }

    Recipe recipe;
    if (!read_recipe(type, &recipe)) {
        if (size == true_extent) {
            append_run(&layout.list, (Run){true_start, size});
        }
    } else if (recipe.combiner == STRUCT) {
        append_struct(&layout.list, &recipe, level);
    } else {
        append_repeated(&layout.list, &recipe, level);
    }
    free_recipe(&recipe);

    /* An MPI may describe a datatype by a simpler one that it has put in its place. */
    for (int i = 0; i < layout.list.count; i++) {
        const Run *run = &layout.list.runs[i];
        if (run->offset < true_start || run->offset + run->length > true_start + true_extent) {
            layout.list.count = 0;
        }
    }
    return layout;
}

Layout *layout_from(RunList list, Number extent) {
    Layout *layout = list.count ? malloc(sizeof *layout) : NULL;
    if (!layout) {
        free(list.runs);
        return NULL;
    }
    sort_runs(&list);
    *layout = (Layout){.list = list, .extent = extent, .hash = mix(SEED, extent), .references = 1};
    for (int i = 0; i < list.count; i++) {
        layout->hash = mix(mix(layout->hash, list.runs[i].offset), list.runs[i].length);
    }
    return layout;
}

void drop_layout(Layout *layout) {
    if (layout && --layout->references == 0) {
        free(layout->list.runs);
        free(layout);
    }
}

static struct {
    _Atomic Handle type;
    Layout *layout;
} cache[CACHE_SLOTS];

COLD Layout *layout_of(Handle type) {
    __auto_type entry = &cache[mix(0, type) % CACHE_SLOTS];
    if (entry->type != type) {
        Layout flat = flatten(type, 0);
        drop_layout(entry->layout);
        entry->layout = layout_from(flat.list, flat.extent);
        entry->type = type;
    }
    if (entry->layout) {
        entry->layout->references++;
    }
    return entry->layout;
}

void forget_layout(Handle type) {
    cache[mix(0, type) % CACHE_SLOTS].type = 0;
}
