/* These are the checks that the descriptions of single functions name. */
#pragma once
#include "parameters.h"
#pragma GCC visibility push(hidden)

/* handle_checks.c */
OwnCheck note_file_error_handler;

/* reduction_checks.c */
OwnCheck check_fetch, check_swap;

/* datatype_checks.c */
OwnCheck check_subarray, check_distributed_array, check_packing, check_view;

/* group_checks.c */
OwnCheck check_intra, check_inter, check_color, check_subgroup, check_leaders, check_selection,
    check_ranges, check_translation;

/* topology_checks.c */
OwnCheck check_factors, check_new_grid, check_grid, check_grid_room, check_coordinates,
    check_direction, check_new_graph, check_adjacent_ranks, check_has_topology;

/* window_checks.c */
OwnCheck check_fence, check_post, check_start, check_lock, check_lock_all, check_open;

#pragma GCC visibility pop
