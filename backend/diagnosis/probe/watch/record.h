/* What a rank publishes, in a file that it shares with its node's watcher.
 *
 * The build script translates this header into the Rust that reads the file (build/layout.rs). So
 * it may hold only enums, and structs with one field in each declaration.
 *
 * The job can overwrite the whole record, so the probe takes no index or pointer from here. Ranks
 * are those of MPI_COMM_WORLD. A text is an offset into `texts`, with 0 for none. Times are
 * nanoseconds since MPI_Init. */
#pragma once
#include <stdint.h>

typedef int64_t Number;

enum {
    MAX_RANKS = 16384,
    MAX_SITES = 1024,
    MAX_TEXT = 65536,
    MAX_COMMUNICATORS = 256,
    MAX_MEMBERS = 131072,
    MAX_TALLIES = 4096,
    MAX_REQUESTS = 16384,
    MAX_AWAITED = 1024,
    MAX_SPANS = 512,
    MAX_EVENTS = 512,
    EARLY_STEPS = 24,
    RECENT_STEPS = 8,
    CHANGED_STEPS = 16,
    MAX_PAIRS = 1024,
    MAX_DATATYPES = 512,
    MAX_VIOLATIONS = 64,
    MAX_SENTENCE = 400,
    MAX_REGISTERS = 33,
    MAX_BUFFER_USES = 256,
    MAX_TYPE_BLOCKS = 24,
    COPY_BYTES = 512,
    MAX_WINDOWS = 256,
    MAX_WINDOW_PEERS = 2048,
    MAX_ACCESSES = 1024,
    MAX_OPENINGS = 512,
    MAX_CHANGES = 256,
    MAX_REGIONS = 256,
    SAMPLE_BYTES = 16,
    MAX_SAMPLES = 8192,
    MAX_SAMPLE_TEXT = 32768,
    MAX_SAMPLED_THREADS = 256,
    MAX_THREAD_CALLS = 128,
    MAX_AWAITED_BY_THREAD = 32,
    MAX_MPI_THREADS = 16,
};

enum { ANY = -1, UNKNOWN = -1 };

/* An EXCUSED argument is a mistake only if the rank fails because of it. */
enum Suspicion { NO_SUSPICION, CERTAIN, EXCUSED };

enum Stage { RUNNING = 1, FINALIZING, FINALIZED };

/* A call waits FOR_ALL or FOR_ONE of its operations, or FOR_SOMETHING that the record cannot show.
 */
enum Wait { NOT_WAITING, FOR_SOMETHING, FOR_ALL, FOR_ONE, FOR_BUFFERED_SENDS };

/* IDLE is a free slot or an inactive persistent request. LOCAL completes whatever other ranks do,
 * and nobody knows when an OPAQUE operation will.
 */
enum Kind { IDLE, LOCAL, SEND, RECEIVE, PROBE, COLLECTIVE, WINDOW_WAIT, OPAQUE };

/* A send, a receive, a probe or a collective that has begun. */
typedef struct {
    Number kind;
    /* The operation cannot complete before its peers take part, whatever MPI buffers. */
    Number is_synchronous;
    Number is_cancelled;
    /* The handle of the operation's request, if it is nonblocking. */
    Number handle;
    /* This gives the order in which the rank posted its operations. */
    Number sequence;
    Number site;
    Number communicator;
    Number peer;
    Number tag;
    /* This says which message with this peer and tag it is, or which collective of its
     * communicator. It counts from 1. */
    Number ordinal;
    Number bytes;
    Number datatype_row;
} Operation;

/* What a WINDOW_WAIT operation may need: another rank's MPI_Win_post, MPI_Win_complete or unlock,
 * or an unlock by the waiting rank itself. */
enum WindowEvent { POST_EVENT = 1, COMPLETE_EVENT, UNLOCK_EVENT, OWN_UNLOCK_EVENT };

/* The state of the tables about windows. The model's windows.rs says what their rows mean. */
typedef struct {
    /* Each of these is the number of rows in use in the table of the same name. */
    Number windows;
    Number window_peers;
    Number accesses;
    Number farthest_accesses;
    Number openings;
    Number changes;
    Number regions;

    /* Rows are missing from `window_peers`, from `farthest_accesses` or from `regions`. */
    Number peers_are_full;
    Number targets_are_full;
    Number regions_are_full;
    Number may_order_unseen;

    /* These describe the last WINDOW_WAIT operation. */
    Number awaited_window;
    Number awaited_event;
    Number awaited_peer;
    Number awaited_bytes;
} OneSided;

typedef struct {
    /* The size of the whole record, once it is in use. */
    Number size;
    /* This is odd while the record is being changed. */
    Number version;
    /* This grows with every call, except a poll that finds nothing. */
    Number progress;
    Number polls;
    Number poll_site;
    Number pid;
    Number ranks;
    /* The end of MPI_Init, by CLOCK_MONOTONIC. */
    Number origin;
    Number stage;
    Number finalized_at;

    /* These three describe the call that the rank is in, or else its last call. */
    Number wait;
    Number site;
    Number entered_at;
    /* The time spent in all the calls that have returned. */
    Number in_mpi;
    /* Until `starved_until`, one of the rank's threads had waited this long for a processor. */
    Number starved;
    Number starved_until;

    Number may_use_threads;
    /* The number of threads that belong to libraries, and never call MPI for the program. */
    Number helper_threads;
    /* A thread has been inside MPI without a row in `thread_calls`. */
    Number has_unlisted_calls;
    /* A text that names the call since which the record is not the whole truth. It is UNKNOWN if a
     * callback made that call. */
    Number lost_at;
    Number tallies_are_full;
    /* The rank is about to end, and waits for the watcher to read its variables. */
    Number is_failing;

    /* Each of these is the number of rows in use in the table of the same name. */
    Number sites;
    Number texts;
    Number communicators;
    Number members;
    Number tallies;
    Number requests;
    Number awaited;
    Number spans;
    Number events;
    Number violations;
    /* An `enum Suspicion`, which says what the row `suspicion` counts for. */
    Number suspicion;
    Number buffer_uses;
    Number datatypes;
    Number pairs;
    Number thread_calls;

    /* These are the operations that a blocking call has posted itself. */
    Number blocking_operation_count;
    Operation blocking_operations[2];

    OneSided one_sided;
} Header;

/* The call that one thread is in. The fields mean the same as those of the header. */
typedef struct {
    /* This is the kernel's id of the thread. */
    Number thread_id;
    /* This is NOT_WAITING in a free row. */
    Number wait;
    Number site;
    Number blocking_operation_count;
    Operation blocking_operations[2];
    Number awaited_count;
    Number awaited[MAX_AWAITED_BY_THREAD];
} ThreadCall;

enum SpecialPeer { NULL_DESTINATION = 1, NULL_SOURCE = 2, WILDCARD_SOURCE = 4 };

/* A place from which one MPI function is called, and what those calls have cost. */
typedef struct {
    /* The texts of the function's name and of the module's path. */
    Number call;
    Number module;
    Number address;
    /* If there is a line, `module` is a Python source file. */
    Number line;
    Number calls;
    Number bytes;
    Number time;
    /* The time outside MPI between each of these calls and the call before it. */
    Number time_before;
    /* This has a bit for each SpecialPeer that the calls have named. */
    Number special_peers;
} Site;

/* A datatype, as much as is needed to give a size in the user's own counts. Row 0 stands for none.
 */
typedef struct {
    Number name;
    Number is_predefined;
    Number size;
    /* The text of the pattern of basic types that it repeats, and the size of that pattern. */
    Number signature;
    Number signature_size;
} Datatype;

/* The data that one rank gives to or gets from another in a collective. It must be alike on all
 * sides. */
typedef struct {
    Number datatype;
    Number bytes;
    Number datatype_row;
} Block;

/* A block that the rank sends to one member or receives from one, in a collective such as
 * MPI_Gatherv. The kind is SEND or RECEIVE. */
typedef struct {
    Number kind;
    Number communicator;
    Number ordinal;
    Number site;
    Number peer;
    Block block;
} Pair;

/* One call of a collective. */
typedef struct {
    Number ordinal;
    Number site;
    Number root;
    Number reduction;
    /* If the reduction is a function of the program itself, these are a hash of the program's path
     * and of the function. Otherwise they are 0. */
    Number reduction_program;
    Number reduction_function;
    /* These are words for any other arguments that all members must share, as in "MPI_IN_PLACE". */
    Number shared_arguments;
    Block sent;
    Block received;
} Step;

typedef struct {
    /* The id is the same on every member. */
    Number id;
    /* The site of the call that made the communicator, or UNKNOWN for a predefined one. */
    Number origin;
    /* The members are this many rows of the table `members`, from `first_member` on. */
    Number first_member;
    Number members;
    /* The number of collectives that the rank has begun on the communicator. */
    Number steps;
    /* A hash of the names, roots and reductions of all those collectives. */
    Number digest;
    /* The first few collectives, and after those the first from each site. */
    Step early[EARLY_STEPS];
    Step recent[RECENT_STEPS];
    /* The first few others that differ from the one before them at their site, and the ordinal of
     * the first that did not fit. */
    Step changed[CHANGED_STEPS];
    Number first_lost_change;
    /* Each of these adds up to zero over the members, if they agree on all of their blocks. */
    Number size_balance;
    Number type_balance;
    /* A block had a type that may match any other, so the balance of types means nothing. */
    Number has_untyped_data;
} Communicator;

/* The messages of one site with the same envelope and type. */
typedef struct {
    Number kind;
    Number communicator;
    Number peer;
    Number tag;
    Number datatype;
    Number site;
    Number count;
    /* The ordinals of the first and of the last of these messages. */
    Number first;
    Number last;
    Number last_bytes;
    Number last_datatype_row;
    /* By CLOCK_MONOTONIC, the first of these sends began before this time, or the first of these
     * receives was posted after it. */
    Number first_posted_at;
    /* Receives completed in another order than they matched, so `first` and `last` may be wrong. */
    Number is_disordered;
} Tally;

/* The totals with one peer, which still hold when the tallies are full. A fingerprint is the sum of
 * the hashes of the messages' envelopes. */
typedef struct {
    Number sent;
    Number sent_bytes;
    Number sent_fingerprint;
    Number received;
    Number received_fingerprint;
    Number collective_bytes;
} Peer;

/* One call, or several that came close together. `site` is that of the longest. */
typedef struct {
    Number start;
    Number end;
    Number in_mpi;
    Number calls;
    Number site;
    Number longest;
} Span;

/* A send that has begun, or a receive that has completed. */
typedef struct {
    Number kind;
    Number time;
    Number site;
    Number sequence;
    Number communicator;
    Number peer;
    Number tag;
    Number bytes;
} MessageEvent;

/* This rank's part of a window. */
typedef struct {
    Number id;
    Number site;
    Number is_dynamic;
    Number bytes;
    Number unit;
    Number lock_all_site;
    Number has_failed;
    Number fences;
    Number no_precede_bits;
} WindowPart;

enum Lock { UNLOCKED, SHARED_LOCK, EXCLUSIVE_LOCK };

typedef struct {
    Number window;
    Number peer;
    Number posts;
    Number starts;
    Number completes;
    Number is_post_unchecked;
    Number lock;
    Number lock_site;
} WindowPeer;

enum EpochKind { FENCE_EPOCH, START_EPOCH, POST_EPOCH, LOCK_EPOCH };

enum AccessKind { PUT, GET, ATOMIC_UPDATE, ATOMIC_READ };

/* One call such as MPI_Put. */
typedef struct {
    Number window;
    Number site;
    Number kind;
    Number target;
    Number epoch_kind;
    Number epoch;
    Number displacement;
    Number first;
    Number end;
    Number is_dense;
    Number count;
    Number datatype;
    Number is_predefined;
    Number reduction;
    Number buffer;
    Number batch;
    Number local_batch;
    Number fetches;
    Number is_isolated;
    /* The phase in which the access began, and the next one if it was still under way then. Either
     * may be 0 for none. */
    Number phase;
    Number crossed_phase;
    Number data_bytes;
    char data[SAMPLE_BYTES];
} Access;

enum Assertion { NO_CHECK = 1, NO_STORE = 2, NO_PUT = 4, NO_PRECEDE = 8, NO_SUCCEED = 16 };

/* A fence, or one rank in the group of a post or a start. */
typedef struct {
    Number window;
    Number site;
    Number epoch_kind;
    Number epoch;
    Number peer;
    Number ordinal;
    Number assertions;
} Opening;

/* Adjacent bytes of the rank's own window that have all changed during an epoch. */
typedef struct {
    Number window;
    Number site;
    Number epoch_kind;
    Number epoch;
    Number offset;
    Number length;
    Number is_isolated;
    Number denies_stores;
    char data[SAMPLE_BYTES];
} Change;

/* Memory that has been attached to a dynamic window. */
typedef struct {
    Number window;
    Number address;
    Number bytes;
    Number detached_after;
} Region;

/* The rules that a rank can check by itself. Each is a kind of finding, and has a page in the
 * manual. */
enum Rule {
    INVALID_ARGUMENT = 1,
    BUFFER_TYPE,
    BUFFER_OVERRUN,
    BUFFER_IN_USE,
    OVERLAPPING_BUFFERS,
    DATATYPE_LAYOUT,
    REQUEST_MISUSE,
    LEAKED_HANDLE,
    WINDOW_EPOCH,
    WINDOW_ACCESS,
    WINDOW_RACE,
    THREAD_MISUSE,
    UNRECEIVED_MESSAGE,
    /* This only says where a trial run had a choice of messages, which is no mistake by itself. */
    MESSAGE_RACE,
    TYPE_MISMATCH,
};

/* The breaches of one rule at one site. The sentences describe the first of them. */
typedef struct {
    Number rule;
    Number site;
    /* This is a second call that has a part in the mistake, or UNKNOWN. */
    Number other_site;
    Number count;
    char message[MAX_SENTENCE];
    char advice[MAX_SENTENCE];
} Violation;

/* The processor time that the rank's threads have spent at one address, outside MPI. Its texts are
 * offsets into `sample_texts`. */
typedef struct {
    Number module;
    /* The module is not the user's own, so it has no lines to look up. */
    Number is_installed;
    Number address;
    /* If there is a line, `module` is a Python source file, and `function` is a text. */
    Number line;
    Number function;
    /* The text of the library function that was running, or else of its library. */
    Number call;
    Number time;
} Sample;

typedef struct {
    Number busy;
    /* The time for which the thread has spun while it waited for other threads. */
    Number spinning;
} ThreadTime;

typedef struct {
    Number before_init;
    Number in_init;
    /* The time in calls on regular files outside MPI, whether running or blocked. */
    Number file_time;
    /* These are the numbers of rows in use in `samples`, `sample_texts` and `thread_times`. */
    Number samples;
    Number texts;
    Number threads;
} Sampling;

/* What is known of a thread's registers in one frame. They are numbered as in DWARF. */
typedef struct {
    /* This has a bit for each of `values` that is known. */
    Number known;
    Number pc;
    Number values[MAX_REGISTERS];
} FrameRegisters;

/* Consecutive items of one basic datatype, within an element of a datatype. */
typedef struct {
    Number offset;
    Number count;
    /* The text of the basic datatype's name, and the size of one item. */
    Number datatype;
    Number size;
} TypeBlock;

typedef struct {
    Number address;
    Number length;
    char bytes[COPY_BYTES];
} MemoryCopy;

/* One buffer of one call. The model's type of the same name says what the fields mean. */
typedef struct {
    Number site;
    Number is_strict;
    Number address;
    Number first_item;
    Number start;
    Number end;
    Number is_dense;
    Number count;
    Number datatype;
    Number extent;
    Number is_predefined;
    Number has_byte_offsets;
    Number has_all_blocks;
    Number block_count;
    TypeBlock blocks[MAX_TYPE_BLOCKS];
    Number module;
    Number bias;
    FrameRegisters registers;
    Number cfa;
    /* These are the two ends of the frame, and a static variable that points to the buffer. */
    MemoryCopy copies[3];
} BufferUse;

typedef struct {
    Header header;
    /* The registers as they were when the present call began, and when the rank failed. */
    FrameRegisters call_registers;
    FrameRegisters failure_registers;
    Site sites[MAX_SITES];
    char texts[MAX_TEXT];
    Communicator communicators[MAX_COMMUNICATORS];
    int32_t members[MAX_MEMBERS];
    Tally tallies[MAX_TALLIES];
    Datatype datatypes[MAX_DATATYPES];
    Pair pairs[MAX_PAIRS];
    Operation requests[MAX_REQUESTS];
    /* The handles of the requests that the present call waits for. */
    Number awaited[MAX_AWAITED];
    Span spans[MAX_SPANS];
    MessageEvent events[MAX_EVENTS];
    Violation violations[MAX_VIOLATIONS];
    /* The invalid argument of the call that is under way, or else of the last that has failed. */
    Violation suspicion[1];
    BufferUse buffer_uses[MAX_BUFFER_USES];
    WindowPart windows[MAX_WINDOWS];
    WindowPeer window_peers[MAX_WINDOW_PEERS];
    Access accesses[MAX_ACCESSES];
    Access farthest_accesses[MAX_ACCESSES];
    Opening openings[MAX_OPENINGS];
    Change changes[MAX_CHANGES];
    Region regions[MAX_REGIONS];
    ThreadCall thread_calls[MAX_THREAD_CALLS];
    /* The kernel's ids of the threads that MPI has started for itself. A free row holds 0. */
    int32_t mpi_threads[MAX_MPI_THREADS];
    Sampling sampling;
    ThreadTime thread_times[MAX_SAMPLED_THREADS];
    Sample samples[MAX_SAMPLES];
    char sample_texts[MAX_SAMPLE_TEXT];
    Peer peers[MAX_RANKS];
} Record;
