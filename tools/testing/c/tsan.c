// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * For programs that hold a copy of the provider built with ThreadSanitizer. It
 * registers itself before main(), so libibverbs never loads the installed one.
 * The linker sends two calls here.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "fixture.h"
#include "rivet.h"

struct ibv_context *__real_ibv_open_device(struct ibv_device *device);
void *__real_mmap64(void *addr, size_t length, int prot, int flags, int fd,
		    off_t offset);

/* A run on the installed provider would pass, and prove nothing. */
struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *opened = __real_ibv_open_device(device);

	CHECK(opened);
	CHECK(opened->ops.post_send == rivet_post_send);
	CHECK(opened->ops.poll_cq == rivet_poll_cq);
	return opened;
}

/*
 * rivet_retire() swaps an old ring's pages while other threads may use them. The
 * kernel does that atomically, but ThreadSanitizer would record a plain write.
 */
void *__wrap_mmap64(void *addr, size_t length, int prot, int flags, int fd,
		    off_t offset)
{
	if (flags & MAP_FIXED)
		return (void *)syscall(SYS_mmap, addr, length, prot, flags, fd,
				       offset);
	return __real_mmap64(addr, length, prot, flags, fd, offset);
}
