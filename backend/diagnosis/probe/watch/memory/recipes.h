/* Says how a derived datatype was built. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* MPICH numbers the constructors from 1, and Open MPI from 0. */
#ifdef OPEN_MPI
enum { FIRST_COMBINER = 0 };
#else
enum { FIRST_COMBINER = 1 };
#endif

enum Combiner {
    DUPLICATE = FIRST_COMBINER + 1,
    CONTIGUOUS,
    VECTOR,
    HVECTOR = FIRST_COMBINER + 5,
    INDEXED,
    HINDEXED = FIRST_COMBINER + 8,
    INDEXED_BLOCK,
    STRUCT = FIRST_COMBINER + 11,
    SUBARRAY,
    RESIZED = FIRST_COMBINER + 17,
    HINDEXED_BLOCK,
};

/* The arguments of the call that built a datatype, as MPI_Type_get_contents gives them. */
typedef struct {
    int combiner, type_count;
    int *integers;
    intptr_t *addresses;
    Handle *types;
} Recipe;

typedef struct {
    Number offset, count;
} Elements;

/* Returns false for a datatype that is predefined, or that was made with large counts. */
bool read_recipe(Handle type, Recipe *recipe);
void free_recipe(Recipe *recipe);
/* Returns one block of a vector or of an indexed datatype. */
Elements block_in(const Recipe *recipe, int block, Number extent);

#pragma GCC visibility pop
