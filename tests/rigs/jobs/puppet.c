/* A job that does what each line of its input says, so that a test decides the order of everything.
 * A line is a command from the table below, then its operand. The job prints its pid when it starts and after
 * each command, and exits at the end of its input. */
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "alloc.h"
#include "profd.h"

#define EVENT(...) (&(struct profd_event){.struct_size = sizeof(struct profd_event), __VA_ARGS__})

enum {
	NESTING_THREADS = 4
};

static char **arguments;
static profd_span_t token;
static pthread_t nesting[NESTING_THREADS];
static pthread_barrier_t all_nested;
static _Atomic long rounds;

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static void on_new_thread(void *(*function)(void *), const char *operand)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, function, (void *)operand) || pthread_join(thread, NULL))
		abort();
}

static void *span_on_thread(void *name)
{
	pthread_setname_np(pthread_self(), name);
	profd_begin(profd_name(name));
	profd_end();
	return NULL;
}

static void *begin_on_thread(void *name)
{
	profd_begin(profd_name(name));
	return NULL;
}

static void *end_token(void *unused)
{
	profd_span_end(token);
	return unused;
}

static void begin_numbered(const char *name, long round)
{
	profd_begin_event(EVENT(.text = name, .arg_count = 1,
	                        .args = &(struct profd_arg){"round", .value.integer = round}));
}

/* Each round is outer(inner(leaf), last), and all four carry the round's number. */
static void *nest(void *unused)
{
	for (long round = 0; round < rounds; round++) {
		begin_numbered("outer", round);
		begin_numbered("inner", round);
		begin_numbered("leaf", round);
		profd_end();
		profd_end();
		begin_numbered("last", round);
		profd_end();
		profd_end();
		if (round % 8 == 7)
			poll(NULL, 0,
			     1); /* lets the daemon in, so that a small ring both fills and empties */
	}
	pthread_barrier_wait(&all_nested);
	return unused;
}

static void start_nesting(long count)
{
	rounds = count;
	pthread_barrier_init(&all_nested, NULL, NESTING_THREADS);
	for (int i = 0; i < NESTING_THREADS; i++)
		if (pthread_create(&nesting[i], NULL, nest, NULL))
			abort();
}

/* The child reads the commands until it exits, and then the parent answers for that last command. */
static void fork_and_hand_over(void)
{
	pid_t child = fork();
	if (child < 0 || (child > 0 && waitpid(child, NULL, 0) != child))
		abort();
}

/* Each has a new name of 100,000 bytes. */
static void spans_with_long_names(long count)
{
	for (long i = 0; i < count; i++) {
		AUTO_FREE char *name = xasprintf("%-100000ld", i);
		profd_begin(profd_name(name));
		profd_end();
	}
}

#define IS(word) (strcmp(command, word) == 0)

static bool record(const char *command, const char *operand)
{
	struct profd_arg shape = {"shape", PROFD_ARG_INT, PROFD_SOURCE_SHAPES, .value.integer = 7};
	if (IS("begin"))
		profd_begin(profd_name(operand));
	else if (IS("operator"))
		profd_begin_event(
			EVENT(.text = operand, .kind = PROFD_KIND_OPERATOR, .args = &shape, .arg_count = 1));
	else if (IS("end"))
		profd_end();
	else if (IS("spans"))
		for (long i = number(operand); i > 0; i--) {
			profd_begin(profd_name("span"));
			profd_end();
		}
	else if (IS("long-names"))
		spans_with_long_names(number(operand));
	else if (IS("instant"))
		profd_instant(profd_name(operand));
	else if (IS("counter"))
		profd_counter(profd_name("counter"), strtod(operand, NULL));
	else if (IS("allocate"))
		profd_memory(&(struct profd_memory_event){sizeof(struct profd_memory_event), -1,
		                                          .bytes = number(operand)});
	else if (IS("step"))
		profd_step(number(operand));
	else if (IS("steps"))
		for (long i = number(operand); i > 0; i--) {
			profd_step(1);
			usleep(1);
		}
	else if (IS("trigger"))
		profd_trigger(operand);
	else if (IS("excuse"))
		profd_excuse_step();
	else if (IS("begin-token"))
		token = profd_span_begin(EVENT(.text = operand));
	else if (IS("end-token"))
		profd_span_end(token);
	else
		return false;
	return true;
}

static bool use_threads(const char *command, const char *operand)
{
	if (IS("thread-span"))
		on_new_thread(span_on_thread, operand);
	else if (IS("thread-begin"))
		on_new_thread(begin_on_thread, operand);
	else if (IS("thread-end-token"))
		on_new_thread(end_token, NULL);
	else if (IS("nest"))
		start_nesting(number(operand));
	else if (IS("stop-nesting"))
		rounds = 0;
	else if (IS("join"))
		for (int i = 0; i < NESTING_THREADS; i++)
			pthread_join(nesting[i], NULL);
	else
		return false;
	return true;
}

static bool change_process(const char *command, const char *operand)
{
	if (IS("fork"))
		fork_and_hand_over();
	else if (IS("exec"))
		return execv("/proc/self/exe", arguments) == 0;
	else if (IS("exit"))
		exit((int)number(operand));
	else if (IS("pthread-exit"))
		pthread_exit(NULL);
	else if (IS("shutdown"))
		profd_shutdown();
	else if (IS("init"))
		return profd_init(NULL) == 0;
	else if (IS("await-on") || IS("await-off"))
		while (profd_recording(PROFD_SOURCE_SPANS) != IS("await-on"))
			poll(NULL, 0, 1);
	else
		return false;
	return true;
}

int main(__attribute__((unused)) int count, char **values)
{
	arguments = values;
	if (profd_init(NULL) < 0)
		return 1;
	char line[1024];
	while (dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0 && fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = '\0';
		char *operand = line, *command = strsep(&operand, " ");
		operand = operand ? operand : "";
		if (!record(command, operand) && !use_threads(command, operand) &&
		    !change_process(command, operand)) {
			fprintf(stderr, "puppet: cannot %s\n", command);
			return 1;
		}
	}
	return 0;
}
