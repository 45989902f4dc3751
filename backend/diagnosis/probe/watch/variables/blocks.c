/* Flattens a datatype into blocks of basic datatypes, by following the calls that built it.
 *
 * Blocks that touch are not joined, since they may lie in different variables. */
#include "blocks.h"
#include "../memory/recipes.h"

enum { MAX_NESTING = 12, MAX_STEPS = 200, MAX_OBJECT_NAME = 128 };

typedef struct {
    BufferUse *use;
    int steps;
} Walk;

static bool may_go_on(Walk *walk) {
    if (walk->use->block_count == MAX_TYPE_BLOCKS || ++walk->steps > MAX_STEPS) {
        walk->use->has_all_blocks = false;
        return false;
    }
    return true;
}

static Number extent_of(Handle type) {
    Number lower_bound, extent = 0;
    mpi.Type_get_extent_x(type, &lower_bound, &extent);
    return extent;
}

static Number true_start_of(Handle type) {
    Number start = 0, extent;
    mpi.Type_get_true_extent_x(type, &start, &extent);
    return start;
}

static void add_elements(Walk *walk, Handle type, Elements elements, int level);

static void add_element(Walk *walk, Handle type, const Recipe *recipe, Number offset, int level) {
    Handle part = recipe->types[0];
    int combiner = recipe->combiner;
    int count = recipe->integers[0];
    /* Two arrays can be joined by a stride that is the distance between them. */
    walk->use->has_byte_offsets |= combiner == STRUCT || combiner == HINDEXED ||
                                   combiner == HINDEXED_BLOCK ||
                                   (combiner == HVECTOR && count == 2);

    switch (combiner) {
    case DUPLICATE:
    case RESIZED:
        add_elements(walk, part, (Elements){offset, 1}, level);
        break;
    case CONTIGUOUS:
        add_elements(walk, part, (Elements){offset, count}, level);
        break;
    case STRUCT:
        for (int i = 0; i < recipe->type_count && may_go_on(walk); i++) {
            Elements member = {offset + recipe->addresses[i], recipe->integers[1 + i]};
            add_elements(walk, recipe->types[i], member, level);
        }
        break;
    case VECTOR:
    case HVECTOR:
    case INDEXED:
    case HINDEXED:
    case INDEXED_BLOCK:
    case HINDEXED_BLOCK:
        for (int i = 0; i < count && may_go_on(walk); i++) {
            Elements block = block_in(recipe, i, extent_of(part));
            add_elements(walk, part, (Elements){offset + block.offset, block.count}, level);
        }
        break;
    default:
        /* The first element of a subarray stands for all. */
        offset += true_start_of(type) - true_start_of(part);
        add_elements(walk, part, (Elements){offset, 1}, level);
        walk->use->has_all_blocks = false;
    }
}

static void add_elements(Walk *walk, Handle type, Elements elements, int level) {
    BufferUse *use = walk->use;
    Number size = 0;
    mpi.Type_size_x(type, &size);
    if (size <= 0 || elements.count <= 0 || !may_go_on(walk)) {
        return;
    }
    if (level > MAX_NESTING || envelope_of(type).is_large) {
        use->has_all_blocks = false;
        use->has_byte_offsets = true;
        return;
    }

    Recipe recipe;
    if (read_recipe(type, &recipe)) {
        for (Number i = 0; i < elements.count && may_go_on(walk); i++) {
            add_element(walk, type, &recipe, elements.offset + i * extent_of(type), level + 1);
        }
    } else {
        char name[MAX_OBJECT_NAME] = "";
        int length;
        mpi.Type_get_name(type, name, &length);
        use->blocks[use->block_count++] =
            (TypeBlock){elements.offset, elements.count, intern_text(name), size};
    }
    free_recipe(&recipe);
}

void list_blocks(Handle type, BufferUse *use) {
    use->has_all_blocks = true;
    add_elements(&(Walk){use}, type, (Elements){0, 1}, 0);
}
