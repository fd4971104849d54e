/* Forwards the records in CUPTI's buffers to libprofd. Safe from any thread, once CUPTI is loaded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Records that come outside a start and its stop are discarded. */
void records_start(void);
void records_stop(void);

void records_forward(uint8_t *buffer, size_t valid_bytes);

/* Looks for steps of the wall clock. The more often, the better a step is placed. */
void records_watch_clock(void);

/* The last moment that a window wanted launches from, or INT64_MAX while one is open. Takes no lock. */
void records_want_until(int64_t time_ns);
bool records_wanted_now(void);

/* Whether wanted work, launched up to `until_ns`, has yet to be reported. With `give_up` it is awaited no
 * more. */
bool records_pending(int64_t until_ns, bool give_up);

/* How many of driver_probe()'s calls have come back as records. */
uint64_t records_probes(void);
