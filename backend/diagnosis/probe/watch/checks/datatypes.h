/* Says what the checks need to know about a datatype. The record must be locked. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

typedef struct {
    /* The bytes of data in one element, and the distance from one element to the next. */
    Number size, extent;
    /* One element's data lies within `true_extent` bytes from the offset `true_start` on. */
    Number true_start, true_extent;
    bool is_predefined;
} Shape;

typedef struct {
    char text[64];
} TypeName;

/* Returns false if the handle is null, freed or no datatype at all. MPI must not be asked about
 * such a handle, since it would end the program in a call that the program has not made. */
bool is_usable_type(Handle type);
/* Returns the number of datatypes from which a usable one was made. */
Number part_count_of(Handle type);
/* Returns false if the datatype is not usable. */
bool find_shape(Handle type, Shape *shape);

/* Returns a datatype's name for a sentence: "MPI_INT", the name that the program has given it, or
 * the words "a derived datatype". Use it as in `printf("%s", type_name(type).text)`. */
TypeName type_name(Handle type);

#pragma GCC visibility pop
