/* The library that `esker run` names in LD_AUDIT. The loader shows it each path that it is about to try, and it answers
   with Esker's library where the file at that path is a serial libhdf5 or libnetcdf of an ABI that Esker has.

   It is in every process that the program starts. It uses no C library, because the loader would map and initialise a
   second one for it. The loader holds its own lock during each call, so the statics need none. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LONGEST_RELEASE 8

/* Esker's files have sonames of their own. With stock's, the loader would give one that is already loaded to an MPI
   program without asking. */
static const struct {
    const char *stem, *version, *ours;
} REPLACEMENTS[] = {
    {"libhdf5", ".so.320", "eskerh5.so.320"},
    {"libhdf5", ".so.310", "eskerh5.so.310"},
    {"libhdf5_serial", ".so.310", "eskerh5-1.14.6.so"},
    {"libnetcdf", ".so.22", "esker-netcdf.so"},
    {"libnetcdf", ".so.19", "esker-netcdf.so"},
};

/* What distributions call the two libraries. Those that build on them, such as libhdf5_hl, are not among these. */
static const char *const STEMS[] = {"libhdf5",   "libhdf5_serial", "libhdf5_openmpi",  "libhdf5_mpich",
                                    "libnetcdf", "libnetcdf_mpi",  "libnetcdf_pnetcdf"};

/* The folder that this library is in, then the name of the last file that was asked for. */
static char answer[PATH_MAX];
static size_t folder_length;
static bool verbose;

static long call(long number, long a, long b, long c, long d, long e) {
#if defined __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined __aarch64__
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "The launcher is for x86-64 and AArch64."
#endif
}

/* What follows `prefix` in `text`, or NULL if `text` starts otherwise. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return NULL;
    return text;
}

static bool same(const char *a, const char *b) { return (a = after(a, b)) && !*a; }

static const char *file_name(const char *path) {
    for (const char *at = path; *at; at++)
        if (*at == '/') path = at + 1;
    return path;
}

/* Prints one line, with one write. */
static void say(const char *verb, const char *path, const char *words, const char *detail) {
    const char *texts[] = {"esker: ", verb, path, words, detail, "\n"};
    struct iovec parts[COUNT(texts)];
    for (size_t i = 0; i < COUNT(texts); i++) {
        parts[i].iov_base = (char *)texts[i];
        for (parts[i].iov_len = 0; texts[i][parts[i].iov_len];) parts[i].iov_len++;
    }
    call(SYS_writev, 2, (long)parts, COUNT(parts), 0, 0);
}

/* The part of `name` from ".so", if it is a library with this stem. A wheel's copy has hashes between the two. */
static const char *suffix(const char *name, const char *stem) {
    if (!(name = after(name, stem))) return NULL;
    if (*name == '-')
        while (*name == '-' || (*name >= '0' && *name <= '9') || (*name >= 'a' && *name <= 'f')) name++;
    return after(name, ".so") ? name : NULL;
}

static const char *replacement(const char *soname) {
    for (size_t i = 0; i < COUNT(REPLACEMENTS); i++) {
        const char *rest = suffix(soname, REPLACEMENTS[i].stem);
        if (rest && (rest = after(rest, REPLACEMENTS[i].version)) && (!*rest || *rest == '.'))
            return REPLACEMENTS[i].ours;
    }
    return NULL;
}

static char *append(char *end, const char *text) {
    while ((*end = *text++)) end++;
    return end;
}

static char *in_our_folder(const char *name) {
    append(answer + folder_length, name);
    return answer;
}

/* Bytes of a mapped file. */
struct image {
    const char *bytes;
    size_t size;
};

/* NULL unless all of the range is in the file. */
static const void *range(struct image file, size_t offset, size_t size) {
    return offset <= file.size && size <= file.size - offset ? file.bytes + offset : NULL;
}

/* What follows the first `text` in `part`, if at least `room` bytes do. */
static const char *find(struct image part, const char *text, size_t room) {
    size_t length = 0;
    while (text[length]) length++;
    for (size_t at = 0; part.bytes && at + length + room <= part.size; at++)
        if (after(part.bytes + at, text)) return part.bytes + at + length;
    return NULL;
}

/* Returns a library's soname, or NULL if it is no library for this process. `table` gets its dynamic names, and
   `release` the text of the variable in which HDF5 names its release. */
static const char *inspect(struct image file, struct image *table, const char **release) {
    extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));
    const Elf64_Ehdr *header = range(file, 0, sizeof *header);
    if (!header || !after(file.bytes, ELFMAG "\2") || header->e_machine != __ehdr_start.e_machine) return NULL;
    const Elf64_Phdr *segments = range(file, header->e_phoff, header->e_phnum * sizeof *segments);
    if (!segments) return NULL;

    size_t address = 0, size = 0, soname = 0;
    for (const Elf64_Phdr *it = segments; it < segments + header->e_phnum; it++) {
        const Elf64_Dyn *entry = it->p_type == PT_DYNAMIC ? range(file, it->p_offset, it->p_filesz) : NULL;
        for (size_t left = it->p_filesz / sizeof *entry; entry && left && entry->d_tag != DT_NULL; left--, entry++) {
            if (entry->d_tag == DT_STRTAB) address = entry->d_un.d_ptr;
            if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
            if (entry->d_tag == DT_SONAME) soname = entry->d_un.d_val;
        }
    }
    const char *names = NULL;
    for (const Elf64_Phdr *it = segments; it < segments + header->e_phnum; it++) {
        if (it->p_type != PT_LOAD) continue;
        if (address - it->p_vaddr < it->p_filesz) names = range(file, it->p_offset + (address - it->p_vaddr), size);
        struct image segment = {range(file, it->p_offset, it->p_filesz), it->p_filesz};
        if (it->p_flags & PF_W && !*release) *release = find(segment, "HDF5 library version: ", LONGEST_RELEASE);
    }
    if (!names || soname >= size || names[size - 1]) return NULL;
    *table = (struct image){names, size};
    return names + soname;
}

/* The library that reports the same release as this libhdf5, if Esker has one. See `release.c`. */
static const char *same_release(const char *release) {
    static char name[32];
    char *end = append(name, "eskerh5-");
    for (int i = 0; i < LONGEST_RELEASE && (release[i] == '.' || (release[i] >= '0' && release[i] <= '9')); i++)
        *end++ = release[i];
    append(end, ".so");
    return call(SYS_faccessat, AT_FDCWD, (long)in_our_folder(name), R_OK, 0, 0) == 0 ? name : NULL;
}

/* Esker's file for a library, or NULL to leave it. */
static const char *choose(struct image file, const char *path) {
    struct image names;
    const char *release = NULL, *soname = inspect(file, &names, &release);
    if (!soname) return NULL;
    const char *ours = replacement(soname);
    bool uses_mpi = find(names, "MPI_Comm_", 0);
    if (uses_mpi || !ours) {
        say("kept ", path, ": ", uses_mpi ? "it is built for MPI" : "Esker does not have this version's ABI");
        return NULL;
    }
    /* netCDF-C 4.8 has the soname of 4.9, but not quite its ABI. */
    if (same(ours, "esker-netcdf.so") && !find(names, "nc_reclaim_data", 0)) return "esker-netcdf-4.8.so";
    const char *exact = release && after(ours, "eskerh5") ? same_release(release) : NULL;
    return exact ? exact : ours;
}

/* Whether this is the last place where the loader looks. */
static bool is_last_try(const char *path, unsigned stage) {
    const char *name = file_name(path);
    return stage == LA_SER_DEFAULT && (after(path, "/usr/lib/") == name || after(path, "/usr/lib64/") == name);
}

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    const char *name = file_name(path);
    if (name == path && stage == LA_SER_ORIG) {
        /* Esker's small libraries ask for its large ones. Any other name is about to be searched for. */
        bool is_ours = same(name, "eskerh5.so.320") || same(name, "eskerh5.so.310") || same(name, "esker-cdf.so.22");
        return is_ours ? in_our_folder(name) : (char *)path;
    }
    bool is_known = false;
    for (size_t i = 0; i < COUNT(STEMS); i++) is_known |= suffix(name, STEMS[i]) != NULL;
    if (!is_known) return (char *)path;

    const char *ours = NULL;
    long descriptor = call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0, 0);
    if (descriptor >= 0) {
        long size = call(SYS_lseek, descriptor, 0, SEEK_END, 0, 0);
        long start = call(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor);
        if (start > 0) {
            ours = choose((struct image){(const char *)start, size}, path);
            call(SYS_munmap, start, size, 0, 0, 0);
        }
        call(SYS_close, descriptor, 0, 0, 0, 0);
    } else if (is_last_try(path, stage)) {
        ours = replacement(name);
    }
    if (!ours) return (char *)path;
    in_our_folder(ours);
    if (verbose) say("replaced ", descriptor >= 0 ? path : name, " with ", answer);
    return answer;
}

/* Zero tells the loader to drop this library. */
unsigned la_version(unsigned version) { return folder_length ? version : 0; }

/* glibc gives a constructor the arguments of `main`. */
__attribute__((constructor)) static void read_environment(int count, char **arguments, char **environment) {
    (void)count, (void)arguments;
    for (; *environment; environment++) {
        verbose |= same(*environment, "ESKER_RUN_VERBOSE=1");
        const char *entry = after(*environment, "LD_AUDIT=");
        for (const char *at = entry; at && *at && !folder_length; at++) {
            if (*at == ':') entry = at + 1;
            if (after(at, "/esker-audit.so") && at - entry < PATH_MAX - NAME_MAX - 2)
                while (entry <= at) answer[folder_length++] = *entry++;
        }
    }
}
