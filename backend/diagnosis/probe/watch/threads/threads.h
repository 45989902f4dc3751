/* Follows a rank's threads, and checks their calls against MPI's rules for threads.
 *
 * Whether two threads meet inside MPI is mostly a matter of luck. So the first call from each site
 * pauses briefly, while it counts as under way, and lets the other threads run. A pause is only a
 * delay, so whatever it brings to light can happen without the watch too. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* ../threads.c */
/* The program has started a thread that belongs neither to a library nor to OpenMP. */
extern atomic_bool has_plain_threads;
/* The program has started a thread of any kind, other than a library's helper. */
extern atomic_bool has_started_threads;

/* levels.c */
extern THREAD_LOCAL bool is_main_thread;
extern int thread_level;

/* The main thread calls this at the end of MPI_Init. `asked` is UNKNOWN after a plain MPI_Init. */
void set_thread_level(int asked, int granted);
/* Notes the parallel region that has made OpenMP start a thread. The record must not be locked. */
void note_parallel_region(const void *caller);
/* The record must be locked for each of these. */
void check_thread_level(const CallSite *site);
void check_finalizing_thread(const CallSite *site);
void report_overlap(const CallSite *site, const CallSite *other_site);

/* open_calls.c. The record must be locked for each of these. */
void begin_thread_call(const Call *call);
/* Notes that the present call is a collective of the context with this id. */
void claim_collective(uint64_t id);
/* Publishes and checks the present call. Returns it if it should pause before MPI gets it. */
const Call *before_thread_call(enum Wait wait);
void end_thread_call(void);
/* Returns whether a mistake has been reported between the present call and another thread's. */
bool has_met_another_call(void);
/* From here on, no other thread may be inside MPI. */
void begin_finalizing(const CallSite *site);

/* conflicts.c */
/* Words for a message that say where two threads were, as in "both in MPI_Send{here}". */
typedef struct {
    char text[128];
} TwoPlaces;

TwoPlaces name_places(const CallSite *site, const CallSite *other_site);

/* A call that a thread has begun and not yet left. */
typedef struct {
    const Call *call;
    /* The id of the context on which the call is a collective, or else 0. */
    uint64_t collective;
    bool awaits_requests;
    /* A mistake has been reported between this call and another. */
    bool has_met_another;
} OpenCall;

/* The record must be locked for each of these. */
/* Returns whether the two calls conflict. */
bool check_conflict(const OpenCall *one, const OpenCall *other);
/* `first` is the first operation of the present call, or NULL if it has none. Returns whether the
 * call is a probe, which pauses after it has found its message and not before. */
bool check_probed_message(const CallSite *site, const Operation *first);
/* If the call was MPI_Probe, this notes what it found. It may unlock the record for a while. */
void after_thread_call(const Call *call);

/* raced_buffers.c. The record must not be locked for these. */
/* Lets the other threads run, and reports if they have used the call's buffers meanwhile. */
void pause_with_buffers(const Call *call);
/* The sanitizer is about to stop the rank for an access to this address. */
void report_access_during_pause(Word address);

/* pauses.c */
/* Returns true once for each site, if another thread could call MPI now. The record must be
 * locked. */
bool takes_pause(const CallSite *site);
/* Returns when the other threads have come to rest, or have had a little time to run. */
void let_others_run(void);
/* Does the same for the main thread outside MPI, but returns as soon as another thread pauses. */
void give_way(void);
/* While this is set, the main thread is ahead of the others. Its next pause ends that. */
extern atomic_bool has_head_start;
/* Returns when the main thread's head start has ended, or has lasted long enough. */
void wait_for_head_start(void);

/* openmp.c */
void follow_openmp(void);
/* Returns whether the calling thread is inside a parallel region with several threads. */
bool is_in_parallel_region(void);
/* Returns whether the calling thread runs a section that any thread of its team might have got. */
bool is_in_shared_section(void);

/* imports.c */
/* Makes the program's own calls of a library's function go to `replacement`. Returns false if it
 * makes none, or if they cannot be redirected. */
bool redirect_import(const char *name, void *replacement);

#pragma GCC visibility pop
