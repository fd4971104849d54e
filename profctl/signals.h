/* Signals as input, for the verbs that must finish their traces when they are interrupted. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

/* Blocks the signals that ask a program to end, and returns a descriptor that reports them. A caller that
 * will run a command takes the earlier mask for it, and hears of SIGCHLD too. */
static inline int signals_open(sigset_t *ret_earlier_mask)
{
	static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD};
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
		sigaddset(&signals, numbers[i]);
	struct sigaction on_hang_up; /* nohup ignores it, but a blocked signal is reported all the same */
	if (sigaction(SIGHUP, NULL, &on_hang_up) == 0 && on_hang_up.sa_handler == SIG_IGN)
		sigdelset(&signals, SIGHUP);
	if (!ret_earlier_mask)
		sigdelset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, ret_earlier_mask);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}
