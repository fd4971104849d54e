/* profctl top: the step statistics of running jobs, live on a terminal and otherwise once. */
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli.h"
#include "files.h"
#include "link.h"
#include "screen.h"
#include "top_view.h"
#include "units.h"

#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * NS_PER_S)

enum {
	PLAIN_COLUMNS = 104,
	PATIENCE_S = 2
};

struct top {
	struct top_view view;
	struct screen screen;
	int socket;
	struct reply sample;
	int64_t interval_ns, due_ns; /* of the next request, or of the answer to this one */
	bool asking;
	const char *trouble; /* shown in place of a sample that is out of date */
};

static int ask(struct top *top, struct error *err)
{
	AUTO_BUFFER struct buffer request = {0};
	link_request(&request, "statistics", 0);
	pack_text(&request, "job", top->view.job);
	return protocol_send(top->socket, &request, err);
}

static void lose_daemon(struct top *top)
{
	fd_close(&top->socket);
	top->asking = false;
	top->trouble = "The daemon has gone. Waiting for one to start.\n";
}

/* Nothing here waits long for the daemon, so that keys work even while it is stopped. */
static void do_what_is_due(struct top *top)
{
	struct error err;
	top->due_ns = clock_ns(CLOCK_MONOTONIC) + top->interval_ns;
	if (top->asking) {
		top->trouble = "The daemon does not answer. It may be stopped.\n";
		return;
	}
	if (top->socket < 0)
		top->socket = link_open(&err);
	if (top->socket < 0 || ask(top, &err) < 0) {
		lose_daemon(top);
		return;
	}
	setsockopt(top->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_S, 0},
	           sizeof(struct timeval));
	top->asking = true;
	top->due_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_S * NS_PER_S;
}

static void take_sample(struct top *top)
{
	struct error err;
	top->asking = false;
	top->trouble = NULL;
	top->due_ns = clock_ns(CLOCK_MONOTONIC) + top->interval_ns;
	if (protocol_receive(top->socket, &top->sample, &err) < 0)
		lose_daemon(top);
}

static void draw(struct top *top)
{
	AUTO_FREE char *text = NULL;
	size_t bytes;
	FILE *out = open_memstream(&text, &bytes);
	if (!out)
		return;
	top->view.columns = top->screen.columns;
	if (top->trouble)
		fputs(top->trouble, out);
	else
		top_view_print(&top->view, &top->sample.value.root, out);
	fclose(out);
	screen_draw(&top->screen, text, "q: quit  d: details");
}

/* Returns a key, or SCREEN_NO_KEY when something else has happened. */
static int await_event(struct top *top)
{
	struct pollfd watched[] = {
		{.fd = top->screen.signals, .events = POLLIN},
		{.fd = top->screen.keys, .events = POLLIN},
		{.fd = top->socket, .events = POLLIN},
	};
	int64_t wait_ns = top->due_ns - clock_ns(CLOCK_MONOTONIC);
	if (poll(watched, COUNT_OF(watched), wait_ns > 0 ? (int)(wait_ns / NS_PER_MS) + 1 : 0) == 0)
		do_what_is_due(top);
	if (watched[2].revents)
		take_sample(top);
	if (watched[0].revents)
		return screen_take_signal(&top->screen);
	return watched[1].revents ? screen_take_key(&top->screen) : SCREEN_NO_KEY;
}

static int show_live(struct top *top, struct error *err)
{
	const char *no_colour = getenv("NO_COLOR");
	top->view.colour = !no_colour || !*no_colour;
	top->due_ns = clock_ns(CLOCK_MONOTONIC) + top->interval_ns;
	int result = screen_open(&top->screen, err);
	if (result < 0)
		return result;
	for (int key = SCREEN_NO_KEY; key != SCREEN_QUIT; key = await_event(top)) {
		top->view.details ^= key == 'd';
		if (!top->asking || top->trouble || key != SCREEN_NO_KEY)
			draw(top);
	}
	screen_close(&top->screen);
	return 0;
}

static int show(struct top *top, const struct invocation *call, struct error *err)
{
	int result = top->socket = link_open(err);
	if (result < 0 || (result = ask(top, err)) < 0 ||
	    (result = protocol_receive(top->socket, &top->sample, err)) < 0)
		return result;
	const char *terminal = getenv("TERM");
	if (cli_value(call, "json"))
		cli_print_json(&top->sample.value.root);
	else if (cli_value(call, "once") || !isatty(STDOUT_FILENO) ||
	         (terminal && strcmp(terminal, "dumb") == 0))
		top_view_print(&top->view, &top->sample.value.root, stdout);
	else
		return show_live(top, err);
	return 0;
}

static int run(const struct invocation *call)
{
	struct top top = {
		.view = {cli_value(call, "job"), PLAIN_COLUMNS, cli_value(call, "details") != NULL, false},
		.sample = EMPTY_REPLY,
		.interval_ns = NS_PER_S,
	};
	struct error err;
	const char *interval = cli_value(call, "interval");
	if (interval && parse_duration(interval, &top.interval_ns, &err) < 0)
		return cli_usage(call, "--interval: %s", err.text);
	if (top.interval_ns < MIN_INTERVAL_NS || top.interval_ns > MAX_INTERVAL_NS)
		return cli_usage(call, "--interval must be from 100ms to 1h");
	int result = show(&top, call, &err);
	reply_done(&top.sample);
	fd_close(&top.socket);
	return result < 0 ? cli_fail(&err) : EXIT_SUCCESS;
}

static const struct cli_option options[] = {
	{"job", 0, "ID", "show only this job"},
	{"details", 'd', NULL, "add the full statistics of steps, loading and throughput"},
	{"interval", 'n', "TIME", "between samples; 1s by default"},
	{"once", 0, NULL, "print one sample, even on a terminal"},
	{0},
};

const struct verb top_verb = {
	.name = "top",
	.summary = "Watch the steps of running jobs, and spot stragglers",
	.details =
		"TIME, LOAD (the share spent waiting for data) and SAMPLES/S are of the last ten steps. The other\n"
		"statistics are of the process's whole life. With --json, or into a pipe, it prints one sample.",
	.options = {options, json_option},
	.run = run,
};
