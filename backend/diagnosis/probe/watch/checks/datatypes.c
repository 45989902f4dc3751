/* Asks MPI for the shapes and the names of datatypes. */
#include "datatypes.h"
#include "../handles/registry.h"
#include "check_call.h"
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_SLOTS = 256, MAX_OBJECT_NAME = 128 };

#ifdef OPEN_MPI
/* An object of Open MPI begins with the address of its class.  In a build for debugging it begins
 * with a constant, which the predefined datatypes have too. */
static COLD bool looks_like_type(Handle type) {
    Word page = type & -(Word)getpagesize();
    if (type % sizeof(Word) || msync((void *)page, type - page + sizeof(Word), MS_ASYNC) != 0) {
        return false;
    }
    static Word derived_class;
    if (!derived_class) {
        derived_class = (Word)find_variable("ompi_datatype_t_class");
    }
    Word predefined_class = *(const Word *)mpi.byte;
    Word first = *(const Word *)type;
    return !derived_class || first == derived_class || first == predefined_class;
}
#else
static bool looks_like_type(Handle type) {
    return may_be_type(type);
}
#endif

bool is_usable_type(Handle type) {
    if (!may_be_type(type) || type == mpi.no_type) {
        return false;
    }
    HandleFacts facts = use_handle(type);
    if (facts.state == UNKNOWN_HANDLE) {
        return looks_like_type(type);
    }
    return facts.kind == DATATYPE_HANDLE && facts.state != FREED_HANDLE;
}

Number part_count_of(Handle type) {
    int64_t integers, addresses, counts, types = 0;
    int combiner, few_integers, few_addresses, few_types = 0;
    /* The older function raises an error for a type that was made with large counts. */
    if (mpi.Type_get_envelope_c) {
        mpi.Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
        return types;
    }
    mpi.Type_get_envelope(type, &few_integers, &few_addresses, &few_types, &combiner);
    return few_types;
}

static COLD Shape measure(Handle type) {
    Shape shape = {.is_predefined = part_count_of(type) == 0};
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

    __auto_type entry = &cache[mix(0, type) % CACHE_SLOTS];
    bool is_fresh = entry->shape.is_predefined || entry->generation == check_generation;
    if (entry->type != type || !type || !is_fresh) {
        if (!is_usable_type(type)) {
            return false;
        }
        entry->type = type;
        entry->generation = check_generation;
        entry->shape = measure(type);
    }
    *shape = entry->shape;
    return true;
}

COLD TypeName type_name(Handle type) {
    if (type == mpi.no_type) {
        return (TypeName){"MPI_DATATYPE_NULL"};
    }
    Shape shape;
    if (!find_shape(type, &shape)) {
        return (TypeName){"an invalid datatype"};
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
