/* What a rank publishes, in a file that it shares with its node's watcher. src/record/layout.rs mirrors this.
 *
 * The job can overwrite all of it, so the probe takes no index or pointer from here. Ranks are those of
 * MPI_COMM_WORLD. A text is an offset into `texts`, with 0 for none. Times are nanoseconds since MPI_Init. */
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
    EARLY_STEPS = 24,
    RECENT_STEPS = 8,
};

enum { ANY = -1, UNKNOWN = -1 };
enum Stage { RUNNING = 1, FINALIZING, FINALIZED };
enum Wait { NOT_WAITING, FOR_SOMETHING, FOR_ALL, FOR_ONE };
/* IDLE is a free slot or an inactive persistent request. LOCAL completes whatever other ranks do. */
enum Kind { IDLE, LOCAL, SEND, RECEIVE, PROBE, COLLECTIVE };

typedef struct {
    Number kind;
    /* It cannot complete before its peers take part, whatever MPI buffers. */
    Number is_synchronous;
    Number is_cancelled;
    Number request;
    /* The order in which the rank posted them. */
    Number sequence;
    Number site, communicator, peer, tag;
    /* From 1: which message with this peer and tag it is, or which collective of its communicator. */
    Number ordinal;
    Number bytes;
} Operation;

typedef struct {
    /* The size of the whole record, once it is in use. */
    Number size;
    /* Odd while the record is being changed. */
    Number version;
    /* Grows with every call but a poll that finds nothing. */
    Number progress;
    Number polls, poll_site;
    Number pid, ranks;
    /* By CLOCK_MONOTONIC. */
    Number origin;
    Number stage, finalized_at;
    Number wait, site, entered_at, in_mpi;
    Number may_use_threads, helper_threads;
    /* A text: the call since which the record is not the whole truth. */
    Number lost_at;
    Number tallies_are_full;
    Number sites, texts, communicators, members, tallies, requests, awaited, spans, own;
    /* What a blocking call has posted itself. */
    Operation own_operations[2];
} Header;

typedef struct {
    Number call, module, address;
    /* With this, `module` is a Python source file. */
    Number line;
    Number calls, bytes, time;
} Site;

/* What must be alike on all sides of a collective. */
typedef struct {
    Number type, bytes;
} Block;

typedef struct {
    Number ordinal, site, root, operation;
    Block sent, received;
} Step;

typedef struct {
    /* The same on every member. */
    Number id;
    Number first_member, members;
    /* How many collectives the rank has begun on it, and a hash of their names, roots and operations. */
    Number steps, digest;
    /* The first few, and then the first from each site. */
    Step early[EARLY_STEPS];
    Step recent[RECENT_STEPS];
} Communicator;

/* The messages of one site with the same envelope and type. */
typedef struct {
    Number kind, communicator, peer, tag, type, site;
    Number count, first, last, last_bytes;
    /* Receives completed in another order than they matched, so `first` and `last` may be wrong. */
    Number is_disordered;
} Tally;

/* Totals, which still hold when the tallies are full. A print is the sum of the envelopes' hashes. */
typedef struct {
    Number sent, sent_bytes, sent_print, received, received_print, collective_bytes;
} Peer;

/* One call, or several that came close together. `site` is that of the longest. */
typedef struct {
    Number start, end, in_mpi, calls, site, longest;
} Span;

typedef struct {
    Header header;
    Site sites[MAX_SITES];
    char texts[MAX_TEXT];
    Communicator communicators[MAX_COMMUNICATORS];
    int32_t members[MAX_MEMBERS];
    Tally tallies[MAX_TALLIES];
    Operation requests[MAX_REQUESTS];
    Number awaited[MAX_AWAITED];
    Span spans[MAX_SPANS];
    Peer peers[MAX_RANKS];
} Record;
