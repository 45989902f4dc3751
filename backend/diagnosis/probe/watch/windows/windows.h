/* This is what the rest of the watch needs of the part that follows one-sided communication. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

Handler watch_win_create, watch_win_create_dynamic, watch_win_allocate, watch_win_allocate_shared,
    watch_win_free, watch_win_attach, watch_win_detach;
Handler watch_fence, watch_win_post, watch_win_start, watch_win_complete, watch_win_wait,
    watch_win_test;
Handler watch_win_lock, watch_win_unlock, watch_win_lock_all, watch_win_unlock_all, watch_flush,
    watch_flush_all, watch_flush_local, watch_flush_local_all;
Handler watch_access;

/* Reports the epochs that are still open at MPI_Finalize. The record must be locked. */
void check_windows_at_finalize(const CallSite *finalize_site);

/* Strict mode calls this when a blocking collective has returned, just before `leave`. */
void begin_window_phase(const Context *context);

#pragma GCC visibility pop
