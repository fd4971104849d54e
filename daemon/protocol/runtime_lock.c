#include "runtime_lock.h"

#include <errno.h>
#include <fcntl.h>

#include "files.h"
#include "shm_socket.h"

int runtime_lock_open(const char *dir, const char *name, struct error *err)
{
	struct shm_path user_dir;
	shm_user_dir(&user_dir);
	bool is_private = strcmp(dir, user_dir.text) == 0;
	int result = folder_create(dir, is_private ? 0700 : 0755, err);
	if (result < 0)
		return result;
	if (is_private && !shm_dir_is_ours(dir))
		return error_set(err, EPERM, "%s belongs to someone else, or others may write in it", dir);
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);
	int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	return lock < 0 ? error_errno(err, errno, "cannot create %s", path) : lock;
}
