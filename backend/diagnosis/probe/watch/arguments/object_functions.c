/* Describes the functions that make, examine and free MPI's objects. */
#include "notation.h"

// clang-format off
const Description OBJECT_FUNCTIONS[] = {
    {"Win_create",
     {BUFFER("base", IN, "window memory"), SIZE("size", IN), POSITIVE("disp_unit"), INFO, COMM,
      NEW(WINDOW, "win")}},
    {NULL},
};
// clang-format on
