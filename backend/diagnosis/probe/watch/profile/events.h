/* Logs a rank's first messages, from which the server draws arrows. */
#pragma once
#include "../watch.h"
#pragma GCC visibility push(hidden)

/* Call `log_message` only while this is set. */
extern bool has_room_for_events;

/* The peer, the tag and the size are those of the message, and not those that a receive allows. */
void log_message(const Operation *operation, Number peer, Number tag, Number bytes);

#pragma GCC visibility pop
