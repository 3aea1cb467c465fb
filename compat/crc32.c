// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Computes crc32_le() through the crypto API, on kernels where only that is accelerated. */
#include <crypto/hash.h>

#ifdef RIVET_CRC32_BY_CRYPTO
/*
 * The "crc32" hash. rivet_compat_crc32_le() sets and reads the hash's state directly, so
 * this is NULL unless that state is just the 32-bit CRC.
 */
static struct crypto_shash *hash __ro_after_init;

u32 rivet_compat_crc32_le(u32 crc, const void *data, size_t size)
{
	u8 room[sizeof(struct shash_desc) + sizeof(u32)] __aligned(__alignof__(struct shash_desc));
	struct shash_desc *desc = (void *)room;

	/* For a few bytes the API's overhead is more than it saves. */
	if (size < SZ_128 || !hash)
		return crc32_le(crc, data, size);

	desc->tfm = hash;
	*(u32 *)shash_desc_ctx(desc) = crc;
	crypto_shash_update(desc, data, size);
	return *(u32 *)shash_desc_ctx(desc);
}

static int __init compat_init(void)
{
	struct crypto_shash *found = crypto_alloc_shash("crc32", 0, 0);
	int err;

	if (!IS_ERR(found) && crypto_shash_descsize(found) == sizeof(u32))
		hash = found;
	else if (!IS_ERR(found))
		crypto_free_shash(found);

	err = rivet_driver_init();
	if (err)
		crypto_free_shash(hash);
	return err;
}

static void __exit compat_exit(void)
{
	rivet_driver_exit();
	crypto_free_shash(hash);
}

module_init(compat_init);
module_exit(compat_exit);
#endif
