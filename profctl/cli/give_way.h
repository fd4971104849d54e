/* Keeps long work from slowing a job that runs beside it. A job whose threads or ranks wait for each other
 * runs at a fraction of its speed if one of them has to share its core. */
#pragma once

/* From now on this process and its forks give way. */
void give_way_begin(void);

/* Call it often in long work. It sleeps if the process gives way, and the machine has no free core. */
void give_way_now(void);
