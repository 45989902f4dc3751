/* Asks MPI for the shapes and the names of datatypes. */
#include "datatypes.h"
#include "check_call.h"
#include <stdio.h>

enum { CACHE_SLOTS = 256, MAX_OBJECT_NAME = 128 };

static bool is_named(Handle type) {
    int64_t integers = 0, addresses = 0, counts = 0, types = 0;
    int combiner, few_integers = 0, few_addresses = 0, few_types = 0;
    /* The older function raises an error for a type that was made with large counts. */
    if (mpi.Type_get_envelope_c) {
        mpi.Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
    } else {
        mpi.Type_get_envelope(type, &few_integers, &few_addresses, &few_types, &combiner);
    }
    return !(integers || addresses || counts || types || few_integers || few_addresses ||
             few_types);
}

static COLD Shape measure(Handle type) {
    Shape shape = {.is_predefined = is_named(type)};
    Number lower_bound;
    mpi.Type_size_x(type, &shape.size);
    mpi.Type_get_extent_x(type, &lower_bound, &shape.extent);
    mpi.Type_get_true_extent_x(type, &shape.true_start, &shape.true_extent);
    return shape;
}

bool find_shape(Handle type, Shape *shape) {
    static struct {
        Handle type;
        Number generation;
        Shape shape;
    } cache[CACHE_SLOTS];

    if (!may_be_type(type) || type == mpi.no_type) {
        return false;
    }
    __auto_type entry = &cache[mix(0, type) % CACHE_SLOTS];
    bool is_fresh = entry->shape.is_predefined || entry->generation == check_generation;
    if (entry->type != type || !is_fresh) {
        entry->type = type;
        entry->generation = check_generation;
        entry->shape = measure(type);
    }
    *shape = entry->shape;
    return true;
}

COLD TypeName type_name(Handle type) {
    Shape shape;
    if (!find_shape(type, &shape)) {
        return type == mpi.no_type ? (TypeName){"MPI_DATATYPE_NULL"}
                                   : (TypeName){"an invalid datatype"};
    }

    char given[MAX_OBJECT_NAME] = "";
    int length;
    mpi.Type_get_name(type, given, &length);
    TypeName name = {"a derived datatype"};
    if (*given) {
        snprintf(name.text, sizeof name.text, shape.is_predefined ? "%.60s" : "\"%.60s\"", given);
    }
    return name;
}
