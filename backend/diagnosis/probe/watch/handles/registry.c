/* Keeps the table of handles. A freed handle keeps its entry until MPI gives out the same value
 * again, or until the entry is needed for another. */
#include "registry.h"
#include <sched.h>

enum { MAX_ENTRIES = 65536, BUCKETS = 8192, MAX_MAKERS = 1024, KEPT_REFERENCES = 4 };

typedef struct Entry Entry;

/* A place that makes handles. */
typedef struct {
    Leak *leak;
    Entry *last_made;
    Word last_variable;
} Maker;

typedef struct {
    /* This is NULL if the table of makers was full. */
    Maker *maker;
    Word variable;
} Reference;

struct Entry {
    Word handle;
    HandleFacts facts;
    Entry *next;
    bool is_overwritten;
    /* Only the first references are attributed to their places. */
    Number reference_count;
    Reference references[KEPT_REFERENCES];
};

static Entry entries[MAX_ENTRIES];
static int entry_count;
static Entry *buckets[BUCKETS];

static Maker makers[2 * MAX_MAKERS];
static Leak leaks[MAX_MAKERS];
static int leak_count;

static atomic_bool is_locked;

static void lock_registry(void) {
    while (has_threads && atomic_exchange_explicit(&is_locked, true, memory_order_acquire)) {
        sched_yield();
    }
}

static void unlock_registry(void) {
    atomic_store_explicit(&is_locked, false, memory_order_release);
}

/* Returns the link that points to a handle's entry, or else the null link at its bucket's end. */
static Entry **link_to(Word handle) {
    Entry **link = &buckets[mix(0, handle) % BUCKETS];
    while (*link && (*link)->handle != handle) {
        link = &(*link)->next;
    }
    return link;
}

/* Returns NULL if no entry is to be had without a long search. */
static Entry *spare_entry(void) {
    enum { MAX_TRIES = 64 };

    static int next_to_reuse;
    if (entry_count < MAX_ENTRIES) {
        return &entries[entry_count++];
    }
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        next_to_reuse = (next_to_reuse + 1) % MAX_ENTRIES;
        Entry *entry = &entries[next_to_reuse];
        if (entry->facts.state != LIVE_HANDLE) {
            *link_to(entry->handle) = entry->next;
            return entry;
        }
    }
    return NULL;
}

/* Finds or adds an entry. Returns NULL if the table is full. */
static Entry *entry_for(Word handle) {
    Entry *entry = *link_to(handle);
    if (!entry && (entry = spare_entry())) {
        *entry = (Entry){.handle = handle};
        *link_to(handle) = entry;
    }
    return entry;
}

/* Returns the slot that holds a place, or else the empty slot in which it belongs. */
static Maker *slot_for(Place place) {
    size_t slot = mix(0, (Word)place.caller) % (2 * MAX_MAKERS);
    while (makers[slot].leak && (makers[slot].leak->place.caller != place.caller ||
                                 makers[slot].leak->place.function != place.function)) {
        slot = (slot + 1) % (2 * MAX_MAKERS);
    }
    return &makers[slot];
}

static Maker *maker_at(Place place, enum HandleKind kind) {
    Maker *maker = slot_for(place);
    if (!maker->leak && leak_count < MAX_MAKERS) {
        maker->leak = &leaks[leak_count++];
        *maker->leak = (Leak){.place = place, .kind = kind};
    }
    return maker->leak ? maker : NULL;
}

static void add_reference(Entry *entry, Reference reference) {
    if (entry->reference_count < KEPT_REFERENCES) {
        entry->references[entry->reference_count] = reference;
        if (reference.maker) {
            reference.maker->leak->references++;
        }
    }
    entry->reference_count++;
}

/* Drops the reference that is kept in `variable`, or else the newest. */
static void drop_reference(Entry *entry, Word variable) {
    Number last = --entry->reference_count;
    if (last >= KEPT_REFERENCES) {
        return;
    }
    Reference *dropped = &entry->references[last];
    for (int i = 0; i < last && dropped->variable != variable; i++) {
        if (entry->references[i].variable == variable) {
            dropped = &entry->references[i];
        }
    }
    if (dropped->maker) {
        dropped->maker->leak->references--;
    }
    *dropped = entry->references[last];
}

static void reset(Entry *entry, HandleFacts facts) {
    while (entry->reference_count > 0) {
        drop_reference(entry, 0);
    }
    entry->is_overwritten = false;
    entry->facts = facts;
}

void add_predefined(Word handle, const Predefined *predefined) {
    lock_registry();
    Entry *entry = entry_for(handle);
    if (entry) {
        reset(entry, (HandleFacts){LIVE_HANDLE, predefined->kind, true, predefined});
    }
    unlock_registry();
}

/* Notes that a place has put a new handle into the variable that held its last one. */
static void note_overwriting(Maker *maker, Entry *made, Word variable) {
    Entry *previous = maker->last_made;
    if (previous && previous != made && maker->last_variable == variable &&
        previous->reference_count == 1 && previous->references[0].maker == maker) {
        previous->is_overwritten = true;
    }
    maker->last_made = made;
    maker->last_variable = variable;
}

void add_handle(Word handle, enum HandleKind kind, Place place, Word variable) {
    lock_registry();
    Entry *entry = entry_for(handle);
    if (entry && !entry->facts.predefined) {
        if (entry->facts.state != LIVE_HANDLE || entry->facts.kind != kind) {
            reset(entry, (HandleFacts){.state = LIVE_HANDLE, .kind = kind, .place = place});
        }
        Maker *maker = maker_at(place, kind);
        add_reference(entry, (Reference){maker, variable});
        if (maker) {
            note_overwriting(maker, entry, variable);
        }
    }
    unlock_registry();
}

void add_borrowed(Word handle, enum HandleKind kind) {
    lock_registry();
    Entry *entry = entry_for(handle);
    if (entry && !entry->facts.predefined) {
        reset(entry, (HandleFacts){.state = BORROWED_HANDLE, .kind = kind, .is_committed = true});
    }
    unlock_registry();
}

void commit_handle(Word handle) {
    lock_registry();
    Entry *entry = *link_to(handle);
    if (entry) {
        entry->facts.is_committed = true;
    }
    unlock_registry();
}

void release_handle(Word handle, enum HandleKind kind, Place place, Word variable) {
    lock_registry();
    Entry *entry = *link_to(handle);
    if (entry && entry->facts.kind == kind && entry->facts.state == BORROWED_HANDLE) {
        reset(entry, (HandleFacts){0});
    } else if (entry && entry->facts.kind == kind && entry->reference_count > 0) {
        drop_reference(entry, variable);
        if (entry->reference_count == 0) {
            reset(entry, (HandleFacts){.state = FREED_HANDLE, .kind = kind, .place = place});
        }
    }
    unlock_registry();
}

HandleFacts use_handle(Word handle) {
    HandleFacts facts = {0};
    lock_registry();
    Entry *entry = *link_to(handle);
    if (entry) {
        entry->is_overwritten = false;
        facts = entry->facts;
    }
    unlock_registry();
    return facts;
}

Number references_from(Place place) {
    lock_registry();
    const Leak *leak = slot_for(place)->leak;
    Number references = leak ? leak->references : 0;
    unlock_registry();
    return references;
}

int find_leaks(const Leak **found) {
    lock_registry();
    for (int i = 0; i < entry_count; i++) {
        const Entry *entry = &entries[i];
        if (entry->reference_count > 0 && entry->references[0].maker) {
            Leak *leak = entry->references[0].maker->leak;
            leak->handles++;
            leak->overwritten += entry->is_overwritten;
        }
    }
    unlock_registry();
    *found = leaks;
    return leak_count;
}
