/* Puts into words those arguments of a collective that must be the same on all members, and that
 * are no root, operation, count or type. */
#include "arguments/usage.h"
#include "collectives.h"
#include <stdio.h>

enum { MAX_DIMENSIONS = 8, MAX_GRIDS = 64, MAX_LIST = 128 };

void note_in_place(Collective *collective) {
    static Number words[2];
    if (!words[0]) {
        words[0] = intern_text("a send buffer");
        words[1] = intern_text("MPI_IN_PLACE");
    }
    collective->step.shared_arguments = words[collective->args[0] == (Word)IN_PLACE];
}

typedef struct {
    char text[MAX_LIST];
} List;

/* Any value but 0 means the same in a list of flags. */
static List list_of(Word array, int length, bool has_flags) {
    List list = {""};
    int used = 0;
    for (int i = 0; i < length; i++) {
        int value = ((const int *)array)[i];
        used += snprintf(list.text + used, MAX_LIST - used, "%s%d", i ? ", " : "",
                         has_flags ? value != 0 : value);
    }
    return list;
}

int watch_grid_creation(Call *call) {
    enum { COMMUNICATOR, DIMENSIONS, SIZES, PERIODS };

    /* The record has little room for texts, so only the first grids get one. */
    static int grids;
    const Word *args = call->args;
    int dimensions = args[DIMENSIONS];
    bool is_readable = dimensions > 0 && dimensions <= MAX_DIMENSIONS &&
                       may_be_address(args[SIZES]) && may_be_address(args[PERIODS]);

    Collective collective;
    if (enter_collective_on(&collective, call, args[COMMUNICATOR]) && is_readable &&
        grids < MAX_GRIDS) {
        grids++;
        char words[3 * MAX_LIST];
        snprintf(words, sizeof words, "dims = {%s} and periods = {%s}",
                 list_of(args[SIZES], dimensions, false).text,
                 list_of(args[PERIODS], dimensions, true).text);
        collective.step.shared_arguments = intern_text(words);
    }
    return finish_collective(&collective);
}
