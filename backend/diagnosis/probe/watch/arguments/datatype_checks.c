/* Checks the arguments of the calls that build datatypes, or that lay data out by them. */
#include "../checks/datatypes.h"
#include "inspection.h"
#include "own_checks.h"

static void check_order(Inspection *inspection, int order) {
    if (order != ORDER_C && order != ORDER_FORTRAN) {
        flag_argument(inspection, INVALID, NULL,
                      "order = %d, but it must be MPI_ORDER_C or MPI_ORDER_FORTRAN.", order);
    }
}

void check_subarray(Inspection *inspection) {
    enum { DIMENSIONS, SIZES, SUBSIZES, STARTS, ORDER };

    const Call *call = inspection->call;
    int dimensions = call->args[DIMENSIONS];
    /* The standard allows no empty subarray, but programs make one for a rank that has no share. */
    enum Verdict worst = INVALID;
    for (int i = 0; i < dimensions; i++) {
        worst = element_of(call, SUBSIZES, i) == 0 ? DOUBTFUL : worst;
    }

    for (int i = 0; i < dimensions; i++) {
        Number size = element_of(call, SIZES, i);
        Number subsize = element_of(call, SUBSIZES, i);
        Number start = element_of(call, STARTS, i);
        if (size < 1) {
            flag_argument(inspection, worst, NULL,
                          "array_of_sizes[%d] = %ld, but it must be 1 or more.", i, size);
        } else if (subsize < 1 || subsize > size) {
            flag_argument(inspection, worst, NULL,
                          "array_of_subsizes[%d] = %ld, but it must be from 1 to the array's size, "
                          "%ld.",
                          i, subsize, size);
        } else if (start < 0 || start > size - subsize) {
            flag_argument(inspection, worst, "The starts count from 0, in Fortran too.",
                          "array_of_starts[%d] = %ld, but %ld of %ld elements can start only from "
                          "0 to %ld.",
                          i, start, subsize, size, size - subsize);
        }
    }
    check_order(inspection, call->args[ORDER]);
}

void check_distributed_array(Inspection *inspection) {
    enum { SIZE, RANK, DIMENSIONS, GLOBAL_SIZES, DISTRIBUTIONS, ARGUMENTS, GRID_SIZES, ORDER };

    const Word *args = inspection->args;
    int size = args[SIZE];
    int rank = args[RANK];
    if (rank >= size) {
        flag_argument(inspection, INVALID, NULL, "rank = %d, but size is only %d.", rank, size);
    }
    double processes = 1;
    for (int i = 0; i < (int)args[DIMENSIONS]; i++) {
        processes *= ((const int *)args[GRID_SIZES])[i];
    }
    /* MPIs ignore the entry for a dimension that is not distributed. */
    if (processes != size) {
        flag_argument(inspection, DOUBTFUL, NULL,
                      "array_of_psizes for a grid of %.0f processes, but size is %d.", processes,
                      size);
    }
    check_order(inspection, args[ORDER]);
}

void check_packing(Inspection *inspection) {
    const Call *call = inspection->call;
    const SidePositions *sides = call->symbol->signature->sides;
    bool is_packing = sides[INCOMING].position != ABSENT;
    const SidePositions *packed = &sides[is_packing ? INCOMING : OUTGOING];
    const SidePositions *data = &sides[is_packing ? OUTGOING : INCOMING];

    Number position = element_of(call, packed->position, 0);
    Number size = number_at(inspection, packed->count);
    Number count = number_at(inspection, data->count);
    Shape shape;
    if (position < 0) {
        flag_argument(inspection, INVALID, "Set it to 0 before the first call.",
                      "position = %ld, but it must be 0 or more.", position);
    } else if (find_shape(call->args[data->datatype], &shape) && count * shape.size > 0 &&
               position + count * shape.size > size) {
        flag_argument(inspection, INVALID,
                      "The position must be 0 before the first call. MPI_Pack_size says how much "
                      "room data takes.",
                      "%s = %ld and position = %ld, but %ld %s%s take %ld bytes.",
                      name_at(inspection, packed->count), size, position, count,
                      shape.is_predefined ? "" : "of ", type_name(call->args[data->datatype]).text,
                      count * shape.size);
    }
}

void check_view(Inspection *inspection) {
    enum { FILE_HANDLE_AT, DISPLACEMENT, ELEMENT_TYPE, FILE_TYPE };

    check_committed(inspection, ELEMENT_TYPE, ABSENT, DOUBTFUL);
    check_committed(inspection, FILE_TYPE, ABSENT, DOUBTFUL);
}
