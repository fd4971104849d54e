/* Finding the daemon and passing descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm_socket.h"
#include "unit.h"

TEST(a_descriptor_crosses_a_socket_in_a_folder_too_deep_for_an_address)
{
	char dir[256];
	snprintf(dir, sizeof dir, "/tmp/profd-test-%0150dXXXXXX", 0);
	assert_non_null(mkdtemp(dir));
	assert_int_equal(shm_connect(dir, "s", SOCK_SEQPACKET), -ENOENT);
	int listener = shm_listen(dir, "s", SOCK_SEQPACKET), sender = shm_connect(dir, "s", SOCK_SEQPACKET);
	int receiver = accept(listener, NULL, NULL), folder = open(dir, O_RDONLY), got = -1;
	char text[8] = {0};
	assert_int_equal(shm_send(sender, "hi", 2, folder), 2);
	assert_int_equal(shm_receive(receiver, text, sizeof text, &got), 2);
	assert_string_equal(text, "hi");
	assert_int_equal(fcntl(got, F_GETFD), FD_CLOEXEC);

	close(receiver);
	assert_int_equal(shm_send(sender, "hi", 2, -1), -EPIPE);
	assert_int_equal(unlinkat(got, "s", 0), 0);
	assert_int_equal(rmdir(dir), 0);
}

TEST(a_folder_that_others_could_have_made_or_can_write_is_not_ours)
{
	char dir[] = "/tmp/profd-test-XXXXXX", link[64];
	assert_true(shm_dir_is_ours(mkdtemp(dir)));
	snprintf(link, sizeof link, "%s/link", dir);
	assert_int_equal(symlink(dir, link), 0);
	assert_false(shm_dir_is_ours(link));
	chmod(dir, 0770);
	assert_false(shm_dir_is_ours(dir));
	unlink(link);
	rmdir(dir);
	assert_false(shm_dir_is_ours(dir));
}

TEST(a_relative_folder_is_fixed_when_it_is_given)
{
	struct shm_path path;
	assert_int_equal(chdir("/usr"), 0);
	assert_int_equal(shm_path_absolute(&path, "run"), 0);
	assert_string_equal(path.text, "/usr/run");
	assert_int_equal(shm_path_absolute(&path, "/run"), 0);
	assert_string_equal(path.text, "/run");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_descriptor_crosses_a_socket_in_a_folder_too_deep_for_an_address),
		cmocka_unit_test(a_folder_that_others_could_have_made_or_can_write_is_not_ours),
		cmocka_unit_test(a_relative_folder_is_fixed_when_it_is_given),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
