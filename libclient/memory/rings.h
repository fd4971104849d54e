/* The memory of the rings. A ring is mapped when a thread claims it. Once recording is over its pages are
 * freed, and so are its addresses if no thread owns it any more. */
#pragma once

#include "client.h"

/* Claims a free ring for the calling thread, maps its first `bytes`, and returns its cells. NULL if none is
 * free or can be mapped. */
struct shm_record *rings_claim(struct shm_region *region, size_t bytes, uint32_t *ret_index);

/* Undoes the claim, for a thread that cannot use the ring after all. */
void rings_unclaim(struct shm_region *region, uint32_t index);

/* The owner will not touch the ring again. */
void rings_retire(struct shm_region *region, uint32_t index);

/* Takes the page faults that busy writers would soon meet in their rings' first laps, and returns whether it
 * did. For the library's thread, every few milliseconds. */
bool rings_touch_ahead(struct shm_region *region);

/* Frees what one ring does not need. For the library's thread, which must keep the gate shut meanwhile. */
void rings_give_back(struct shm_region *region, uint32_t index);

/* Moves the rings to the file that has replaced the old one. Returns 0 or -errno. */
int rings_renew(void);

/* In a forked child: unmaps the parent's. */
void rings_forget(void);
