/* Finding the daemon, and passing descriptors. Functions return a descriptor or a size, or -errno. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#define SHM_CLIENT_SOCKET "client.sock"
#define SHM_CONTROL_SOCKET "control.sock"
#define SHM_SYSTEM_DIR "/run/profd"

struct shm_path {
	char text[PATH_MAX];
};

/* $PROFD_RUNTIME_DIR, or NULL if it is unset or empty. */
const char *shm_chosen_dir(void);

/* Makes a path independent of the working directory, which a job may change. */
int shm_path_absolute(struct shm_path *ret_path, const char *path);

/* /tmp/profd-$UID */
void shm_user_dir(struct shm_path *ret_dir);

/* Whether a folder is this user's alone. Anyone can make a name in /tmp, and pose as the daemon there. */
bool shm_dir_is_ours(const char *dir);

/* Connects to the socket `name` in `dir`. If `dir` is NULL, tries the system's folder, then the user's. */
int shm_connect(const char *dir, const char *name, int type);

/* Binds and listens; the socket must not exist. */
int shm_listen(const char *dir, const char *name, int type);

/* Sends with `fd` attached unless it is negative. Never raises SIGPIPE. */
ssize_t shm_send(int socket, const void *data, size_t bytes, int fd);

/* A descriptor that came along is stored in *fd, whose earlier one, if any, is closed. */
ssize_t shm_receive(int socket, void *data, size_t bytes, int *fd);
