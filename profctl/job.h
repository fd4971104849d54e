/* Starting a command so that it attaches with no change to its code. */
#pragma once

/* Sets the environment that such a command and its children inherit. */
void job_prepare_environment(void);

/* Replaces this process, or returns the shell's exit status for a command that cannot be run. */
int job_exec(char **command);
