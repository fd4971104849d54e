/* Standing rules: each gives every matching job a capture of its own, which belongs to the job's user. */
#include <stdio.h>

#include "capture.h"
#include "refusals.h"

static bool is_for_job_of(const struct capture *capture, const struct client *client)
{
	return capture->owner.uid == client->peer.uid && strcmp(capture->spec.selector.job, client->job) == 0;
}

static bool has_capture(const struct rule *rule, const struct client *client)
{
	ARRAY_EACH (capture, &client->daemon->captures)
		if ((*capture)->rule == rule && !(*capture)->job_ended && is_for_job_of(*capture, client))
			return true;
	return false;
}

void rules_apply(struct client *client)
{
	bool left_out = false;
	ARRAY_EACH (rule, &client->daemon->config.rules) {
		if (!selector_matches(&rule->spec.selector, client) || has_capture(rule, client))
			continue;
		struct capture_spec spec = rule->spec;
		snprintf(spec.selector.job, sizeof spec.selector.job, "%s", client->job);
		struct capture *capture;
		struct error err;
		if (capture_start(client->daemon, &(struct peer){.uid = client->peer.uid}, &spec, rule,
		                  &capture, &err) < 0) {
			error_wrap(&err, -1, "rule '%s' leaves out job %s", spec.name, client->job);
			refusal_note(&client->peer, REFUSED_BY_RULE, err.text);
			left_out = true;
		}
	}
	if (!left_out)
		refusal_forget(&client->peer, REFUSED_BY_RULE);
}

void rules_retry(struct daemon *daemon, uid_t uid)
{
	ARRAY_EACH (client, &daemon->clients)
		if (!daemon->stopping && client_is_live(*client) && (*client)->peer.uid == uid)
			rules_apply(*client);
}

bool rule_job_is_attached(const struct capture *capture)
{
	ARRAY_EACH (client, &capture->daemon->clients)
		if (client_is_live(*client) && is_for_job_of(capture, *client))
			return true;
	return false;
}
