/* Checks report the rules that a rank breaks through this interface. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

typedef struct {
    enum Rule rule;
    const CallSite *site;
    /* This is a second call that has a part in the mistake. It may be NULL. */
    const CallSite *other_site;
    /* These are whole sentences that state the rule, or say what to do. */
    const char *advice;
} Mistake;

/* Publishes a mistake. The record must be locked. A mistake that repeats at the same sites is only
 * counted.
 *
 * The message is a sentence without its subject, since the finding puts "Rank 3" before it. The
 * probe does not know source lines, so the message says {here} and {there} for the places of the
 * two sites. Each becomes words such as " at ring.c:9", with a space first:
 *
 *     "sent to rank %d{here}, but the ranks are 0 to %d." */
void report(Mistake mistake, const char *message, ...) __attribute__((format(printf, 2, 3)));

/* Takes back what was reported of a rule at a site. */
void withdraw(enum Rule rule, const CallSite *site);
/* Returns whether another rule was broken at one of the mistake's sites. */
bool follows_from_another(const Mistake *mistake);

/* Publishes a mistake in the arguments of a call that MPI is about to get, and may not return from.
 * It replaces any that was published before. The record must be locked for all three. */
void suspect(Mistake mistake, const char *message);
/* Lets that mistake count only if the rank fails because of it. */
void excuse_suspicion(void);
void drop_suspicion(void);
/* Turns what was reported of a rule at a site into such an excused suspicion. */
void excuse(enum Rule rule, const CallSite *site);

#pragma GCC visibility pop
