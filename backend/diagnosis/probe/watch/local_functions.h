/* This lists the functions that the watch stands in for only to check their arguments and to follow
 * handles. They involve no other rank, so they are neither in the profile nor a sign of progress.
 * The columns are those of functions.h. */

/* Communicators and groups. */
PLAIN(Comm_rank, comm_rank, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_size, comm_size, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_test_inter, comm_test_inter, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_remote_size, comm_remote_size, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_compare, comm_compare, 3, pass_on, LOCAL_CALL)
PLAIN(Comm_group, comm_group, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_remote_group, comm_remote_group, 2, pass_on, LOCAL_CALL)
PLAIN(Win_get_group, win_get_group, 2, pass_on, LOCAL_CALL)
PLAIN(File_get_group, file_get_group, 2, pass_on, LOCAL_CALL)
PLAIN(Group_size, group_size, 2, pass_on, LOCAL_CALL)
PLAIN(Group_rank, group_rank, 2, pass_on, LOCAL_CALL)
PLAIN(Group_compare, group_compare, 3, pass_on, LOCAL_CALL)
PLAIN(Group_union, group_union, 3, pass_on, LOCAL_CALL)
PLAIN(Group_intersection, group_intersection, 3, pass_on, LOCAL_CALL)
PLAIN(Group_difference, group_difference, 3, pass_on, LOCAL_CALL)
PLAIN(Group_incl, group_incl, 4, pass_on, LOCAL_CALL)
PLAIN(Group_excl, group_excl, 4, pass_on, LOCAL_CALL)
PLAIN(Group_range_incl, group_range_incl, 4, pass_on, LOCAL_CALL)
PLAIN(Group_range_excl, group_range_excl, 4, pass_on, LOCAL_CALL)
PLAIN(Group_translate_ranks, group_translate_ranks, 5, pass_on, LOCAL_CALL)
PLAIN(Group_free, group_free, 1, pass_on, LOCAL_CALL)

/* Topologies. */
PLAIN(Dims_create, dims_create, 3, pass_on, LOCAL_CALL)
PLAIN(Cartdim_get, cartdim_get, 2, pass_on, LOCAL_CALL)
PLAIN(Cart_get, cart_get, 5, pass_on, LOCAL_CALL)
PLAIN(Cart_coords, cart_coords, 4, pass_on, LOCAL_CALL)
PLAIN(Cart_rank, cart_rank, 3, pass_on, LOCAL_CALL)
PLAIN(Cart_shift, cart_shift, 5, pass_on, LOCAL_CALL)

/* Datatypes. */
COUNTED(Type_contiguous, type_contiguous, 3, pass_on, LOCAL_CALL)
COUNTED(Type_vector, type_vector, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_hvector, type_create_hvector, 5, pass_on, LOCAL_CALL)
PLAIN(Type_hvector, type_hvector, 5, pass_on, LOCAL_CALL)
COUNTED(Type_indexed, type_indexed, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_hindexed, type_create_hindexed, 5, pass_on, LOCAL_CALL)
PLAIN(Type_hindexed, type_hindexed, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_indexed_block, type_create_indexed_block, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_hindexed_block, type_create_hindexed_block, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_struct, type_create_struct, 5, pass_on, LOCAL_CALL)
PLAIN(Type_struct, type_struct, 5, pass_on, LOCAL_CALL)
COUNTED(Type_create_subarray, type_create_subarray, 7, pass_on, LOCAL_CALL)
COUNTED(Type_create_darray, type_create_darray, 10, pass_on, LOCAL_CALL)
COUNTED(Type_create_resized, type_create_resized, 4, pass_on, LOCAL_CALL)
PLAIN(Type_dup, type_dup, 2, pass_on, UNTIMED)
PLAIN(Type_create_f90_real, type_create_f90_real, 3, pass_on, LOCAL_CALL)
PLAIN(Type_create_f90_complex, type_create_f90_complex, 3, pass_on, LOCAL_CALL)
PLAIN(Type_create_f90_integer, type_create_f90_integer, 2, pass_on, LOCAL_CALL)
PLAIN(Type_get_contents, type_get_contents, 7, pass_on, LOCAL_CALL)
PLAIN(Type_commit, type_commit, 1, pass_on, LOCAL_CALL)
COUNTED(Type_size, type_size, 2, pass_on, LOCAL_CALL)
COUNTED(Type_get_extent, type_get_extent, 3, pass_on, LOCAL_CALL)
COUNTED(Type_get_true_extent, type_get_true_extent, 3, pass_on, LOCAL_CALL)
COUNTED(Get_count, get_count, 3, pass_on, LOCAL_CALL)
COUNTED(Get_elements, get_elements, 3, pass_on, LOCAL_CALL)
PLAIN(File_get_view, file_get_view, 5, pass_on, LOCAL_CALL)

/* Buffers. */
COUNTED(Pack_size, pack_size, 4, pass_on, LOCAL_CALL)
COUNTED(Pack, pack, 7, pass_on, LOCAL_CALL)
COUNTED(Unpack, unpack, 7, pass_on, LOCAL_CALL)
COUNTED(Reduce_local, reduce_local, 5, pass_on, LOCAL_CALL)

/* Operations, hints and error handlers. */
COUNTED(Op_create, op_create, 3, watch_operation_creation, LOCAL_CALL)
PLAIN(Op_free, op_free, 1, pass_on, LOCAL_CALL)
PLAIN(Info_create, info_create, 1, pass_on, LOCAL_CALL)
PLAIN(Info_dup, info_dup, 2, pass_on, LOCAL_CALL)
PLAIN(Comm_get_info, comm_get_info, 2, pass_on, LOCAL_CALL)
PLAIN(Win_get_info, win_get_info, 2, pass_on, LOCAL_CALL)
PLAIN(File_get_info, file_get_info, 2, pass_on, LOCAL_CALL)
PLAIN(Info_free, info_free, 1, pass_on, LOCAL_CALL)
PLAIN(File_set_errhandler, file_set_errhandler, 2, pass_on, LOCAL_CALL)

/* Open MPI 4 lacks these. */
#ifndef OPEN_MPI
PLAIN(Type_get_contents_c, type_get_contents_c, 9, pass_on, LOCAL_CALL)
PLAIN(Group_from_session_pset, group_from_session_pset, 3, pass_on, LOCAL_CALL)
PLAIN(Info_create_env, info_create_env, 3, pass_on, LOCAL_CALL)
PLAIN(Session_get_info, session_get_info, 2, pass_on, LOCAL_CALL)
PLAIN(Session_get_pset_info, session_get_pset_info, 3, pass_on, LOCAL_CALL)
#endif
