/* Publishes where a call's buffer is, so that the watcher can compare it with its variable. */
#pragma once
#include "../checks/buffers.h"
#pragma GCC visibility push(hidden)

/* The record must be locked. Only the first few different buffers of each site are published. */
void publish_buffer_use(const Call *call, const Buffer *buffer);

#pragma GCC visibility pop
