/* A small data-parallel trainer, marked up with libprofd.
 *
 *   trainer [STEPS]     trains for that many steps, or until SIGTERM or Ctrl-C
 *
 * Two forked ranks teach a two-layer network to tell the arms of a spiral apart. Each has loader workers that
 * fill batches in shared memory, and the ranks average their gradients there too. */
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <profd.h>

enum {
	RANKS = 2,
	WORKERS = 2, /* for each rank */
	BATCH = 128,
	FEATURES = 32,
	HIDDEN = 128,
	CLASSES = 4,
	WEIGHTS = (FEATURES + CLASSES) * HIDDEN,
};

union weights {
	struct {
		float first[FEATURES * HIDDEN], second[HIDDEN * CLASSES];
	};
	float all[WEIGHTS];
};

struct batch {
	_Atomic bool unwanted; /* training is over */
	sem_t empty, full;
	float inputs[BATCH * FEATURES];
	int labels[BATCH];
};

static struct shared {
	struct batch batches[RANKS][WORKERS];
	union weights gradients[RANKS];
	pthread_barrier_t barrier;
	_Atomic bool stop_requested;
	bool stopping; /* rank 0's decision, so that all ranks stop at the same step */
} * shared;

/* Each process has its own copy of these. */
static union weights weights, gradient, momentum;
static float hidden[BATCH * HIDDEN], scores[BATCH * CLASSES];

/* ---- Loading ---- */

static void make_sample(float *features, int label)
{
	double radius = drand48(), angle = 2 * M_PI * label / CLASSES + 5 * radius + 0.8 * drand48();
	double x = radius * cos(angle), y = radius * sin(angle);
	for (int i = 0; i < FEATURES; i++)
		features[i] = (float)sin(4 * (x * cos(i) + y * sin(i)) + i * i);
}

static void run_worker(struct batch *batch)
{
	profd_set_metadata_text("role", "worker");
	for (;;) {
		sem_wait(&batch->empty);
		if (batch->unwanted)
			exit(0);
		profd_begin_kind(profd_name("make batch"), PROFD_KIND_LOADING);
		for (int i = 0; i < BATCH; i++) {
			batch->labels[i] = (int)(lrand48() % CLASSES);
			make_sample(&batch->inputs[i * FEATURES], batch->labels[i]);
		}
		profd_end();
		sem_post(&batch->full);
	}
}

/* ---- Operators ---- */

struct matrix {
	const float *values;
	int row_stride, column_stride;
};

static void matmul(float *out, struct matrix a, struct matrix b, int rows, int inner, int columns)
{
	/* An argument with a source is kept only by captures that ask for it, here with --shapes. */
	int64_t sizes[] = {rows, inner, columns};
	struct profd_arg shape = {"sizes", PROFD_ARG_INTS, PROFD_SOURCE_SHAPES, 3, .value.data = sizes};
	profd_begin_event(&(struct profd_event){sizeof(struct profd_event), .text = "matmul",
	                                        .kind = PROFD_KIND_OPERATOR, .args = &shape, .arg_count = 1});
	memset(out, 0, sizeof *out * rows * columns);
	for (int row = 0; row < rows; row++)
		for (int i = 0; i < inner; i++)
			for (int column = 0; column < columns; column++)
				out[row * columns + column] +=
					a.values[row * a.row_stride + i * a.column_stride] *
					b.values[i * b.row_stride + column * b.column_stride];
	profd_end();
}

/* Zeroes the values whose hidden unit is off, on the way forward and on the way back. */
static void relu(float *values)
{
	profd_begin_kind(profd_name("relu"), PROFD_KIND_OPERATOR);
	for (int i = 0; i < BATCH * HIDDEN; i++)
		values[i] = hidden[i] > 0 ? values[i] : 0;
	profd_end();
}

/* Returns the mean loss, and leaves its gradient in `scores`. */
static double cross_entropy(const int *labels)
{
	profd_begin_kind(profd_name("cross_entropy"), PROFD_KIND_OPERATOR);
	double loss = 0;
	for (int i = 0; i < BATCH; i++) {
		float *row = &scores[i * CLASSES], sum = 0;
		for (int c = 0; c < CLASSES; c++)
			sum += row[c] = expf(row[c]);
		loss -= logf(row[labels[i]] / sum) / BATCH;
		for (int c = 0; c < CLASSES; c++)
			row[c] = (row[c] / sum - (c == labels[i] ? 1.0f : 0.0f)) / BATCH;
	}
	profd_end();
	return loss;
}

/* ---- The phases of a step ---- */

static double forward(const struct batch *batch)
{
	profd_begin_kind(profd_name("forward"), PROFD_KIND_FORWARD);
	matmul(hidden, (struct matrix){batch->inputs, FEATURES, 1}, (struct matrix){weights.first, HIDDEN, 1},
	       BATCH, FEATURES, HIDDEN);
	relu(hidden);
	matmul(scores, (struct matrix){hidden, HIDDEN, 1}, (struct matrix){weights.second, CLASSES, 1}, BATCH,
	       HIDDEN, CLASSES);
	double loss = cross_entropy(batch->labels);
	profd_end();
	return loss;
}

static void backward(const struct batch *batch)
{
	static float hidden_gradient[BATCH * HIDDEN];
	struct matrix score_gradient = {scores, CLASSES, 1};
	profd_begin_kind(profd_name("backward"), PROFD_KIND_BACKWARD);
	matmul(gradient.second, (struct matrix){hidden, 1, HIDDEN}, score_gradient, HIDDEN, BATCH, CLASSES);
	matmul(hidden_gradient, score_gradient, (struct matrix){weights.second, 1, CLASSES}, BATCH, CLASSES,
	       HIDDEN);
	relu(hidden_gradient);
	matmul(gradient.first, (struct matrix){batch->inputs, 1, FEATURES},
	       (struct matrix){hidden_gradient, HIDDEN, 1}, FEATURES, BATCH, HIDDEN);
	profd_end();
}

/* Averages the gradients, and returns whether to stop. */
static bool all_reduce(int rank, int64_t sequence)
{
	/* The group and the sequence number tie together the ranks' parts of one collective. */
	const struct profd_arg args[] = {
		{"Collective name", PROFD_ARG_TEXT, .value.data = "allreduce"},
		{"Process Group Name", PROFD_ARG_TEXT, .value.data = "0"},
		{"Seq", .value.integer = sequence},
		{"Group size", .value.integer = RANKS},
		{"In msg nelems", .value.integer = WEIGHTS},
		{"dtype", PROFD_ARG_TEXT, .value.data = "Float"},
	};
	profd_begin_event(&(struct profd_event){sizeof(struct profd_event), .text = "all_reduce",
	                                        .kind = PROFD_KIND_COMMUNICATION, .args = args,
	                                        .arg_count = sizeof args / sizeof *args});
	shared->gradients[rank] = gradient;
	if (rank == 0)
		shared->stopping = shared->stop_requested;
	pthread_barrier_wait(&shared->barrier);
	bool stop = shared->stopping;
	gradient = (union weights){0};
	for (int other = 0; other < RANKS; other++)
		for (int i = 0; i < WEIGHTS; i++)
			gradient.all[i] += shared->gradients[other].all[i] / RANKS;
	pthread_barrier_wait(&shared->barrier);
	profd_end();
	return stop;
}

static void optimize(void)
{
	profd_begin_kind(profd_name("sgd"), PROFD_KIND_OPTIMIZER);
	for (int i = 0; i < WEIGHTS; i++) {
		momentum.all[i] = 0.9f * momentum.all[i] + gradient.all[i] + 1e-4f * weights.all[i];
		weights.all[i] -= 0.02f * momentum.all[i];
	}
	profd_end();
}

/* ---- Processes ---- */

static void check(bool worked, const char *what)
{
	if (!worked) {
		perror(what);
		exit(1);
	}
}

/* Returns true in the child, which dies with its parent. libprofd follows a fork by itself. */
static bool fork_child(long seed)
{
	pid_t parent = getpid(), child = fork();
	check(child >= 0, "fork");
	if (child > 0)
		return false;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	check(getppid() == parent, "the parent is gone");
	srand48(seed);
	return true;
}

static void run_rank(int rank, long steps)
{
	profd_set_rank(rank, RANKS);
	for (int worker = 0; worker < WORKERS; worker++)
		if (fork_child(1 + rank * WORKERS + worker))
			run_worker(&shared->batches[rank][worker]);
	profd_set_metadata_text("role", "trainer");
	profd_init(NULL); /* step 0 begins here */

	for (long step = 0, stop = false; !stop; step++) {
		struct batch *batch = &shared->batches[rank][step % WORKERS];
		profd_loading_begin(profd_name("wait for batch"));
		sem_wait(&batch->full);
		profd_loading_end();
		double loss = forward(batch);
		backward(batch);
		sem_post(&batch->empty);
		stop = all_reduce(rank, step) || step + 1 == steps;
		optimize();
		profd_counter(profd_name("loss"), loss);
		profd_step(BATCH);
		if (rank == 0 && (step == 0 || stop))
			printf("step %ld: loss %.3f\n", step, loss);
	}
	for (int worker = 0; worker < WORKERS; worker++) {
		shared->batches[rank][worker].unwanted = true;
		sem_post(&shared->batches[rank][worker].empty);
	}
	while (wait(NULL) > 0)
		continue;
	exit(0);
}

static void share_memory(void)
{
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check(shared != MAP_FAILED, "mmap");
	pthread_barrierattr_t across_processes;
	pthread_barrierattr_init(&across_processes);
	pthread_barrierattr_setpshared(&across_processes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &across_processes, RANKS);
	for (int i = 0; i < RANKS * WORKERS; i++) {
		sem_init(&shared->batches[i / WORKERS][i % WORKERS].empty, true, 1);
		sem_init(&shared->batches[i / WORKERS][i % WORKERS].full, true, 0);
	}
}

static void request_stop(__attribute__((unused)) int number)
{
	shared->stop_requested = true;
}

int main(int argc, char **argv)
{
	char *rest = "";
	long steps = argc > 1 ? strtol(argv[1], &rest, 10) : 0;
	if (argc > 2 || *rest || (argc > 1 && steps < 1)) {
		fprintf(stderr, "usage: trainer [STEPS]\n");
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	share_memory();
	signal(SIGINT, request_stop);
	signal(SIGTERM, request_stop);
	for (int i = 0; i < WEIGHTS; i++)
		weights.all[i] = (float)(0.2 * drand48() - 0.1);

	/* Training goes on whether or not this works, and whether or not a daemon runs. */
	int failure = profd_init(NULL);
	if (failure < 0)
		fprintf(stderr, "trainer: cannot be profiled: %s\n", strerror(-failure));
	profd_set_metadata_text("role", "launcher");
	for (int rank = 0; rank < RANKS; rank++)
		if (fork_child(0))
			run_rank(rank, steps);
	for (int status; wait(&status) > 0;)
		if (status != 0)
			return 1;
	return 0;
}
