/* libFuzzer target: any greeting, with any descriptor, is taken or refused, and harms no other client. The
 * input is a few connections, each a true greeting and the changes to make to it. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"
#include "shm_socket.h"
#include "stage.h"

enum {
	CONNECTIONS = 4,
	RING_BYTES = 1024
};

static int sealed_file(uint64_t bytes, int seals)
{
	int fd = memfd_create("other", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (ftruncate(fd, (off_t)bytes) == 0)
		fcntl(fd, F_ADD_SEALS, seals);
	return fd;
}

/* Returns a descriptor of its own, or -1. */
static int choose_descriptor(struct input *input, const struct raw_client *own,
                             const struct raw_client *first)
{
	uint8_t choice = input_number(input, 1);
	switch (choice % 8) {
	case 1:
		return dup(first->memory);
	case 2:
		return sealed_file(input_number(input, 6), choice / 8);
	case 3:
		return open(scratch_folder(), O_RDONLY | O_CLOEXEC);
	case 4:
		return dup(own->socket);
	case 5:
		return -1;
	default:
		return dup(own->memory);
	}
}

static void greet(struct input *input, struct raw_client *client, const struct raw_client *first)
{
	uint8_t message[2 * sizeof client->hello] = {0};
	memcpy(message, &client->hello, sizeof client->hello);
	AUTO_CLOSE int fd = choose_descriptor(input, client, first);
	size_t bytes = (sizeof client->hello + input_number(input, 1)) % sizeof message;
	for (size_t changes = input_number(input, 1) % 12; changes > 0; changes--) {
		size_t at = input_number(input, 1) % sizeof client->hello;
		message[at] ^= input_number(input, 1);
	}
	shm_send(client->socket, message, bytes, fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct raw_client clients[CONNECTIONS];
	struct input input = {data, size};
	size_t count = 0;
	stage_begin();
	for (; input.size && count < CONNECTIONS; count++) {
		struct raw_client *client = &clients[count];
		uint8_t order = input_number(&input, 1);
		raw_client_init(client, stage_connect_client(), RING_BYTES, 2);
		raw_span(client, 0, 0);
		greet(&input, client, clients);
		if (order & 1)
			greet(&input, client, clients);
		if (order & 2)
			fd_close(&client->socket);
		if (order & 4)
			stage_work();
		raw_span(client, 0, 0);
	}
	stage_ask("ps");
	while (count)
		raw_client_done(&clients[--count]);
	stage_end(size);
	return 0;
}
