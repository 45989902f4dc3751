/* Counts the messages that a rank has begun to send, and those that it has finished receiving. */
#include "profile/events.h"
#include "watch.h"
#include <time.h>

/* One of a channel's tallies. A channel has one for each site and type. */
typedef struct TallyLink {
    Number site, type;
    Tally *published;
    struct TallyLink *next;
} TallyLink;

/* The messages that go one way under one envelope. MPI keeps them in order. */
typedef struct {
    Number kind, communicator, peer, tag, count, last_sequence;
    TallyLink *entries;
} Channel;

enum { SLOTS = 2 * MAX_TALLIES };

static int entry_count;

/* This caches where a site's last message was counted. Its next message is most often alike. */
typedef struct {
    Number communicator, peer, tag, type, fingerprint;
    Channel *channel;
    Tally *published;
} Route;

static Channel *channel_of(const Route *route, enum Kind kind) {
    static Channel channels[MAX_TALLIES];
    /* A slot holds the index of a channel plus 1, or 0 if it is empty. */
    static uint16_t table[SLOTS];
    static int count;
    size_t slot = mix(route->fingerprint, route->peer * 8 + kind) % SLOTS;
    for (; table[slot]; slot = (slot + 1) % SLOTS) {
        Channel *channel = &channels[table[slot] - 1];
        if (channel->tag == route->tag && channel->peer == route->peer && channel->kind == kind &&
            channel->communicator == route->communicator) {
            return channel;
        }
    }
    if (count == MAX_TALLIES) {
        return NULL;
    }
    channels[count] = (Channel){
        .kind = kind,
        .communicator = route->communicator,
        .peer = route->peer,
        .tag = route->tag,
    };
    count++;
    table[slot] = count;
    return &channels[count - 1];
}

static Tally *tally_in(Channel *channel, Number site, Number type) {
    static TallyLink entries[MAX_TALLIES];
    for (const TallyLink *entry = channel->entries; entry; entry = entry->next) {
        if (entry->site == site && entry->type == type) {
            return entry->published;
        }
    }
    if (entry_count == MAX_TALLIES) {
        return NULL;
    }
    Tally *published = &record->tallies[entry_count];
    *published = (Tally){
        .kind = channel->kind,
        .communicator = channel->communicator,
        .peer = channel->peer,
        .tag = channel->tag,
        .datatype = type,
        .site = site,
        .first = channel->count + 1,
    };
    entries[entry_count] = (TallyLink){site, type, published, channel->entries};
    channel->entries = &entries[entry_count];
    entry_count++;
    record->header.tallies = entry_count;
    return published;
}

/* This must give the same result as `Envelope::fingerprint` in src/messages.rs. */
static uint64_t fingerprint(Number communicator, Number tag) {
    return mix(communicator, tag);
}

static COLD void find_route(Route *route, enum Kind kind, Number site) {
    static bool is_full;
    route->fingerprint = fingerprint(route->communicator, route->tag);
    route->channel = is_full ? NULL : channel_of(route, kind);
    route->published = route->channel ? tally_in(route->channel, site, route->type) : NULL;
    if (!route->published) {
        is_full = true;
        record->header.tallies_are_full = true;
    }
}

static inline const Route *route_of(const Operation *message, enum Kind kind, Number peer,
                                    Number tag, Number type) {
    static Route routes[MAX_SITES][2];
    Route *route = &routes[message->site][kind == SEND];
    if (route->communicator != message->communicator || route->peer != peer || route->tag != tag ||
        route->type != type) {
        route->communicator = message->communicator;
        route->peer = peer;
        route->tag = tag;
        route->type = type;
        find_route(route, kind, message->site);
    }
    return route;
}

/* Returns a time that is surely no earlier than a send's start, or no later than a receive's. The
 * watch's own clock runs at a slightly different rate on each rank. */
static COLD Number posting_time_of(const Transfer *transfer) {
    enum { MARGIN_NS = 10000 };

    Number present = read_clock(CLOCK_MONOTONIC);
    if (transfer->operation.kind == SEND) {
        return present;
    }
    Number waited = now() - transfer->posted_at;
    return transfer->posted_at ? present - waited - waited / 50 - MARGIN_NS : 0;
}

/* Counts a message in its tally, and returns its ordinal. That is 0 if the tallies are full. */
static inline Number add_to_tally(const Route *route, const Transfer *transfer, Number bytes) {
    Number sequence = transfer->operation.sequence;
    if (!route->published) {
        return 0;
    }
    if (route->published->count++ == 0) {
        route->published->first_posted_at = posting_time_of(transfer);
    }
    route->published->last_datatype_row = transfer->type.row;
    route->published->last_bytes = bytes;
    if (sequence < route->channel->last_sequence) {
        route->published->is_disordered = true;
    }
    route->channel->last_sequence = sequence;
    Number ordinal = ++route->channel->count;
    route->published->last = ordinal;
    return ordinal;
}

void count_sent(Transfer *transfer) {
    Operation *message = &transfer->operation;
    /* An empty message has no type. */
    Number type = message->bytes ? transfer->type.text : 0;
    const Route *route = route_of(message, SEND, message->peer, message->tag, type);

    Peer *peer = &record->peers[message->peer];
    peer->sent++;
    peer->sent_bytes += message->bytes;
    peer->sent_fingerprint += route->fingerprint;
    transfer->site->bytes += message->bytes;
    if (has_room_for_events) {
        log_message(message, message->peer, message->tag, message->bytes);
    }
    message->ordinal = add_to_tally(route, transfer, message->bytes);
}

/* A message may end within the pattern of its receive's type, and then matches other types too. */
static inline Number received_type(Type type, Number bytes) {
    return bytes && (type.unit == 1 || (type.unit && bytes % type.unit == 0)) ? type.text : 0;
}

Number count_received(const Transfer *transfer, const Status *status) {
    const Operation *receive = &transfer->operation;
    if (receive->is_cancelled && was_cancelled(status)) {
        return 0;
    }
    if (receive->peer == ANY && (status->source < 0 || status->source >= transfer->peers.size)) {
        return 0;
    }

    Number from = receive->peer == ANY ? transfer->peers.ranks[status->source] : receive->peer;
    Number tag = receive->tag == ANY ? status->tag : receive->tag;
    Number bytes = bytes_of(status);

    const Route *route =
        route_of(receive, RECEIVE, from, tag, received_type(transfer->type, bytes));

    record->peers[from].received++;
    record->peers[from].received_fingerprint += route->fingerprint;
    transfer->site->bytes += bytes;
    if (has_room_for_events) {
        log_message(receive, from, tag, bytes);
    }
    return add_to_tally(route, transfer, bytes);
}

COLD void give_type(const Operation *message, const CallSite *receiver, Type type) {
    Number signature = received_type(type, message->bytes);
    if (!signature || !message->ordinal) {
        return;
    }
    Operation receive = *message;
    receive.site = receiver->index;
    Tally *untyped = route_of(message, RECEIVE, message->peer, message->tag, 0)->published;
    Tally *typed = route_of(&receive, RECEIVE, message->peer, message->tag, signature)->published;
    if (!untyped || !typed) {
        return;
    }

    untyped->count--;
    if (typed->count++ == 0 || message->ordinal < typed->first) {
        typed->first = message->ordinal;
    }
    if (message->ordinal > typed->last) {
        typed->last = message->ordinal;
    }
}
