/* Logs which bytes of a rank's own window have changed during an epoch. The server takes a change
 * that no one-sided call explains for one of the rank's own stores. */
#include "../memory/copies.h"
#include "window.h"
#include <stdlib.h>

/* Only the start of a window is compared, and only in the first epochs that each site opens. */
enum { COMPARED_BYTES = 1 << 14, EPOCHS_PER_SITE = 4 };

enum { STRICT_COMPARED_BYTES = 1 << 20, STRICT_EPOCHS_PER_SITE = 16 };

enum { RUNS_PER_EPOCH = 8 };

void drop_snapshot(Window *window) {
    free(window->snapshot.bytes);
    window->snapshot.bytes = NULL;
}

/* Returns NULL if the window's memory cannot be read. */
static unsigned char *copy_of(const Window *window, Number length) {
    unsigned char *bytes = malloc(length);
    if (bytes && !copy_if_readable(bytes, (Word)window->base, length)) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

void take_snapshot(Window *window, const CallSite *site, enum EpochKind kind, Number epoch) {
    static int taken[MAX_SITES];
    drop_snapshot(window);
    /* Other ranks store to shared memory directly. */
    if (window->bytes <= 0 || window->flavor == SHARED_MEMORY ||
        taken[site->index] >= (is_strict ? STRICT_EPOCHS_PER_SITE : EPOCHS_PER_SITE)) {
        return;
    }
    taken[site->index]++;

    Number limit = is_strict ? STRICT_COMPARED_BYTES : COMPARED_BYTES;
    Number length = window->bytes < limit ? window->bytes : limit;
    window->snapshot = (Snapshot){
        .bytes = copy_of(window, length),
        .length = length,
        .epoch_kind = kind,
        .epoch = epoch,
        .contacts = contacts(),
    };
}

static void log_runs(const Snapshot *snapshot, const unsigned char *present, Change change) {
    static int count;
    Number end = 0;
    for (int runs = 0; runs < RUNS_PER_EPOCH && count < MAX_CHANGES; runs++) {
        Number start = end;
        while (start < snapshot->length && present[start] == snapshot->bytes[start]) {
            start++;
        }
        if (start == snapshot->length) {
            return;
        }

        for (end = start; end < snapshot->length && present[end] != snapshot->bytes[end]; end++) {
            if (end - start < SAMPLE_BYTES) {
                change.data[end - start] = present[end];
            }
        }
        change.offset = start;
        change.length = end - start;
        record->changes[count++] = change;
        record->header.one_sided.changes = count;
    }
}

void log_changes(Window *window, const CallSite *site, Number contacts, int assertions) {
    const Snapshot *snapshot = &window->snapshot;
    bool is_valid = snapshot->bytes && !window->is_confused && !window->is_memory_reported;
    unsigned char *present = is_valid ? copy_of(window, snapshot->length) : NULL;
    if (present) {
        log_runs(snapshot, present,
                 (Change){
                     .window = window->id,
                     .site = site->index,
                     .epoch_kind = snapshot->epoch_kind,
                     .epoch = snapshot->epoch,
                     .is_isolated = contacts == snapshot->contacts,
                     .denies_stores = (assertions & MODE_NOSTORE) != 0,
                 });
    }
    free(present);
    drop_snapshot(window);
}
