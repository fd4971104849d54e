#include "region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "descriptor.h"

enum {
	ADDRESS_SPACE_SHARE = 16
};

static struct descriptor file;

static size_t region_bytes(void)
{
	return shm_total_bytes(client.ring_bytes, client.ring_count);
}

/* Growing a file past the job's size limit would kill it with SIGXFSZ, and addresses that the region takes
 * from a limited job may be missed later. */
static int fit_limits(void)
{
	struct rlimit size, addresses;
	if (getrlimit(RLIMIT_FSIZE, &size) < 0 || getrlimit(RLIMIT_AS, &addresses) < 0)
		return -errno;
	while (client.ring_count > 1 &&
	       (region_bytes() > size.rlim_cur || region_bytes() > addresses.rlim_cur / ADDRESS_SPACE_SHARE))
		client.ring_count /= 2;
	return region_bytes() > size.rlim_cur ? -EFBIG : 0;
}

static int create_file(void)
{
	int fd = memfd_create("profd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int result = fd < 0 ? -errno : descriptor_keep(&file, fd);
	if (result < 0)
		return result;
	/* A file that could shrink could crash the daemon with SIGBUS. */
	if (ftruncate(file.fd, (off_t)region_bytes()) < 0 ||
	    fcntl(file.fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -errno;
	return 0;
}

/* In place of what is at `*region`, unless that is NULL. */
static int map_file(struct shm_region **region)
{
	int flags = MAP_SHARED | MAP_NORESERVE | (*region ? MAP_FIXED : 0);
	void *memory = mmap(*region, region_bytes(), PROT_READ | PROT_WRITE, flags, file.fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	madvise(memory, region_bytes(), MADV_DONTDUMP);
	*region = memory;
	return 0;
}

int region_create(struct shm_region **ret_region)
{
	*ret_region = NULL;
	int result = fit_limits();
	if (result < 0 || (result = create_file()) < 0 || (result = map_file(ret_region)) < 0)
		descriptor_close(&file);
	return result;
}

static bool copy_to_file(const struct shm_region *region, const void *part, size_t bytes)
{
	return pwrite(file.fd, part, bytes, (const char *)part - (const char *)region) == (ssize_t)bytes;
}

/* A mapping cannot be turned back into a descriptor, so a new file takes the old one's place. The rings'
 * records are of no use to a new connection. The step is copied last, as one that ends between its copy and
 * the switch goes uncounted. */
static void replace_file(struct shm_region *region)
{
	struct rlimit size;
	if (getrlimit(RLIMIT_FSIZE, &size) < 0 || region_bytes() > size.rlim_cur || create_file() < 0 ||
	    !copy_to_file(region, &region->statistics, sizeof region->statistics) ||
	    !copy_to_file(region, region->rings, client.ring_count * sizeof *region->rings) ||
	    !copy_to_file(region, &region->status, sizeof region->status) || map_file(&region) < 0) {
		descriptor_close(&file);
		return;
	}
	names_attach(region);
	metadata_attach(region, false);
}

int region_descriptor(void)
{
	if (descriptor_get(&file) < 0)
		replace_file(client_region());
	return descriptor_get(&file);
}

void region_forget(struct shm_region *region)
{
	descriptor_close(&file);
	munmap(region, region_bytes());
}
