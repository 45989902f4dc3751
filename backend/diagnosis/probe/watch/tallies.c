/* Counts the messages that a rank has begun to send, and those that it has finished receiving. */
#include "watch.h"

typedef struct Entry {
    Number site, type;
    Tally *shown;
    struct Entry *next;
} Entry;

/* The messages that go one way under one envelope. MPI keeps them in order. */
typedef struct {
    Number kind, communicator, peer, tag, count, last_sequence;
    Entry *entries;
} Channel;

enum { SLOTS = 2 * MAX_TALLIES };

static int entry_count;

/* Where a site's last message was counted. Its next is most often alike. */
typedef struct {
    Number communicator, peer, tag, type, print;
    Channel *channel;
    Tally *shown;
} Route;

static Channel *channel_of(const Route *route, enum Kind kind) {
    static Channel channels[MAX_TALLIES];
    static uint16_t table[SLOTS];
    static int count;
    size_t slot = mix(route->print, route->peer * 8 + kind) % SLOTS;
    for (; table[slot]; slot = (slot + 1) % SLOTS) {
        Channel *channel = &channels[table[slot] - 1];
        if (channel->tag == route->tag && channel->peer == route->peer && channel->kind == kind &&
            channel->communicator == route->communicator)
            return channel;
    }
    if (count == MAX_TALLIES)
        return NULL;
    channels[count] = (Channel){kind, route->communicator, route->peer, route->tag, 0, 0, NULL};
    table[slot] = ++count;
    return &channels[count - 1];
}

static Tally *tally_in(Channel *channel, Number site, Number type) {
    static Entry entries[MAX_TALLIES];
    for (const Entry *entry = channel->entries; entry; entry = entry->next)
        if (entry->site == site && entry->type == type)
            return entry->shown;
    if (entry_count == MAX_TALLIES)
        return NULL;
    Tally *shown = &record->tallies[entry_count];
    *shown = (Tally){channel->kind, channel->communicator, channel->peer, channel->tag, type, site,
                     .first = channel->count + 1};
    entries[entry_count] = (Entry){site, type, shown, channel->entries};
    channel->entries = &entries[entry_count];
    record->header.tallies = ++entry_count;
    return shown;
}

static COLD void find_route(Route *route, enum Kind kind, Number site) {
    static bool is_full;
    /* src/mail.rs works out the same. */
    route->print = mix(route->communicator, route->tag);
    route->channel = is_full ? NULL : channel_of(route, kind);
    route->shown = route->channel ? tally_in(route->channel, site, route->type) : NULL;
    if (!route->shown)
        record->header.tallies_are_full = is_full = true;
}

static inline const Route *route_of(const Operation *message, enum Kind kind, Number peer, Number tag, Number type) {
    static Route routes[MAX_SITES][2];
    Route *route = &routes[message->site][kind == SEND];
    if (route->communicator != message->communicator || route->peer != peer || route->tag != tag || route->type != type) {
        route->communicator = message->communicator, route->peer = peer, route->tag = tag, route->type = type;
        find_route(route, kind, message->site);
    }
    return route;
}

/* Returns the message's ordinal. */
static inline Number tally(const Route *route, Number sequence, Number bytes) {
    if (!route->shown)
        return 0;
    route->shown->count++;
    route->shown->last_bytes = bytes;
    if (sequence < route->channel->last_sequence)
        route->shown->is_disordered = true;
    route->channel->last_sequence = sequence;
    return route->shown->last = ++route->channel->count;
}

void count_sent(Transfer *transfer) {
    Operation *message = &transfer->shown;
    /* An empty message has no type. */
    const Route *route = route_of(message, SEND, message->peer, message->tag, message->bytes ? transfer->type.text : 0);
    Peer *peer = &record->peers[message->peer];
    peer->sent++;
    peer->sent_bytes += message->bytes;
    peer->sent_print += route->print;
    transfer->site->bytes += message->bytes;
    message->ordinal = tally(route, message->sequence, message->bytes);
}

void count_received(const Transfer *transfer, const Status *status) {
    const Operation *asked = &transfer->shown;
    if (asked->is_cancelled && was_cancelled(status))
        return;
    if (asked->peer == ANY && (status->source < 0 || status->source >= transfer->peers.size))
        return;
    Number from = asked->peer == ANY ? transfer->peers.ranks[status->source] : asked->peer, bytes = bytes_of(status);
    /* A message may fill only the start of an element, and its type is then not known. */
    bool has_type = bytes && (bytes == asked->bytes || (transfer->type.size && bytes % transfer->type.size == 0));
    const Route *route = route_of(asked, RECEIVE, from, asked->tag == ANY ? status->tag : asked->tag, has_type ? transfer->type.text : 0);
    record->peers[from].received++;
    record->peers[from].received_print += route->print;
    transfer->site->bytes += bytes;
    tally(route, asked->sequence, bytes);
}
