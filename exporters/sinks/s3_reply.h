/* Reading what an S3 server answers. */
#pragma once

#include "s3_settings.h"

/* The text of the next element of that name after `*cursor`, which moves past it; NULL if there is none. The
 * caller frees it. The replies that matter have neither attributes nor CDATA there. */
char *s3_next_element(const char **cursor, const char *name);
char *s3_element(const char *xml, const char *name);

/* Puts a failed request into words, with a remedy and no secret. Returns -EAGAIN if it may pass, -EACCES if
 * the keys are good but may not do this, -ENOENT for a missing object, and otherwise -EINVAL. */
int s3_explain(const struct s3_settings *settings, long status, const char *xml, struct error *err);
