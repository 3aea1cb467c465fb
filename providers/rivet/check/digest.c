// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/*
 * Computes digests of a program's buffers. A buffer may have been unmapped, and reading it would
 * then crash the program. So the kernel copies the buffers, with process_vm_writev() from this
 * process to itself, and says how far it got.
 */
#include <unistd.h>

#include "check/requests.h"

#define SCRATCH_BYTES	(128 * 1024)

/* A buffer is always cut at the same places, so its digest does not depend on its neighbours. */
#define CHUNK_BYTES	(64 * 1024)

static atomic_int own_pid;

static void forget_pid(void)
{
	atomic_store(&own_pid, 0);
}

static __attribute__((constructor)) void follow_forks(void)
{
	pthread_atfork(NULL, NULL, forget_pid);
}

static pid_t self(void)
{
	if (unlikely(!atomic_load_explicit(&own_pid, memory_order_relaxed)))
		atomic_store(&own_pid, getpid());
	return atomic_load_explicit(&own_pid, memory_order_relaxed);
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest << 31 | digest >> 33;
}

static uint64_t digest_of(uint64_t digest, const char *data, size_t size)
{
	uint64_t word;

	for (; size >= sizeof(word); size -= sizeof(word), data += sizeof(word)) {
		memcpy(&word, data, sizeof(word));
		digest = mix(digest, word);
	}
	while (size--)
		digest = mix(digest, *data++);
	return digest ?: DIGEST_EMPTY;
}

static __attribute__((cold)) void give_up(struct rivet_check *check)
{
	char text[MAX_TEXT];

	snprintf(text, sizeof(text), "its buffers cannot be compared: %s", strerror(errno));
	rivet_note_text(check->context, &(struct rivet_note){ .kind = RIVET_NOTE_FINDING },
			"unwatched", "", text);
	check->flags &= ~RIVET_WATCH_SOURCES;
}

/* Brings up to date the digests of all that has been added. It may turn RIVET_WATCH_SOURCES off. */
void rivet_digest_flush(struct digester *digester)
{
	struct rivet_check *check = digester->check;
	struct iovec scratch;
	int saved, i = 0;
	ssize_t left;

	if (!digester->count)
		return;

	saved = errno;
	check->scratch = check->scratch ?: malloc(SCRATCH_BYTES);
	while (i < digester->count) {
		const char *data = check->scratch;

		scratch = (struct iovec){ check->scratch, digester->bytes };
		left = data ? process_vm_writev(self(), digester->chunks + i, digester->count - i,
						&scratch, 1, 0) : -1;
		if (left < 0 && errno != EFAULT) {
			give_up(check);
			break;
		}
		for (; i < digester->count && left >= (ssize_t)digester->chunks[i].iov_len; i++) {
			size_t size = digester->chunks[i].iov_len;

			if (*digester->digests[i] != DIGEST_UNREADABLE)
				*digester->digests[i] = digest_of(*digester->digests[i], data,
								  size);
			data += size;
			left -= size;
		}
		if (i < digester->count)
			*digester->digests[i++] = DIGEST_UNREADABLE;
	}
	rivet_digest_begin(digester, check);
	errno = saved;
}

void rivet_digest_begin(struct digester *digester, struct rivet_check *check)
{
	digester->check = check;
	digester->count = 0;
	digester->bytes = 0;
}

/* Has *@digest set to that of the request's source, by the next flush at the latest. */
void rivet_digest_add(struct digester *digester, const struct request *request, uint64_t *digest)
{
	*digest = DIGEST_EMPTY;
	if (!has_source(request))
		return;

	for (const struct piece *piece = request->pieces; piece < request->pieces + request->count;
	     piece++) {
		for (uint32_t done = 0, size; piece->host && done < piece->length; done += size) {
			size = piece->length - done < CHUNK_BYTES ? piece->length - done :
								    CHUNK_BYTES;
			if (digester->count == ARRAY_SIZE(digester->chunks) ||
			    digester->bytes + size > SCRATCH_BYTES)
				rivet_digest_flush(digester);
			if (unlikely(!(digester->check->flags & RIVET_WATCH_SOURCES)))
				return;

			digester->chunks[digester->count] =
				(struct iovec){ (void *)(piece->host + done), size };
			digester->digests[digester->count++] = digest;
			digester->bytes += size;
		}
	}
}
