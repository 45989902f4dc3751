/* Finds a count that reaches beyond its buffer, and a buffer that was freed, before MPI gets them.
 */
#include "overruns.h"
#include "../memory/recipes.h"
#include "../../sanitizers.h"
#include "datatypes.h"
#include "heap.h"
#include "violations.h"
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NESTING = 8 };

/* Returns whether a datatype gives offsets in bytes. Those may be the distances between separate
 * objects, as MPI_Get_address measures them. */
static bool has_byte_offsets(Handle type, int level) {
    if (part_count_of(type) == 0) {
        return false;
    }
    if (level > MAX_NESTING || envelope_of(type).addresses > 0) {
        return true;
    }

    Recipe recipe;
    bool has_offsets = !read_recipe(type, &recipe) || has_byte_offsets(recipe.types[0], level + 1);
    free_recipe(&recipe);
    return has_offsets;
}

/* Returns whether a buffer with gaps that leaves its block can only have been meant to stay in it.
 */
static bool is_one_object(const Buffer *buffer, const Shape *shape, HeapBlock block) {
    if (buffer->is_dense) {
        return true;
    }
    /* The displacements of a call such as MPI_Alltoallv may lead to other objects too, so the
     * buffer must end in the bytes that the allocator keeps between two blocks, or be regular. */
    bool is_regular =
        shape->size < shape->extent && buffer->start == buffer->address + shape->true_start &&
        buffer->end == buffer->start + (buffer->count - 1) * shape->extent + shape->true_extent;
    if (!is_regular) {
        return buffer->start >= block.start && buffer->end <= block.end + sizeof(size_t);
    }
    bool does_first_fit =
        buffer->start >= block.start && buffer->start + shape->true_extent <= block.end;
    return (does_first_fit && shape->extent <= block.end - block.start) ||
           !has_byte_offsets(buffer->type, 0);
}

/* Returns the number of elements that fit from the buffer's address to the end of the block. */
static Number room_in(const Buffer *buffer, const Shape *shape, HeapBlock block) {
    Number spare = block.end - buffer->address - shape->true_start - shape->true_extent;
    return spare < 0 || shape->extent <= 0 ? 0 : spare / shape->extent + 1;
}

static const char *advice_on(const Buffer *buffer, const Shape *shape, HeapBlock block,
                             bool is_on_heap) {
    if (is_on_heap && shape->extent > 1 && block.end - block.start == buffer->count) {
        return "The number of bytes equals the number of elements, so the allocation probably "
               "lacks a sizeof, as in malloc(n * sizeof *buffer).";
    }
    if (shape->extent > 1 && block.end - buffer->address == buffer->count) {
        return "A count is a number of elements, and not of bytes.";
    }
    if (buffer->is_written) {
        return "A buffer must have room for the whole count, even if less arrives. Make it "
               "larger, or correct the count or the datatype.";
    }
    return "MPI reads as many elements as the count says. Correct the count or the datatype, or "
           "make the buffer larger.";
}

/* `object` names the block, as in "an allocated block of 40 bytes". */
static void report_overrun(const Call *call, const Buffer *buffer, const Shape *shape,
                           HeapBlock block, const char *object, bool is_on_heap) {
    const char *function = call->symbol->function->name;
    Mistake mistake = {BUFFER_OVERRUN, call->site};
    if (buffer->start < block.start) {
        mistake.advice = "Check the address and the displacements.";
        report(mistake, "gave %s{here} a %s that begins %td bytes before %s.", function,
               buffer->name, block.start - buffer->start, object);
        return;
    }

    char elements[100];
    if (shape->is_predefined) {
        snprintf(elements, sizeof elements, "%s", type_name(buffer->type).text);
    } else {
        snprintf(elements, sizeof elements, "%s of %s", buffer->count == 1 ? "element" : "elements",
                 type_name(buffer->type).text);
    }
    char place[48] = "";
    if (buffer->address > block.start) {
        snprintf(place, sizeof place, "%td bytes into ", buffer->address - block.start);
    }
    mistake.advice = advice_on(buffer, shape, block, is_on_heap);
    report(mistake, "called %s{here} for %ld %s, but its %s has room for %ld. The buffer is %s%s.",
           function, (long)buffer->count, elements, buffer->name,
           (long)room_in(buffer, shape, block), place, object);
}

static void report_gone(const Call *call, const Buffer *buffer, const char *fate) {
    Mistake mistake = {
        .rule = BUFFER_OVERRUN,
        .site = call->site,
        .advice = "A buffer must stay allocated for as long as MPI uses it.",
    };
    report(mistake, "called %s{here}, but its %s %s.", call->symbol->function->name, buffer->name,
           fate);
}

static COLD void check_overrun(const Call *call, const Buffer *buffer, HeapBlock block) {
    Shape shape;
    if (find_shape(buffer->type, &shape) && is_one_object(buffer, &shape, block)) {
        char object[64];
        snprintf(object, sizeof object, "an allocated block of %td bytes", block.end - block.start);
        report_overrun(call, buffer, &shape, block, object, true);
    }
}

/* Returns the first byte that the call touches and that AddressSanitizer forbids, or NULL. Of a
 * buffer with gaps, only the two ends are known to be touched. */
static const char *first_forbidden(const Buffer *buffer) {
    if (buffer->is_dense) {
        return first_poisoned(buffer->start, buffer->end - buffer->start);
    }
    const char *first = first_poisoned(buffer->start, 1);
    return first ? first : first_poisoned(buffer->end - 1, 1);
}

static COLD void ask_sanitizer(const Call *call, const Buffer *buffer) {
    const char *forbidden = first_forbidden(buffer);
    enum Poison poison = forbidden ? poison_at(forbidden) : POISONED_ON_PURPOSE;
    Shape shape;
    if (poison == POISONED_ON_PURPOSE || !find_shape(buffer->type, &shape)) {
        return;
    }

    bool is_gone = forbidden == buffer->start && poison != OUTSIDE_OBJECTS;
    if (is_gone) {
        report_gone(call, buffer,
                    poison == FREED ? "had been freed" : "is a variable whose block had ended");
        return;
    }
    SanitizedObject object;
    if (!find_sanitized_object(buffer->address ? buffer->address : buffer->start, &object)) {
        return;
    }
    HeapBlock block = {object.start, object.start + object.size};
    bool is_its_object = buffer->address >= block.start && buffer->address <= block.end;
    if (is_its_object && (buffer->start < block.start || buffer->end > block.end)) {
        report_overrun(call, buffer, &shape, block, object.words, object.is_on_heap);
    }
}

void check_allocation(const Call *call, const Buffer *buffer) {
    HeapBlock block;
    if (has_address_sanitizer) {
        ask_sanitizer(call, buffer);
    } else if (find_heap_block(buffer->is_dense ? buffer->start : buffer->address, &block)) {
        bool is_outside = buffer->start < block.start || buffer->end > block.end;
        /* The displacement of a dense buffer may have led to another block than its address is in.
         */
        if (is_outside && buffer->address >= block.start && buffer->address <= block.end) {
            check_overrun(call, buffer, block);
        }
    } else if (was_freed(buffer->start)) {
        report_gone(call, buffer, "had been freed");
    }
}
