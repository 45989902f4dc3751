/* Makes AddressSanitizer stop the program if it touches a footprint. Without the sanitizer, nothing
 * is ever poisoned. */
#pragma once
#include "footprints.h"
#pragma GCC visibility push(hidden)

/* Returns false if there is no sanitizer, or if it forbids a part of the footprint already. */
bool can_poison(const Footprint *footprint);
void poison(const Footprint *footprint);
void unpoison(const Footprint *footprint);
/* Returns whether the sanitizer knows that the footprint was freed, or that its scope has ended. */
bool is_gone(const Footprint *footprint);
/* Returns whether something else has taken the place of a footprint on the stack. */
bool is_reused(const Footprint *footprint);

#pragma GCC visibility pop
