/* A library to preload, which gives local files the locks of the mount that MOUNT names.
 *
 *   none       no lock works                        flock   only flock works
 *   bytes      only byte locks work                 unseen  every lock is granted, and none is kept
 *   nfs        flock locks every byte               smb     the same, and locks forbid reads and writes
 *   mandatory  as smb, but statfs does not say so
 *
 * With NODE set, the process is on another machine. With THREADS set, each new thread adds a byte to that file.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define ON(name) (strcmp(getenv("MOUNT") ?: "", name) == 0)
#define MANDATORY (ON("smb") || ON("mandatory"))

static int failure(int code) {
    errno = code;
    return -1;
}

int fcntl(int file, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    struct flock *lock = va_arg(arguments, struct flock *);
    va_end(arguments);
    if (command == F_GETLK || command == F_OFD_GETLK || command == F_OFD_SETLK) {
        if (ON("none") || ON("flock")) return failure(ON("none") ? ENOSYS : ENOLCK);
        if (ON("unseen")) return lock->l_type = F_UNLCK, 0;
    }
    return REAL(fcntl)(file, command, lock);
}

int flock(int file, int how) {
    struct stat found;
    if (ON("none") || ON("bytes")) return failure(ON("none") ? ENOSYS : EOPNOTSUPP);
    if (ON("unseen")) return 0;
    if (!(ON("nfs") || MANDATORY) || fstat(file, &found) || !S_ISREG(found.st_mode)) return REAL(flock)(file, how);
    short kind = how & LOCK_SH ? F_RDLCK : how & LOCK_EX ? F_WRLCK : F_UNLCK;
    return fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = kind});
}

int fstatfs(int file, struct statfs *found) {
    int code = REAL(fstatfs)(file, found);
    if (ON("nfs") || ON("smb")) found->f_type = ON("nfs") ? 0x6969 : 0xFE534D42;
    return code;
}

static short lock_in_the_way(int file, int command, short kind, off_t start, size_t length) {
    struct flock lock = {.l_type = kind, .l_start = start, .l_len = length};
    return MANDATORY && fcntl(file, command, &lock) == 0 ? lock.l_type : F_UNLCK;
}

ssize_t pread64(int file, void *bytes, size_t length, off64_t start) {
    if (lock_in_the_way(file, F_OFD_GETLK, F_RDLCK, start, length) != F_UNLCK) return failure(EACCES);
    return REAL(pread64)(file, bytes, length, start);
}

/* A shared lock forbids even its holder's writes. */
ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t start) {
    if (lock_in_the_way(file, F_GETLK, F_WRLCK, start, length) == F_RDLCK) return failure(EACCES);
    if (lock_in_the_way(file, F_OFD_GETLK, F_WRLCK, start, length) != F_UNLCK) return failure(EACCES);
    return REAL(pwrite64)(file, bytes, length, start);
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    const char *node = getenv("NODE");
    if (!node || strncmp(path, "/proc/sys/kernel/", 17)) return REAL(open64)(path, flags, mode);
    int file = memfd_create("node", MFD_CLOEXEC);
    return REAL(pwrite64)(file, node, strlen(node), 0) < 0 ? -1 : file;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*body)(void *), void *argument) {
    if (getenv("THREADS")) {
        int file = open(getenv("THREADS"), O_WRONLY | O_APPEND);
        if (write(file, "+", 1) != 1) abort();
        close(file);
    }
    return REAL(pthread_create)(thread, options, body, argument);
}
