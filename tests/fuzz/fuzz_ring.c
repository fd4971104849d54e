/* libFuzzer target: whatever a client puts in its region, the daemon survives, answers, and writes traces
 * that can be read and that have all of another client's spans. The input is a list of things for the client
 * to do. */
#include "files.h"
#include "stage.h"

enum {
	RINGS = 4,
	RING_BYTES = 4096,
	MAX_ROUNDS = 24
};

static struct raw_client client;
static struct shm_record ends[8];

/* Mostly near the present, where windows are. */
static uint64_t read_ticks(struct input *input)
{
	int8_t offset = (int8_t)input_number(input, 1);
	return offset == INT8_MIN ? input_number(input, 8) : raw_now() + (offset < 0 ? offset * 100000 : 0);
}

static void write_record(struct input *input, uint32_t ring, bool with_true_sizes)
{
	uint64_t payload[SHM_MAX_PAYLOAD_BYTES / sizeof(uint64_t)];
	struct shm_record head;
	input_copy(input, &head, offsetof(struct shm_record, ticks));
	head.ticks = read_ticks(input);
	if (with_true_sizes) {
		head.type = 1 + head.type % SHM_ACTIVITY;
		head.payload_cells = head.type == SHM_END ? 0 : head.payload_cells % 12;
		head.source_bit %= 32;
		head.kind %= 16;
		head.name %= 8;
	}
	size_t bytes = (size_t)head.payload_cells * SHM_CELL_BYTES;
	input_copy(input, payload, bytes);
	if (with_true_sizes && bytes) {
		struct shm_payload sizes = {.field_count = payload[0] % (bytes / 8)};
		size_t rest = bytes - sizeof sizes - sizes.field_count * sizeof(uint64_t);
		sizes.text_bytes = (payload[0] >> 8) % (rest + 1);
		sizes.args_bytes = rest - sizes.text_bytes;
		memcpy(payload, &sizes, sizeof sizes);
	}
	if (head.type == SHM_BEGIN)
		ends[client.rings[ring].position % COUNT_OF(ends)] = raw_next_end(&client, ring);
	raw_write(&client, ring, head, payload);
}

static void write_end(struct input *input, uint32_t ring)
{
	struct shm_record end = ends[input_number(input, 1) % COUNT_OF(ends)];
	end.ticks = read_ticks(input);
	if (end.type)
		raw_write(&client, ring, end, NULL);
}

static void scribble(struct input *input)
{
	struct shm_region *region = client.region;
	const struct {
		void *start;
		size_t bytes;
	} areas[] = {
		{&region->control, sizeof region->control},
		{&region->status, sizeof region->status},
		{&region->metadata, 256},
		{&region->statistics, offsetof(struct shm_statistics, timers[2])},
		{region->rings, RINGS * sizeof *region->rings},
		{region->names, 64},
		{region + 1, RING_BYTES},
	};
	size_t area = input_number(input, 1) % COUNT_OF(areas);
	size_t word = input_number(input, 2) % (areas[area].bytes / sizeof(uint64_t));
	input_copy(input, (uint64_t *)areas[area].start + word, sizeof(uint64_t));
}

/* One byte, from -128 to 127. */
static int64_t read_small(struct input *input)
{
	return (int64_t)(input_number(input, 1) ^ 0x80) - 0x80;
}

static void write_edge(struct input *input)
{
	struct shm_edge edge = {.type = input_number(input, 1) % 6, .reason = "asked"};
	edge.slot_id = input_number(input, 1) % 6;
	edge.window = read_small(input);
	edge.step = read_small(input);
	edge.ticks = read_ticks(input);
	edge.generation_ticks = read_ticks(input);
	raw_add_edge(&client, edge);
}

static void publish_step(struct input *input)
{
	struct shm_step step = {.count = input_number(input, 1), .thread_id = 1};
	step.number = input_number(input, 1);
	step.begin_ticks = step.begin_ns = read_ticks(input);
	SHM_STORE(client.region->status.step, &step);
}

static void describe(struct input *input, bool as_name)
{
	char bytes[UINT8_MAX];
	uint8_t count = input_number(input, 1);
	input_copy(input, bytes, count);
	if (as_name)
		raw_add_name(&client, bytes, count);
	else
		raw_add_metadata(&client, bytes, count);
}

/* Returns whether the daemon is to have a turn. */
static bool act(struct input *input)
{
	uint8_t choice = input_number(input, 1), action = choice % 16, ring = choice / 16 % RINGS;
	if (action < 6)
		write_record(input, ring, action > 0);
	else if (action < 8)
		write_end(input, ring);
	else if (action == 8)
		scribble(input);
	else if (action == 9)
		write_edge(input);
	else if (action == 10)
		publish_step(input);
	else if (action == 11 || action == 12)
		describe(input, action == 11);
	else if (action == 13)
		raw_claim(&client, ring, input_number(input, 1));
	else if (action == 14)
		ring_announce(client.rings[ring].shared, SHM_RING_RETIRED);
	return action == 15;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const captures[] = {
		"start user=1 history=1s history-size=64K trigger=all,hang=1ms cool-down=0",
		"start user=1 schedule=wait=1,active=2,repeat=0 align-step=0",
		"start user=1 steps=2",
		"start user=1 rotate-time=1ms duration=20ms",
	};
	struct input input = {data, size};
	uint8_t setup = input_number(&input, 1);
	stage_begin();
	stage_ask(captures[setup % COUNT_OF(captures)]);
	memset(ends, 0, sizeof ends);
	raw_client_init(&client, stage_connect_client(), RING_BYTES, RINGS);
	client.hello.flags = setup & 0x10 ? setup >> 6 : SHM_HELLO_EAGER;
	raw_greet(&client);
	stage_work();
	for (int round = 0; input.size && round < MAX_ROUNDS;)
		if (act(&input)) {
			raw_obey(&client);
			stage_work();
			round++;
		}
	stage_ask("ps");
	stage_ask("statistics");
	stage_ask("status");
	raw_client_done(&client);
	stage_end(size);
	return 0;
}
