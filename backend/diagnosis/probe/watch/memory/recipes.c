/* Asks MPI for the arguments of the call that built a datatype. */
#include "recipes.h"
#include <stdlib.h>

bool read_recipe(Handle type, Recipe *recipe) {
    TypeEnvelope envelope = envelope_of(type);
    *recipe = (Recipe){.combiner = envelope.combiner};
    if (!envelope.types) {
        return false;
    }
    recipe->integers = calloc(envelope.integers + 1, sizeof *recipe->integers);
    recipe->addresses = calloc(envelope.addresses + 1, sizeof *recipe->addresses);
    recipe->types = calloc(envelope.types, sizeof *recipe->types);
    if (recipe->integers && recipe->addresses && recipe->types &&
        !mpi.Type_get_contents(type, envelope.integers, envelope.addresses, envelope.types,
                               recipe->integers, recipe->addresses, recipe->types)) {
        recipe->type_count = envelope.types;
    }
    return recipe->type_count > 0;
}

void free_recipe(Recipe *recipe) {
    /* MPI_Type_get_contents has given a reference to each derived part. */
    for (int i = 0; i < recipe->type_count; i++) {
        TypeEnvelope part = envelope_of(recipe->types[i]);
        if (part.types || part.is_large) {
            mpi.Type_free(&recipe->types[i]);
        }
    }
    free(recipe->integers);
    free(recipe->addresses);
    free(recipe->types);
}

Elements block_in(const Recipe *recipe, int block, Number extent) {
    const int *integers = recipe->integers;
    switch (recipe->combiner) {
    case VECTOR:
        return (Elements){extent * block * integers[2], integers[1]};
    case HVECTOR:
        return (Elements){block * recipe->addresses[0], integers[1]};
    case INDEXED:
        return (Elements){.offset = extent * integers[1 + integers[0] + block],
                          .count = integers[1 + block]};
    case HINDEXED:
        return (Elements){recipe->addresses[block], integers[1 + block]};
    case INDEXED_BLOCK:
        return (Elements){.offset = extent * integers[2 + block], .count = integers[1]};
    case HINDEXED_BLOCK:
        return (Elements){recipe->addresses[block], integers[1]};
    default:
        return (Elements){0, 0};
    }
}
