#include "query.h"

#include "link.h"

int query(const struct invocation *call, const char *op, void (*show)(const msgpack_object *reply))
{
	struct error err;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	if (link_ask_once(op, 0, NULL, &reply, &err) < 0)
		return cli_fail(&err);
	(cli_value(call, "json") ? cli_print_json : show)(&reply.value.root);
	return EXIT_SUCCESS;
}
