/* Rust exports every unmangled function of every crate, and a preloaded library's would displace a program's own.
   A symbol that any object file refers to as hidden is not exported. */

#define HIDE(name)                                                      \
    extern void name(void) __attribute__((weak, visibility("hidden"))); \
    __attribute__((used)) static void (*const use_##name)(void) = name;
#define CRC(name) HIDE(crc_fast_##name)

/* The C interface of the crate crc-fast, which object_store uses. */
CRC(checksum) CRC(checksum_combine) CRC(checksum_combine_with_params) CRC(checksum_file)
CRC(checksum_file_with_params) CRC(checksum_with_params) CRC(clear_error) CRC(crc32_iscsi) CRC(crc32_iso_hdlc)
CRC(crc64_nvme) CRC(digest_combine) CRC(digest_finalize) CRC(digest_finalize_reset) CRC(digest_free)
CRC(digest_get_amount) CRC(digest_get_state) CRC(digest_new) CRC(digest_new_with_init_state)
CRC(digest_new_with_params) CRC(digest_reset) CRC(digest_update) CRC(error_message) CRC(get_calculator_target)
CRC(get_custom_params) CRC(get_last_error) CRC(get_version)
