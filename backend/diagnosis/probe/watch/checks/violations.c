/* Keeps the table of the rules that the rank has broken. */
#include "violations.h"
#include <stdarg.h>
#include <stdio.h>

/* One rule gets no more rows than this, so that it cannot crowd out the others. */
enum { MAX_ROWS_PER_RULE = 12 };

static Mistake reported[MAX_VIOLATIONS];
static int reported_count;

/* Returns the row of a mistake, which is `reported_count` for a new one. Returns -1 if there is no
 * room for it. */
static int row_of(const Mistake *mistake) {
    int rows_of_rule = 0;
    for (int row = 0; row < reported_count; row++) {
        const Mistake *known = &reported[row];
        if (known->rule != mistake->rule) {
            continue;
        }
        if (known->site == mistake->site && known->other_site == mistake->other_site) {
            return row;
        }
        rows_of_rule++;
    }
    bool has_room = rows_of_rule < MAX_ROWS_PER_RULE && reported_count < MAX_VIOLATIONS;
    return has_room ? reported_count : -1;
}

static void begin_row(Violation *published, const Mistake *mistake) {
    *published = (Violation){
        .rule = mistake->rule,
        .site = mistake->site->index,
        .other_site = mistake->other_site ? mistake->other_site->index : UNKNOWN,
        .count = 1,
    };
    snprintf(published->advice, MAX_SENTENCE, "%s", mistake->advice ? mistake->advice : "");
}

COLD void report(Mistake mistake, const char *message, ...) {
    int row = row_of(&mistake);
    if (row < 0) {
        return;
    }
    Violation *published = &record->violations[row];
    if (row < reported_count) {
        published->count++;
        return;
    }

    begin_row(published, &mistake);
    va_list values;
    va_start(values, message);
    vsnprintf(published->message, MAX_SENTENCE, message, values);
    va_end(values);

    reported[reported_count++] = mistake;
    record->header.violations = reported_count;
}

COLD void withdraw(enum Rule rule, const CallSite *site) {
    int kept = 0;
    for (int row = 0; row < reported_count; row++) {
        if (reported[row].rule == rule && reported[row].site == site) {
            continue;
        }
        if (kept < row) {
            reported[kept] = reported[row];
            record->violations[kept] = record->violations[row];
        }
        kept++;
    }
    reported_count = kept;
    record->header.violations = kept;
}

static bool involves(const Mistake *mistake, const CallSite *site) {
    return site && (mistake->site == site || mistake->other_site == site);
}

COLD bool follows_from_another(const Mistake *mistake) {
    for (const Mistake *known = reported; known < reported + reported_count; known++) {
        if (known->rule != mistake->rule && known->rule != MESSAGE_RACE &&
            (involves(known, mistake->site) || involves(known, mistake->other_site))) {
            return true;
        }
    }
    return false;
}

COLD void suspect(Mistake mistake, const char *message) {
    begin_row(record->suspicion, &mistake);
    snprintf(record->suspicion->message, MAX_SENTENCE, "%s", message);
    record->header.suspicion = CERTAIN;
}

void excuse_suspicion(void) {
    record->header.suspicion = EXCUSED;
}

void drop_suspicion(void) {
    record->header.suspicion = NO_SUSPICION;
}

COLD void excuse(enum Rule rule, const CallSite *site) {
    for (int row = 0; row < reported_count; row++) {
        if (reported[row].rule == rule && reported[row].site == site) {
            *record->suspicion = record->violations[row];
            excuse_suspicion();
        }
    }
    withdraw(rule, site);
}
