/* Writes the parts of a data-parallel job into a folder, as its nodes' daemons would:
 *
 *   make_parts FOLDER NODES RANKS_PER_NODE WINDOWS STEPS OPERATORS_PER_STEP
 *
 * In window W the clock of node N is N * (W + 1) ms ahead. The last rank is slow in its forward pass. Every
 * rank has a loader's worker. All nodes have one host name and the same pids, and make up a job id. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "log.h"
#include "trace_script.h"
#include "units.h"

#define START_NS (1800000000 * NS_PER_S)
#define STEP_NS (100 * NS_PER_MS)
#define LOADING_NS NS_PER_MS
#define PHASE_NS (20 * NS_PER_MS)
#define DELAY_NS (40 * NS_PER_MS)
#define TRANSFER_NS (200 * NS_PER_US)

enum {
	NAMES = 60,
	COLLECTIVES_PER_STEP = 4,
	FIRST_PID = 1000,
};

static struct {
	int64_t nodes, ranks_per_node, windows, steps, operators;
} job;

static char names[NAMES][32];

struct part {
	struct script script;
	int64_t node, window, first_step, begin_ns, end_ns;
};

static void describe_process(struct part *part, int64_t local_rank, bool is_worker)
{
	struct script *s = &part->script;
	AUTO_FREE char *id = xasprintf("run-%" PRId64, 100 + part->node);
	size_t map = pack_map(&s->packed, "metadata");
	pack_int(&s->packed, "rank", part->node * job.ranks_per_node + local_rank);
	pack_int(&s->packed, "world_size", job.nodes * job.ranks_per_node);
	pack_text(&s->packed, "job", id);
	pack_text(&s->packed, "role", is_worker ? "loader worker 0" : "trainer");
	pack_close(&s->packed, map);
	int64_t trainer_pid = FIRST_PID + 2 * local_rank;
	pack_int(&s->packed, "parent_pid", is_worker ? trainer_pid : 1);
	s->process++;
	script_process(s, trainer_pid + is_worker, "running", part->begin_ns, part->end_ns);
}

static void write_step(struct script *s, int64_t step, int64_t begin_ns, bool is_slow)
{
	int64_t now = begin_ns + LOADING_NS, operator_ns = PHASE_NS / job.operators;
	SPAN(s, LOADING, "next batch", begin_ns, now);
	BEGIN(s, FORWARD, "forward", now);
	for (int64_t i = 0; i < job.operators; i++, now += operator_ns)
		SPAN(s, OPERATOR, names[i % NAMES], now, now + operator_ns);
	END(s, now += is_slow * DELAY_NS, 0);
	SPAN(s, BACKWARD, "backward", now, now + PHASE_NS);
	now += PHASE_NS;
	int64_t end_ns = begin_ns + LOADING_NS + 2 * PHASE_NS + DELAY_NS;
	for (int i = 0; i < COLLECTIVES_PER_STEP; i++, now = end_ns) {
		pack_text(&s->packed, "Collective name", "allreduce");
		pack_text(&s->packed, "Process Group Name", "0");
		pack_int(&s->packed, "Seq", step * COLLECTIVES_PER_STEP + i);
		end_ns += TRANSFER_NS;
		SPAN(s, COMMUNICATION, "gloo:all_reduce", now, end_ns);
	}
	SPAN(s, OPTIMIZER, "update", now, begin_ns + STEP_NS);
	STEP(s, step, begin_ns, begin_ns + STEP_NS);
}

static void write_rank(struct part *part, int64_t local_rank)
{
	bool is_slow = part->node == job.nodes - 1 && local_rank == job.ranks_per_node - 1;
	describe_process(part, local_rank, false);
	for (int64_t i = 0; i < job.steps; i++)
		write_step(&part->script, part->first_step + i, part->begin_ns + i * STEP_NS, is_slow);
	describe_process(part, local_rank, true);
	for (int64_t now = part->begin_ns; now < part->end_ns; now += STEP_NS)
		SPAN(&part->script, LOADING, "fetch", now, now + LOADING_NS);
}

static void describe_part(struct part *part)
{
	struct buffer *packed = &part->script.packed;
	AUTO_FREE char *daemon = xasprintf("%08" PRIx64, part->node);
	pack_text(packed, "host", "node");
	pack_text(packed, "daemon", daemon);
	pack_int(packed, "capture", 1);
	pack_int(packed, "window", part->window + 1);
	pack_int(packed, "first_step", part->first_step);
	pack_int(packed, "end_step", part->first_step + job.steps);
	pack_int(packed, "begin_ns", part->begin_ns);
	pack_int(packed, "end_ns", part->end_ns);
	script_describe(&part->script, TRACE_BLOCK_INFO);
}

static void write_part(const char *folder, int64_t node, int64_t window)
{
	AUTO_FREE char *path = xasprintf("%s/n%" PRId64 "-w%" PRId64 ".profd", folder, node, window);
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	if (fd < 0) {
		log_error("cannot create %s", path);
		exit(1);
	}
	struct part part = {
		{.writer = trace_writer_new(fd), .lane = 1}, node, window, 10 + 2 * window * job.steps, 0, 0};
	part.begin_ns = START_NS + part.first_step * STEP_NS + node * (window + 1) * NS_PER_MS;
	part.end_ns = part.begin_ns + job.steps * STEP_NS;
	describe_part(&part);
	for (int64_t local_rank = 0; local_rank < job.ranks_per_node; local_rank++)
		write_rank(&part, local_rank);
	script_finish(&part.script);
	close(fd);
}

int main(int argc, char **argv)
{
	struct error err = {"usage: make_parts FOLDER NODES RANKS_PER_NODE WINDOWS STEPS OPERATORS_PER_STEP"};
	int64_t *counts[] = {&job.nodes, &job.ranks_per_node, &job.windows, &job.steps, &job.operators};
	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		if (argc != 2 + COUNT_OF(counts) || parse_int(argv[2 + i], 1, 1 << 20, counts[i], &err) < 0) {
			log_error("%s", err.text);
			return 2;
		}
	}
	for (int i = 0; i < NAMES; i++)
		snprintf(names[i], sizeof names[i], "aten::operator_%d", i);
	for (int64_t node = 0; node < job.nodes; node++)
		for (int64_t window = 0; window < job.windows; window++)
			write_part(argv[1], node, window);
	return 0;
}
