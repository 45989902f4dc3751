/* The watch follows a rank's MPI calls and keeps its record. It never communicates.
 *
 * A handler calls `enter`, describes what it is about to do, calls `run`, notes what came of it,
 * and calls `leave`. The record is locked from `enter` to `leave`, except inside `run`. Whatever
 * the watch cannot follow, it must admit with `lose_track`. No verdict then rests on this rank.
 *
 * The job can overwrite the record, so the watch keeps its own copy of all that it reads again. A
 * field named `published` points to the matching row of the record. */
#pragma once
#define _GNU_SOURCE
#include "../probe.h"
#include "abi.h"
#include "record.h"
#include <stdatomic.h>
#include <stddef.h>
#include <time.h>
#pragma GCC visibility push(hidden)

/* The handlers that a message's latency runs through are HOT. What they seldom do is COLD, and is
 * not inlined into them. */
#define HOT __attribute__((flatten))
#define COLD __attribute__((noinline, cold))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

typedef struct Call Call;
typedef struct Signature Signature;
typedef int Handler(Call *);
typedef int Real(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

enum Trait {
    /* The function's last argument gets a request. */
    NONBLOCKING = 1,
    PERSISTENT = 2,
    SYNCHRONOUS = 4,
    BUFFERED = 8,
    /* The function is a send that MPI may buffer, and that strict mode makes synchronous. */
    STANDARD = 16,
    /* The function is a probe that takes the message that it finds. */
    MATCHING = 32,
    /* The function is not timed. Unless it is a LOCAL_CALL, it is not guarded either, since it may
     * call back into the program. */
    UNTIMED = 64,
    /* The function sends no message that a receive could match. */
    NO_MESSAGES = 128,
    /* The function's last argument gets a communicator or, with WINDOW, a window or a file. */
    CREATES = 256,
    WINDOW = 512,
    GUARDED = 1 << 20,
    LOCAL_CALL = UNTIMED | GUARDED,
};

typedef struct {
    const char *name;
    int arity;
    Handler *handler;
    int traits;
} Function;

/* The arguments of the last call that was checked, and the generation in which it was. */
typedef struct {
    Number generation;
    Word args[13];
    /* The number of peers that the call could choose from. */
    int peers;
    /* The number of calls that did not repeat the one before. */
    Number changes;
} CheckedCall;

/* A call site, as the probe itself knows it. */
typedef struct {
    /* The return address of the call, or the code object of a line of Python. */
    const void *key;
    int line;
    const Function *function;
    int index;
    bool is_in_mpi4py;
    /* A collective from this site has been logged. */
    bool has_logged_step;
    uint64_t name_hash;
    Site *published;
    /* The number of the last poll that was timed, and of the last that need not be. */
    Number last_timed, untimed_until;
    CheckedCall checked;
} CallSite;

/* One of a function's exported names. */
typedef struct {
    const char *name;
    const Function *function;
    bool has_large_counts, has_many_arguments;
    Real *real;
    /* The function that strict mode calls instead of a STANDARD send. */
    Real *synchronous;
    /* The site that has last polled through this symbol. */
    const CallSite *_Atomic last_poller;
    const Signature *signature;
    /* This is for the calls that get no site. */
    CheckedCall checked;
} Symbol;

/* One call that is under way. */
struct Call {
    Symbol *symbol;
    Real *real;
    const void *caller;
    CallSite *site;
    Number began;
    Word args[13];
};

/* A type's signature, cut down to the shortest part that repeats. Two messages agree only if theirs
 * are equal. */
typedef struct {
    /* This is 0 for a type that may match any other. */
    Number text;
    Number size;
    /* A message that fills only a part of a buffer has the same signature if its size is a multiple
     * of this. */
    int32_t unit;
    /* Its row in the record's table of datatypes. */
    int32_t row;
} Type;

typedef struct {
    int size;
    const int *ranks;
} Group;

/* A communicator, a window or a file, as the probe itself knows it. Its handle is 0 once it is
 * freed. */
typedef struct {
    _Atomic Handle handle;
    uint64_t id, digest;
    /* For an intercommunicator, `peers` is the remote group and `members` is both groups. */
    Group peers, members;
    int rank, early_steps, changed_steps;
    bool is_inter;
    Number steps;
    /* The call that made the context. It is NULL for a predefined communicator. */
    CallSite *origin;
    Communicator *published;
} Context;

/* An operation, together with what is needed to count it when it completes. */
typedef struct {
    Operation operation;
    Type type;
    Group peers;
    Site *site;
    /* This is 0 if it is not known. */
    Number posted_at;
} Transfer;

/* The real functions that the watch calls for itself, and MPI's constants. */
extern struct Mpi {
    int (*Barrier)(Handle);
    int (*Issend)(Word, Word, Word, Word, Word, Word, Handle *);
    int (*Recv)(Word, Word, Word, Word, Word, Word, Word);
    int (*Wait)(Handle *, Word);
    int (*Comm_create_keyval)(void *, int (*)(Handle, int, void *, void *), int *, void *);
    int (*Comm_set_attr)(Handle, int, void *);
    int (*Comm_get_parent)(Handle *);
    int (*Comm_group)(Handle, Handle *);
    int (*Comm_rank)(Handle, int *);
    int (*Comm_remote_group)(Handle, Handle *);
    int (*Comm_size)(Handle, int *);
    int (*Comm_test_inter)(Handle, int *);
    int (*Group_free)(Handle *);
    int (*Group_size)(Handle, int *);
    int (*Group_translate_ranks)(Handle, int, const int *, Handle, int *);
    int (*Query_thread)(int *);
    int (*Type_free)(Handle *);
    int (*Type_get_contents)(Handle, int, int, int, int *, intptr_t *, Handle *);
    int (*Type_get_envelope)(Handle, int *, int *, int *, int *);
    int (*Type_get_envelope_c)(Handle, int64_t *, int64_t *, int64_t *, int64_t *, int *);
    int (*Type_get_name)(Handle, char *, int *);
    int (*Type_size_x)(Handle, int64_t *);
    int (*Type_get_extent_x)(Handle, int64_t *, int64_t *);
    int (*Type_get_true_extent_x)(Handle, int64_t *, int64_t *);
    int (*Topo_test)(Handle, int *);
    int (*Cartdim_get)(Handle, int *);
    int (*Cart_shift)(Handle, int, int, int *, int *);
    int (*Cart_get)(Handle, int, int *, int *, int *);
    int (*Graph_neighbors_count)(Handle, int, int *);
    int (*Dist_graph_neighbors_count)(Handle, int *, int *, int *);
    int (*Comm_get_attr)(Handle, int, void *, int *);
    Handle world, self, no_communicator, no_request, no_type;
    Handle byte, no_op, message_from_nobody;
} mpi;

/* This is null until MPI_Init, and for good if this rank is not watched. */
extern Record *record;
extern int world_size;
extern bool is_strict;
/* Some programs call MPI from threads without having asked for that, so starting one is enough. */
extern bool has_threads;
/* This is above 0 inside MPI, which calls some of its own functions. */
extern THREAD_LOCAL int depth;
/* Inside a Fortran binding, this is the address from which the program called it. */
extern THREAD_LOCAL const void *fortran_caller;

/* session.c */
/* Returns the address of one of MPI's or the program's variables. */
void *find_variable(const char *name);
void lose_track(const Call *call);

/* calls.c */
/* Passes a call to its function's handler, or straight to MPI if it is not to be watched. */
int dispatch(Call *call);
void lock(void);
void unlock(void);
void enter(Call *call);
int run(Call *call, enum Wait wait);
int leave(Call *call, int status);
/* Returns the next slot for an operation of the present blocking call. */
Operation *next_blocking_operation(void);
/* Runs a poll, and times only some. If the poll has found something, the caller must then call
 * `enter_found` and `unlock`. */
int run_poll(Call *call);
void enter_found(void);
Handler pass_on, watch_time, watch_unmodelled;

/* timeline.c */
void start_clock(void);
void set_clock(void);
/* Returns the nanoseconds since MPI_Init. */
Number now(void);
/* Returns the nanoseconds by one of the kernel's clocks. This is slower than `now`. */
Number read_clock(clockid_t clock);
void add_time(const CallSite *site, Number start, Number end);

/* sites.c */
typedef struct {
    uintptr_t start, end, base;
    const char *path;
} Module;

Module module_of(const void *address);
bool is_mpi_itself(const void *address);
/* Returns whether `address` is in one of the system's libraries. */
bool is_installed_code(const void *address);
/* Returns an empty text if the kernel does not say. */
const char *program_path(void);
/* Returns the offset of a string in the record's texts, or 0 if there is no room for it. */
Number intern_text(const char *string);
uint64_t hash_text(const char *string);
CallSite *site_of(const Function *function, const void *caller);
CallSite *add_site(const Function *function, const void *key, int line, const char *module,
                   uintptr_t address);
CallSite *known_site(const Function *function, const void *key, int line);

/* python.c */
CallSite *python_site(const Function *function);

/* threads.c */
void publish_helpers(void);

/* types.c */
/* The sizes of the arrays that MPI_Type_get_contents fills. They are 0 if the type `is_large`,
 * which means that it was made with large counts. */
typedef struct {
    int integers, addresses, types, combiner;
    bool is_large;
} TypeEnvelope;

Type type_of(Word handle);
/* Returns a hash of a row's signature that is alike on all ranks, or 0 if it may match any. */
uint64_t signature_hash_of(Number row);
TypeEnvelope envelope_of(Handle type);

Handler watch_type_free;

/* communicators.c */
void add_predefined_contexts(void);
Context *context_of(Word handle);
Context *context_with_id(uint64_t id);
/* Adds a context with the same groups as `like`. Returns NULL if there is no room for it. */
Context *add_context(Handle handle, uint64_t id, const Context *like, CallSite *origin);
void add_child(const Call *call, const Context *parent);
/* Adds a communicator that is not the child of one other. Returns false if there is no room. */
bool add_parentless(Handle communicator, CallSite *origin);
/* Adds a context without a handle for the next call that only these ranks make together. Returns
 * NULL if there is no room for it. */
Context *add_meeting(Group ranks, uint64_t seed, CallSite *origin);
/* Returns NULL if the group is invalid, or if there is no room for it. */
const Group *members_of_group(Handle group);
/* Returns -1 if this rank is not in the group. */
int own_rank_in(Group group);
Handler watch_communicator_free, watch_disconnect;

/* creations.c */
Handler watch_group_creation, watch_intercommunicator_creation;

/* files.c */
Handler watch_file_access, watch_file_collective, watch_file_close;

/* persistent_collectives.c */
/* Gives the operation of a persistent collective's request its next ordinal. */
void start_persistent_collective(Operation *operation);
Handler watch_persistent_collective;

/* tallies.c */
void count_sent(Transfer *transfer);
/* Returns the message's ordinal, or 0 if that is not known. */
Number count_received(const Transfer *transfer, const Status *status);
/* Moves a message that a matching probe has counted to the tally of its receive. */
void give_type(const Operation *message, const CallSite *receiver, Type type);

/* own_reductions.c */
Handler watch_operation_creation;

/* matched_messages.c */
void add_matched_message(Call *probe, const Operation *message);
void check_matched_messages(void);
Handler watch_matched_receive;

/* checks/attached_buffer.c */
Handler watch_buffer_attach, watch_buffer_detach;

/* messages.c */
Number next_sequence(void);
Real exchange_synchronously;
Handler watch_send, watch_receive, watch_exchange, watch_nonblocking_exchange, watch_probe,
    watch_polling_probe;

/* requests.c and completions.c */
/* This says which of its requests a call waits for or tests, as in MPI_Wait, MPI_Waitall,
 * MPI_Waitany and MPI_Waitsome. */
enum Completion { SINGLE, ALL, ONE_OF, SOME };

int run_nonblocking(Call *call, Transfer *transfer);
/* This runs a nonblocking call whose operation no message matches. */
int run_other_nonblocking(Call *call);
Handler watch_request_status;
Handler watch_start, watch_cancel, watch_request_free, watch_wait, watch_wait_all, watch_wait_any,
    watch_wait_some, watch_test, watch_test_all, watch_test_any, watch_test_some;

/* collectives.c, varied_collectives.c and collective_log.c */
void name_reductions(void);
Number reduction_text(Word operation);
/* Logs a collective that has no arguments to compare but its root, and returns its operation. */
Operation begin_collective(CallSite *site, Context *context, Number root);
Handler watch_on_first, watch_on_last, watch_window_creation, watch_window_allocation,
    watch_window_free, watch_broadcast, watch_gather, watch_gather_varied, watch_scatter,
    watch_scatter_varied, watch_all_gather, watch_all_gather_varied, watch_all_to_all_varied,
    watch_all_to_all_typed, watch_reduce, watch_all_reduce, watch_reduce_scatter,
    watch_grid_creation;

/* A hash must begin with many bits set, or small values would cancel it. */
#define SEED 0x243f6a8885a308d3u

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ (hash >> 32);
}

/* Copies word by word. A wider load of what was just stored would wait until MPI's last stores have
 * reached the other rank. */
static inline void copy_operation(Operation *to, const Operation *from) {
#pragma GCC unroll 16
    for (size_t i = 0; i < sizeof *to / sizeof(Number); i++) {
        ((volatile Number *)to)[i] = ((const Number *)from)[i];
    }
}

static inline bool has_trait(const Call *call, int traits) {
    return call->symbol->function->traits & traits;
}

static inline Word *last_argument(Call *call) {
    return &call->args[call->symbol->function->arity - 1];
}

static inline Number count_of(const Call *call, Word count) {
    return call->symbol->has_large_counts ? (Number)count : (int)count;
}

static inline int call_real(const Call *call) {
    typedef int Short(Word, Word, Word, Word, Word, Word, Word);
    const Word *args = call->args;
    if (!call->symbol->has_many_arguments) {
        return ((Short *)(void *)call->real)(args[0], args[1], args[2], args[3], args[4], args[5],
                                             args[6]);
    }
    return call->real(args[0], args[1], args[2], args[3], args[4], args[5], args[6], args[7],
                      args[8], args[9], args[10], args[11], args[12]);
}

/* Returns the status that MPI will fill in. That is `spare` if the program wants none. */
static inline Status *status_in(Word *argument, Status *spare) {
    if (*argument == IGNORED_STATUS) {
        *argument = (Word)spare;
    }
    return (Status *)*argument;
}

#pragma GCC visibility pop
