/* The declarations that the files of the sampler share. */
#pragma once
#include "sampling.h"
#include "unwind.h"
#include <signal.h>
#pragma GCC visibility push(hidden)

/* Programs hardly use this signal, debuggers pass it on in silence, and by default it is ignored.
 * So one that is still pending after an exec does no harm. SIGPROF belongs to gprof. */
enum { SAMPLE_SIGNAL = SIGURG };

enum { SAMPLE_INTERVAL_NS = 4000000 };

typedef struct {
    /* The slot's thread belongs to this process. A child inherits the slot, but not its timer. */
    _Atomic pid_t process;
    atomic_bool is_taken, is_counting;
    /* Either of these keeps the timer from running. */
    atomic_bool blocks_signal, has_small_signal_stack;

    void *(*routine)(void *);
    void *argument;
    char *signal_stack;
    AddressRange stack;

    clockid_t clock;
    int timer;
    long until_next_sample_ns;
    /* The reading of `clock` up to which samples account for the thread's time. */
    _Atomic Number sampled_until;
    ThreadTime *published;
} SampledThread;

typedef struct {
    char file[256], function[64];
    int line;
} PythonLine;

/* Where a thread was when it was sampled. */
typedef struct {
    /* The path of a program, a library or a Python file. It is NULL if the place is not known. */
    const char *module;
    /* The module is not the user's, so only `callee` says where in it the thread was. */
    bool is_installed;
    uintptr_t address;
    PythonLine python;
    /* The library's function that was running, if one was, and the user's call that led to it. */
    Code callee;
    uintptr_t call;
} Spot;

enum Activity { COMPUTING, SPINNING, IN_PROBE };

/* timers.c */
extern THREAD_LOCAL SampledThread *this_thread;
extern atomic_bool is_sampling;
void start_timers(void);
void stop_timers(void);
/* Starts or stops a thread's timer, according to its flags and `is_sampling`. */
void update_timer(SampledThread *thread);
/* Counts as computing the processor time for which the threads have had no samples. */
void count_unsampled_time(void);

/* signals.c */
/* Returns false if the program uses the signal itself. */
bool claim_sample_signal(void);

/* attribution.c */
void prepare_attribution(void);
enum Activity find_spot(const ucontext_t *context, AddressRange stack, Spot *spot);
/* Returns whether a module or a Python file is the user's own, and not an installed one. */
bool is_users_path(const char *path);

/* python_lines.c */
/* Returns the address of one of the interpreter's functions, or 0 if there is no Python. */
uintptr_t prepare_python_lines(void);
/* Finds the innermost line of the user's own that the calling thread is at. */
bool find_python_line(PythonLine *found);

/* samples.c */
void add_sample(const Spot *spot, Number time, bool is_near_file_call);
/* Gives the rows the names of their libraries' functions. This takes the loader's lock. */
void name_callees(void);

/* files.c */
extern bool is_timing_files;
extern THREAD_LOCAL volatile bool is_in_file_call;
/* The thread has used a regular file since this was last cleared. */
extern THREAD_LOCAL volatile bool has_used_file;
/* Returns whether a function only formats or buffers what other calls read and write. */
bool is_stream_function(const char *symbol);

static inline void add_atomically(Number *sum, Number amount) {
    __atomic_fetch_add(sum, amount, __ATOMIC_RELAXED);
}

#pragma GCC visibility pop
