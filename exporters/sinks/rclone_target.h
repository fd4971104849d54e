/* What rclone is told for a URL. gs:// and az:// stand for the remotes named gs and az or, where there is
 * none, for one made on the fly, which logs in as the environment says. Nothing here connects. */
#pragma once

#include <stdbool.h>

struct rclone_target {
	char *path; /* the caller frees it */
	const char
		*switch_on[3]; /* variables to set to "true" unless the user has set them; ends with NULL */
};

/* Whether rclone_target() looks at `remotes`. */
bool rclone_has_default(const char *url);

/* `remotes` is what `rclone listremotes` prints. */
struct rclone_target rclone_target(const char *url, const char *remotes);
