/* The check of `profctl doctor` on the system service. */
#include <unistd.h>

#include "doctor.h"
#include "files.h"
#include "link.h"
#include "shm_socket.h"

static bool unit_is_installed(void)
{
	static const char *const folders[] = {"/etc", "/usr/local/lib", "/usr/lib", "/lib"};
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		AUTO_FREE char *path = xasprintf("%s/systemd/system/profd.socket", folders[i]);
		if (access(path, F_OK) == 0)
			return access("/run/systemd/system", F_OK) == 0; /* systemd is running */
	}
	return false;
}

static struct diagnosis check_running(int socket, const msgpack_object *status)
{
	AUTO_FREE char *version = object_strdup(status, "version"),
		       *failure = object_strdup(status, "reload_failure");
	if (version && strcmp(version, PROFD_VERSION) != 0)
		return diagnosis(HEALTH_WARNING, "after an upgrade, run 'systemctl restart profd'",
		                 "the daemon is version %s, and this profctl is " PROFD_VERSION, version);
	if (failure)
		return diagnosis(HEALTH_WARNING,
		                 "correct the file and run 'profctl reload', or the next start fails",
		                 "the last reload failed: %s", failure);
	AUTO_REPLY struct reply ps = EMPTY_REPLY;
	link_ask(socket, "ps", 0, NULL, &ps, &(struct error){0});
	msgpack_object_array refused = object_array(&ps.value.root, "refused");
	AUTO_FREE char *reason = refused.size ? object_strdup(refused.ptr, "reason") : NULL;
	if (reason)
		return diagnosis(HEALTH_WARNING, "'profctl ps' lists the refused processes",
		                 "the daemon refused a process: %s", reason);
	if (object_bool(status, "service"))
		return diagnosis(HEALTH_OK, NULL, "profd.service answers; 'journalctl -u profd' has its log");
	return diagnosis(HEALTH_NOTE, NULL, "the daemon that answers was not started by systemd");
}

struct diagnosis check_service(void)
{
	struct error err;
	AUTO_REPLY struct reply status = EMPTY_REPLY;
	AUTO_CLOSE int socket = link_open(&err);
	bool answers = socket >= 0 && link_ask(socket, "status", 0, NULL, &status, &err) == 0;
	if (answers && object_text_is(&status.value.root, "runtime_dir", SHM_SYSTEM_DIR))
		return check_running(socket, &status.value.root);
	if (unit_is_installed() && !shm_chosen_dir())
		return diagnosis(
			HEALTH_WARNING,
			"see 'systemctl status profd' and 'profd --check-config', then run 'systemctl restart profd'",
			"profd.service is installed but does not answer, so each user gets a daemon of their own");
	if (answers)
		return check_running(socket, &status.value.root);
	return diagnosis(HEALTH_NOTE, NULL, "%s",
	                 shm_chosen_dir()
	                         ? "not used, as PROFD_RUNTIME_DIR is set"
	                         : "not installed; in a container, mount the node's " SHM_SYSTEM_DIR);
}
